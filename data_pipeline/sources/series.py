"""From a sheet of cells, wide or long, to a column of numbers for each series."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipeline.errors import MissingSeries, NoData, UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits, names
from data_pipeline.sources.columns import PLAIN, are_tickers, by_field, without_counter
from data_pipeline.sources.numbers import as_numbers
from data_pipeline.sources.prices import as_prices, price_columns, refuse_bars
from data_pipeline.sources.rows import index_by_dates, row_times, take_ids
from data_pipeline.spreadsheet import unescape
from data_pipeline.wording import Notes, listed, moment

_NO_NAME = re.compile(r"0|column \d+")  # what pandas calls a nameless Series, and we a column without a header


@dataclass(frozen=True)
class Sheet:
    cells: pd.DataFrame
    name: str
    """What to call a series that has no name but `Close`."""
    semicolons: bool = False
    """Whether they separate the columns, as they do where the decimal mark is a comma."""


@dataclass(frozen=True)
class Found:
    table: pd.DataFrame
    """A column for each series that was asked for, and a row for each date, in order."""
    held: list[str]
    """The names of all series, asked for or not."""
    unnamed: bool = False
    """Whether there is one series, whose name is only the file's or a default."""
    date_order: str | None = None
    """The order of day and month, if the dates show one."""
    stamps: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    """Those of `Dates`, by the table's rows, until it is put on one clock."""

    def keep(self, tickers: tuple[str, ...]) -> pd.DataFrame:
        """The named series, in that order and whatever the letter case; all, if none is named."""
        found = names.look_up(tickers, self.table)
        if missing := [ticker for ticker in tickers if ticker not in found]:
            message = f"--data.tickers names {listed(missing)}, but the data hold {listed(self.held)}."
            raise MissingSeries(message, missing, self.held, self.unnamed)
        return self.table[list(dict.fromkeys(found.values()))] if tickers else self.table


def series_of(sheet: Sheet, config: DataConfig, notes: Notes) -> Found:
    """Only the numbers of `config.tickers` are parsed. Which rows make a panel is not decided here."""
    frame = sheet.cells
    # Dates and names may be in the index; plain row numbers are neither.
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.rename(columns=_clean)
    if not len(frame):
        raise NoData("There are no rows of data.")
    frame, dates = index_by_dates(frame, config, notes)
    frame, ids = (frame, None) if are_tickers(frame, config) and frame.index.is_unique else take_ids(frame, config)
    frame = frame.set_axis(row_times(dates.stamps, ids))
    found = _wide(frame, sheet, config, notes) if ids is None else _long(frame, ids, sheet, config, notes)
    require(found.held, "Found no column of numbers beside the dates.")
    stamps = dates.stamps.set_axis(frame.index)
    if ids is not None and config.tickers:  # The zones of other series have no say.
        stamps = stamps[ids.isin([name for name in ids.unique() if _clean(name) in found.table])]
    return dataclasses.replace(found, date_order=dates.order, stamps=stamps)


def _clean(name: object) -> str:
    return unescape(unicodedata.normalize("NFC", str(name)).strip())


def merge_repeats(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each date, in order, and one column for each name. Repeats must agree."""
    if table.columns.has_duplicates:
        stacked = {name: pd.concat([column for _, column in table[[name]].items()]) for name in table.columns.unique()}
        return pd.concat([merge_repeats(column.to_frame(name)) for name, column in stacked.items()], axis=1)
    if not table.index.has_duplicates:
        return table.sort_index()
    low, high = table.groupby(level=0).min(), table.groupby(level=0).max()
    if (clashes := np.argwhere((low < high).to_numpy())).size:
        row, column = clashes[0]
        raise UserError(
            f"{table.columns[column]} has two different values on {moment(low.index[row])}: {low.iat[row, column]} "
            f"and {high.iat[row, column]}. Remove one, or tell the series apart in a column named ticker."
        )
    return low


def _long(frame: pd.DataFrame, ids: pd.Index, sheet: Sheet, config: DataConfig, notes: Notes) -> Found:
    frame = without_counter(frame)
    codes, spellings = pd.factorize(ids)
    merged, normal = pd.factorize(spellings.map(_clean))
    codes, held = merged[codes], list(normal)
    wanted = _wanted(held, config)
    limits.check_table(frame.index.nunique(), len(wanted))

    def read(field: str, series: list[str]) -> pd.DataFrame:
        if not (rows := pd.Index(held).isin(series)[codes]).any():
            return frame.iloc[:0, :0]
        values = as_prices(as_numbers(frame.loc[rows, [field]], config.decimal, sheet.semicolons), field, notes)
        require(values.shape[1], f"The column {field!r} does not hold numbers.")
        parts = [merge_repeats(part.set_axis([held[code]], axis=1)) for code, part in values.groupby(codes[rows])]
        return pd.concat(parts, axis=1, sort=True)

    return Found(_first_with_values(read, price_columns(frame, config, notes, long=True), wanted, notes), held)


def _wide(frame: pd.DataFrame, sheet: Sheet, config: DataConfig, notes: Notes) -> Found:
    """A column for each series; or several fields for one series, or for each of many."""
    chosen = are_tickers(frame, config)
    cells = {PLAIN: frame} if chosen else by_field(frame, sheet.name, config, notes)
    held = list(dict.fromkeys(name for part in cells.values() for name in part))
    wanted = _wanted(held, config)

    def read(field: str, series: list[str]) -> pd.DataFrame:
        values = as_numbers(cells[field].loc[:, cells[field].columns.isin(series)], config.decimal, sheet.semicolons)
        if "" in values.columns:
            raise UserError("A column of numbers has no name. Name it, or put quotes around numbers that hold commas.")
        return merge_repeats(as_prices(values, field, notes))

    table = _first_with_values(read, list(cells), wanted, notes)
    if words := [name for name in wanted if name not in table]:
        notes.append(f"Left out columns that do not hold numbers: {listed(map(repr, words))}.")
    if not (chosen or config.wide):
        refuse_bars(table, by_values=PLAIN in cells)
    held = [name for name in held if name not in words]
    # A name is the user's own if it stands in the header, and is not that of the field that was read.
    lone_field = frame.columns.nlevels == 1 and any(field in frame and names.is_field(field) for field in cells)
    return Found(table, held, len(held) == 1 and bool(lone_field or _NO_NAME.fullmatch(held[0])))


def _wanted(held: list[str], config: DataConfig) -> list[str]:
    return list(dict.fromkeys(names.look_up(config.tickers, held).values())) if config.tickers else held


def _first_with_values(
    read: Callable[[str, list[str]], pd.DataFrame], fields: Iterable[str], series: list[str], notes: Notes
) -> pd.DataFrame:
    """Each series from the first field in which it has a value. Fields are never mixed within a series."""
    first, *spares = fields
    table = read(first, series)
    for field in spares:
        filled = set(table.columns[table.count() > 0])
        spare = read(field, [name for name in series if name not in filled]).dropna(axis=1, how="all")
        if spare.shape[1]:
            notes.append(f"Read the column {field!r} for {listed(spare)}, as {first!r} has no value there.")
            table = pd.concat([table.drop(columns=list(spare), errors="ignore"), spare], axis=1, sort=True)
            table = table[[name for name in series if name in table]]
    return table
