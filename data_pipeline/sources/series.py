"""The fourth stage: from columns, wide or long, to the numbers of each series.

One asset's open, high, low, close and volume must never pass for five series.
"""

import itertools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.covariates import SHARED
from data_pipeline.errors import UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits, names
from data_pipeline.sources.columns import Columns
from data_pipeline.sources.numbers import as_covariate, as_numbers, has_number
from data_pipeline.wording import listed, tell

_PLAIN = ""  # the field of a column that is a series by itself
_MOST_FIELDS = 16  # more columns than this are not the fields of one asset
_NO_NAME = re.compile(r"0|column \d+")  # what pandas calls a nameless Series, and we a column without a header


class SeriesTables(NamedTuple):
    tables: list[pd.DataFrame]
    """For each file, a column for each series that was asked for, indexed by `timestamps.stamps`."""
    names: list[str]
    """All series, asked for or not."""
    unnamed: bool = False
    """Whether there is one series, whose name is only the file's or a default. It is always read."""
    date_order: str = "auto"
    covariates: tuple[pd.DataFrame, ...] = ()
    """For each file and covariate, a table whose columns are as in `covariates.py`."""

    def named(self, name: str) -> SeriesTables:
        """Its one series, under another name."""
        return self._replace(tables=[table.rename(columns=lambda _: name) for table in self.tables], names=[name])


def series_of(columns: Columns, name: str, config: DataConfig, semicolons: bool = False) -> SeriesTables:
    """Only the numbers of `config.tickers` are parsed. A lone price is called `name`."""
    frame, ids, order = columns
    covariates: list[pd.DataFrame] = []

    def without_covariates(frame: pd.DataFrame, ids: pd.Index | None) -> pd.DataFrame:
        found = names.covariates(frame, config) if frame.columns.nlevels == 1 else {}
        for there, known_as in found.items():
            values = as_covariate(frame[[there]].iloc[:, 0], config.decimal, semicolons).to_frame(SHARED)
            covariates.append(pd.concat({known_as: values if ids is None else _unstacked(values, ids)}, axis=1))
        return frame.drop(columns=list(found)) if found else frame

    frame = without_covariates(frame, ids)
    if not frame.shape[1]:
        require(covariates, "Found no column of numbers beside the dates and the series' names.")
        return SeriesTables([], [], False, order, tuple(covariates))
    plain = ids is None and frame.columns.nlevels == 1 and (config.wide or names.are_tickers(frame, config))
    if ids is None and not plain:
        frame, ids = _stacked(frame)
        frame = without_covariates(frame, ids)
    fields, unnamed = [] if plain else _price_fields(frame, config, long=ids is not None), False
    if fields and ids is None:  # one asset
        unnamed = names.is_field(fields[0])
        frame = _first_with_values(frame[fields], pd.Index([name]).repeat(len(frame)))
        frame = frame.to_frame(name if names.key_of(fields[0]) in names.PRICES else fields[0])
    held = list((frame.columns if ids is None else ids).unique())
    unnamed |= ids is None and len(held) == 1 and bool(_NO_NAME.fullmatch(held[0]))
    wanted = (
        list(names.look_up(config.tickers + config.covariates, held).values())
        if config.tickers and not unnamed
        else held
    )
    limits.check_table(len(frame.index.unique()), len(wanted))
    if ids is None:
        table = as_numbers(frame.loc[:, frame.columns.isin(wanted)], config.decimal, semicolons)
        if not plain:
            _refuse_bars(table)
    else:
        frame, ids = frame.loc[ids.isin(wanted), fields], ids[ids.isin(wanted)]
        table = _unstacked(as_numbers(_first_with_values(frame, ids).to_frame(), config.decimal, semicolons), ids)
    if fields and names.key_of(fields[0]) == "prc" and (table <= 0).any(axis=None):
        tell("As in CRSP, a negative PRC is read as a mean of bid and ask, without its sign; zero as a gap.")
        table = table.abs().mask(table == 0)
    return SeriesTables([table], held, unnamed, order, tuple(covariates))


def _stacked(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Index | None]:
    """Columns such as `(Close, AAPL)` or `AAPL.Close` as a long table. Any other frame stays as it is."""
    if frame.columns.nlevels == 2:
        levels = sorted(map(frame.columns.get_level_values, (0, 1)), key=lambda level: -sum(map(names.is_field, level)))
    elif not (levels := names.fields_and_tickers(list(frame))):
        return frame, None
    pairs = pd.DataFrame({"field": levels[0], "ticker": levels[1]})
    groups = pairs.groupby(["ticker", pairs.groupby(["ticker", "field"]).cumcount()], sort=False)
    columns = [cells.array for _, cells in frame.items()]
    parts = [pd.DataFrame({levels[0][i]: columns[i] for i in own.index}, copy=False) for _, own in groups]
    ids = pd.CategoricalIndex([ticker for (ticker, _), _ in groups]).repeat(len(frame))
    return pd.concat(parts, ignore_index=True).set_axis(frame.index[np.tile(range(len(frame)), len(parts))]), ids


