"""Which series and which field each column of a wide table holds."""

import re

import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import names
from data_pipeline.sources.numbers import TEXT
from data_pipeline.sources.prices import named_columns, price_columns
from data_pipeline.sources.rows import without
from data_pipeline.wording import Notes

PLAIN = ""
"""The field of a column that is a series by itself."""


def are_tickers(frame: pd.DataFrame, config: DataConfig) -> bool:
    """Whether each of `config.tickers` is a column, so that the other columns need not be understood."""
    if not config.tickers or frame.columns.nlevels > 1 or (config.column and named_columns(frame, config.column)):
        return False
    found = names.look_up(config.tickers, frame.columns)
    others = frame.columns.difference(list(found.values()))
    # Beside Open and Close, the column Low is not the ticker LOW.
    fields = all(map(names.is_field, found)) and any(map(names.is_field, others))
    return found.keys() == set(config.tickers) and not fields


def by_field(frame: pd.DataFrame, name: str, config: DataConfig, notes: Notes) -> dict[str, pd.DataFrame]:
    """The fields to read, best first, each with a column for each series. A lone price is called `name`."""
    require(frame.columns.nlevels <= 2, "The columns have more than two levels of names.")
    if frame.columns.nlevels == 1:
        frame = without_counter(frame)
        if config.wide:
            return {PLAIN: frame}
        frame = _split_fields(frame)
    if frame.columns.nlevels == 1:
        chosen = price_columns(frame, config, notes, long=False)
        return {
            field: frame[[field]].set_axis([name if names.key_of(field) in names.PRICES else field], axis=1)
            for field in chosen
        } or {PLAIN: frame}
    level = int(np.argmax([sum(map(names.is_field, frame.columns.get_level_values(i))) for i in (0, 1)]))
    fields, cells = frame.columns.get_level_values(level), frame.droplevel(level, axis=1)
    examples = cells.set_axis(fields, axis=1).iloc[:, np.argsort(cells.count().to_numpy() == 0, kind="stable")]
    examples = examples.loc[:, ~examples.columns.duplicated() & (examples.columns != PLAIN)]
    first, *spares = price_columns(examples, config, notes, long=True)
    return {first: without_counter(cells.loc[:, fields.isin([first, PLAIN])])} | {
        field: cells.loc[:, fields == field] for field in spares
    }


def _split_fields(frame: pd.DataFrame) -> pd.DataFrame:
    """Two levels of names, where names are like `AAPL.Close` or `Close_AAPL`. Others, such as `VIX`, stay plain."""
    pairs = {name: names.split_field(name) for name in frame.columns}
    prices = {name: (field, ticker) for name, (field, ticker) in pairs.items() if names.key_of(field) in names.PRICES}
    if not prices or any(names.key_of(name) in names.PRICES for name in frame.columns):
        return frame
    # `AAPL_Close` shows that any `AAPL_...` is a field of AAPL.
    shapes = {ticker: "(.+)".join(map(re.escape, name.split(field, 1))) for name, (field, ticker) in prices.items()}
    known = {name: (field, ticker) for name, (field, ticker) in pairs.items() if field and ticker in shapes}

    def split(name: str) -> tuple[str, str]:
        for ticker, shape in shapes.items():
            if ticker in name and (fit := re.fullmatch(shape, name)):
                return fit[1], ticker
        return PLAIN, name

    columns = pd.MultiIndex.from_tuples([known.get(name) or split(name) for name in frame.columns])
    # One such name among plain ones may be a company's, as `Close Brothers` is.
    return frame.set_axis(columns, axis=1) if len(known) > 1 or PLAIN not in columns.levels[0] else frame


def without_counter(frame: pd.DataFrame) -> pd.DataFrame:
    """Without nameless columns that are empty, nor the row numbers that pandas and R save by default."""

    def counts_rows(name: str, column: pd.Series) -> bool:
        if name == "" or name.startswith("Unnamed: "):
            return bool(column.isna().all() or (column.is_unique and column.astype(TEXT).str.isdigit().all()))
        steps = pd.to_numeric(column, errors="coerce").astype(float).diff()[1:]
        return len(steps) > 1 and bool((steps == 1).all() or (steps == -1).all())

    suspects = [
        i for i, name in enumerate(frame.columns) if names.key_of(name) in names.COUNTERS and not name[:1].isdigit()
    ]
    return without(frame, [i for i in suspects if counts_rows(frame.columns[i], frame.iloc[:, i])])