def _unstacked(values: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """A column for each id. A date that repeats within a series gets a row each time."""
    long = values.set_index(ids, append=True)
    copies = long.groupby(level=[0, 1, 2, 3]).cumcount() if long.index.has_duplicates else np.zeros(len(long), int)
    return long.set_index(copies, append=True).iloc[:, 0].unstack(3).droplevel(3).rename(columns=str)


def _price_fields(frame: pd.DataFrame, config: DataConfig, long: bool) -> list[str]:
    """The column to read, then those that stand in for it. Empty if the columns are series themselves."""
    columns, spares = [name for name in frame if name != _PLAIN], [_PLAIN] * (_PLAIN in frame)
    if config.column is not None:
        found, choices = names.matching(config.column, columns), listed(columns, 20)
        require(len(found) == 1, f"Found no single column {config.column!r} among {choices}. Set --data.column.")
        return found + spares
    keys, fields = set(map(names.key_of, columns)), sum(map(names.is_field, columns))
    if not long and len(keys) == 1 < len(set(map(names.loosely, columns))):  # as value_1 and value_2
        return []
    # A few of many columns may be tickers that read like fields: LOW, OPEN, NAV.
    mostly_fields = long or 2 * fields > len(columns) or (fields > 3 and len(columns) <= _MOST_FIELDS)
    ranks = [names.TARGETS * long, names.ADJUSTED, names.CLOSES, names.MAYBE_PRICES * mostly_fields]
    ranked = [
        [name for name in columns if names.key_of(name) in rank and frame[name].notna().to_numpy().any()]
        for rank in ranks
    ]
    found = next(filter(None, ranked), columns * long)
    others = [name for name in columns if name not in found]
    if len(found) > 1 or (found and others and fields == 1 and not long):
        raise _unclear(found + others)
    if found and others:
        tell(f"Read the column {found[0]!r}, and left out {listed(others)}. --data.column picks another.")
    # An index has no dividends, so vendors leave its adjusted close empty.
    return found and found + ranked[2] * (found is ranked[1] and len(ranked[2]) == 1) + spares


def _first_with_values(fields: pd.DataFrame, ids: pd.Index) -> pd.Series:
    """Each series from the first field in which it has a value. Fields are never mixed within a series."""
    cells = fields.iloc[:, 0]
    for field, spare in fields.iloc[:, 1:].items():
        if (rows := ~ids.isin(ids[has_number(cells)])).any() and len(series := ids[rows & has_number(spare)].unique()):
            cells = cells.astype(object).mask(rows, spare.to_numpy(object)).infer_objects()
            if field != _PLAIN:
                tell(f"Read the column {field!r} for {listed(series)}, as {cells.name!r} has no value there.")
    return cells


def _refuse_bars(table: pd.DataFrame) -> None:
    """Stop at volumes, and at columns that are one asset's fields under names that we do not know."""
    keys = set(map(names.key_of, table))
    volumes = "volumen" in keys or any(names.split_field(name)[0].lower() == "volume" for name in table)
    bars = 2 < table.shape[1] <= _MOST_FIELDS and ({"open", "high", "low"} <= keys or _has_range(table))
    if table.shape[1] > 1 and (bars or volumes):
        raise _unclear(list(table))


def _has_range(table: pd.DataFrame) -> bool:
    """Whether a column jumps about between two others, as a close does between the low and the high.

    Separate assets can keep their order too, but then one's place between the others changes slowly. Without a
    header, the order is reason enough to ask.
    """
    values = table.dropna(axis=1, how="all").dropna().sort_index().to_numpy()[:250].T
    for low, close, high in itertools.permutations(values[(values > 0).all(axis=1) & (values.shape[1] >= 15)], 3):
        if np.mean((low <= close) & (close <= high)) > 0.97 and np.median(high / low) < 1.5 and (high > low).sum() > 10:
            place = (close - low)[high > low] / (high - low)[high > low]
            if np.abs(np.diff(place)).mean() > 0.22 or _NO_NAME.fullmatch(table.columns[-1]):
                return True
    return False


def _unclear(columns: list[str]) -> UserError:
    cause = "There is no header, so it" if columns[0].startswith("column ") else "It"
    return UserError(
        f"{cause} is unclear which column is the price: {listed(columns, 20)}. Name it with --data.column, "
        "choose series with --data.tickers, or give --data.wide if each column is a series."
    )
