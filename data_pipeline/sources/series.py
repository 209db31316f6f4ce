"""From a sheet of cells, wide or long, to a column of numbers for each series."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits, names
from data_pipeline.sources.numbers import TEXT, as_numbers, holds_numbers
from data_pipeline.sources.prices import price_column, refuse_bars
from data_pipeline.sources.timestamps import DATE, TIME, as_dates, share_matching
from data_pipeline.spreadsheet import unescape
from data_pipeline.wording import counted, listed, moment

NO_DATES = "Found no column of dates. Each row needs a date, such as 2024-01-31, and at least one number."

Notes = list[str]
"""What was chosen or dropped, for the user."""


@dataclass(frozen=True)
class Sheet:
    cells: pd.DataFrame
    name: str
    """What to call a series that has no name but `Close`."""
    semicolons: bool = False
    """Whether they separate the columns, as they do where the decimal mark is a comma."""


def series_of(sheet: Sheet, config: DataConfig, notes: Notes) -> pd.DataFrame:
    """A column for each series and a row for each date, in order. Which rows make a panel is not decided here."""
    frame = sheet.cells
    # Dates and names may be in the index; plain row numbers are neither.
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.rename(columns=lambda name: unescape(unicodedata.normalize("NFC", str(name)).strip()))
    require(len(frame), "There are no rows of data.")
    frame, offsets = _index_by_dates(frame, config, notes)
    frame, ids = _take_ids(frame, config)
    if (repeated := _repeated_hours(frame.index, offsets, ids)).any():
        notes.append(f"Left out {counted(repeated.sum(), 'row')} in the hour that repeats when daylight saving ends.")
        frame, ids = frame[~repeated], None if ids is None else ids[~repeated]
    table = _wide(frame, sheet, config, notes) if ids is None else _long(frame, ids, sheet, config, notes)
    require(table.shape[1], "Found no column of numbers beside the dates.")
    table = merge_repeats(table)
    days = table.index.normalize()
    if not days.equals(table.index) and (table.notna().groupby(days).sum() <= 1).all(axis=None):
        return table.groupby(days).first()  # daily rows, whatever the hour at which each market closes
    return table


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


def keep_tickers(table: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """The series that `config.tickers` names, in its order and whatever the letter case; all, if it names none."""
    if not config.tickers:
        return table
    known = {name.casefold(): name for name in table} | {name: name for name in table}
    found = {ticker: known.get(ticker) or known.get(ticker.casefold()) for ticker in config.tickers}
    missing = [ticker for ticker, name in found.items() if name is None]
    require(not missing, f"--data.tickers names {listed(missing)}, but the data hold {listed(table)}.")
    return table[list(dict.fromkeys(found.values()))]


def _without(frame: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    return frame.iloc[:, np.delete(np.arange(frame.shape[1]), positions)]


def _index_by_dates(frame: pd.DataFrame, config: DataConfig, notes: Notes) -> tuple[pd.DataFrame, np.ndarray]:
    """The other columns, in the rows that have a date, and those dates' offsets from UTC."""
    keys = [names.key_of(name) for name in frame.columns.get_level_values(0)]
    dated = [i for i, (_, column) in enumerate(frame.items()) if share_matching(column, DATE) > 0.5]
    named = [keys.index(key) for key in names.DATES if key in keys]
    require(dated or named, NO_DATES)
    position = next(iter([i for i in named if i in dated] or dated or named))
    written = frame.iloc[:, position]
    require(
        all(frame.iloc[:, i].equals(written) for i in dated if keys[i] == keys[position]),
        "Several columns hold different dates. Give the series one column of dates, or a file each in a folder.",
    )
    if others := [frame.columns[i] for i in dated if keys[i] != keys[position]]:
        notes.append(f"Took the dates from {frame.columns[position]!r}, not from {listed(map(repr, others))}.")
    clocks = [i for i in range(min(len(keys), 12)) if share_matching(frame.iloc[:, i], TIME) > 0.5][:1]
    for clock in clocks:
        written = (
            written.astype(TEXT).str.removesuffix(" 00:00:00") + " " + frame.iloc[:, clock].astype(TEXT).fillna("")
        )
    dates, offsets = as_dates(written, config.date_order)
    frame = _without(frame, [position, *dated, *clocks])
    if (undated := dates.isna()).any():
        _check_undated(frame[undated], written[undated], np.maximum.accumulate(~undated[::-1])[::-1][undated], notes)
        require(not undated.all(), f"{NO_DATES} The first that cannot be read is {written.iloc[0]!r}.")
    return frame.set_axis(dates)[~undated], offsets[~undated]


def _check_undated(rows: pd.DataFrame, written: pd.Series, above_dates: np.ndarray, notes: Notes) -> None:
    """Blank rows, remarks and a closing total may lack a date. A row of data may not."""
    written = written.astype(TEXT).fillna("").str.strip()
    for cell, row, inside in zip(written, rows.to_numpy(object, na_value=""), above_dates, strict=True):
        numbers = [
            str(value)
            for value, name in zip(row, rows.columns, strict=True)
            if value != name and any(map(str.isdigit, str(value)))
        ]
        if numbers and (inside or cell[:1].isdigit() or DATE.fullmatch(cell)):
            raise UserError(
                f"The row with {listed(numbers, 3)} has {f'{cell!r} for a' if cell else 'no'} date. "
                "Write dates as in 2024-01-31."
            )
    if remarks := [cell for cell, filled in zip(written, rows.notna().any(axis=1), strict=True) if cell or filled]:
        notes.append(f"Skipped {counted(len(remarks), 'row')} without a date: {listed(map(repr, remarks), 3)}.")


def _take_ids(frame: pd.DataFrame, config: DataConfig) -> tuple[pd.DataFrame, pd.Index | None]:
    """In a long table, one column says which series each row belongs to. Gives the other columns, and that one."""
    if config.wide or frame.columns.nlevels > 1:
        return frame, None
    keys = [names.key_of(name) for name in frame.columns]
    named = [keys.index(key) for key in names.IDS if key in keys]
    repeats = frame.index.duplicated().sum()
    worded = [i for i in range(len(keys)) if not holds_numbers(frame.iloc[:, i])] if repeats else []
    for position in named + worded:
        column = frame.iloc[:, position]
        if position in named and holds_numbers(column) and not 0 < 2 * column.nunique() <= len(column):
            continue  # row numbers, or the prices of a ticker such as ID
        ids = pd.Index(column.astype(TEXT).str.strip().fillna(""))
        separates = 2 * pd.MultiIndex.from_arrays([frame.index, ids]).duplicated().sum() < repeats
        if separates or (position in named and (not repeats or ids.nunique() == 1)):
            if (ids == "").any():
                raise UserError(f"A row of {moment(frame.index[ids == ''][0])} has no {frame.columns[position]}.")
            return _without(frame, [position]), ids
    return frame, None


def _repeated_hours(dates: pd.DatetimeIndex, offsets: np.ndarray, ids: pd.Index | None) -> np.ndarray:
    """The rows whose local time a series has had before, under a larger offset."""
    if offsets.min() == offsets.max():
        return np.zeros(len(dates), bool)
    groups = pd.Series(offsets).groupby([dates] if ids is None else [dates, ids])
    return (offsets == groups.transform("max").to_numpy() - 1) & (dates != dates.normalize())


def _long(frame: pd.DataFrame, ids: pd.Index, sheet: Sheet, config: DataConfig, notes: Notes) -> pd.DataFrame:
    frame = _without_counter(frame)
    column = price_column(frame, config, notes, long=True)
    values = as_numbers(frame[[column]], config.decimal, sheet.semicolons)
    require(values.shape[1], f"The column {column!r} does not hold numbers.")
    codes, spellings = pd.factorize(ids)
    merged, series = pd.factorize(spellings.str.normalize("NFC"))
    codes = merged[codes]
    wanted = {ticker.casefold() for ticker in config.tickers}
    kept = {code: unescape(name) for code, name in enumerate(series)}
    kept = {code: name for code, name in kept.items() if name.casefold() in wanted} or kept
    limits.check_table(frame.index.nunique(), len(kept))
    parts = [merge_repeats(rows.set_axis([kept[code]], axis=1)) for code, rows in values.groupby(codes) if code in kept]
    return pd.concat(parts, axis=1, sort=True)


def _wide(frame: pd.DataFrame, sheet: Sheet, config: DataConfig, notes: Notes) -> pd.DataFrame:
    """A column for each series; or several fields for one series, or for each of many."""
    require(frame.columns.nlevels <= 2, "The columns have more than two levels of names.")
    frame = frame if config.wide else _split_fields(frame)
    if frame.columns.nlevels == 2:
        known = [
            sum(
                names.key_of(name) in names.PRICES + names.OTHER_FIELDS
                for name in frame.columns.get_level_values(level)
            )
            for level in (0, 1)
        ]
        level = int(np.argmax(known))
        fields = frame.droplevel(1 - level, axis=1)
        field = price_column(fields.loc[:, ~fields.columns.duplicated()], config, notes, long=True)
        frame = frame.loc[:, fields.columns == field].droplevel(level, axis=1)
        return as_numbers(frame, config.decimal, sheet.semicolons)
    frame = _without_counter(frame)
    column = None if config.wide else price_column(frame, config, notes, long=False)
    if column is not None:
        name = sheet.name if names.key_of(column) in names.PRICES else column
        frame = frame[[column]].set_axis([name], axis=1)
    table = as_numbers(frame, config.decimal, sheet.semicolons)
    if words := [name for name in frame.columns if name not in table.columns]:
        notes.append(f"Left out columns that do not hold numbers: {listed(map(repr, words))}.")
    if "" in table.columns:
        raise UserError("A column of numbers has no name. Name it, or put quotes around numbers that hold commas.")
    if not config.wide:
        refuse_bars(table)
    return table


def _split_fields(frame: pd.DataFrame) -> pd.DataFrame:
    """Two levels of names, where every name is like `AAPL.Close` or `Close_AAPL`."""
    if frame.columns.nlevels > 1 or any(names.key_of(name) in names.PRICES for name in frame.columns):
        return frame
    pairs = [names.split_field(name) for name in frame.columns]
    split = all(field and ticker for field, ticker in pairs) and any(
        names.key_of(field) in names.PRICES for field, _ in pairs
    )
    return frame.set_axis(pd.MultiIndex.from_tuples(pairs), axis=1) if split else frame


def _without_counter(frame: pd.DataFrame) -> pd.DataFrame:
    """Without nameless columns that are empty, nor the row numbers that pandas and R save by default."""

    def counts_rows(name: str, column: pd.Series) -> bool:
        if name == "" or name.startswith("Unnamed: "):
            return bool(column.isna().all() or (column.is_unique and column.astype(TEXT).str.isdigit().all()))
        steps = pd.to_numeric(column, errors="coerce").astype(float).diff()[1:]
        return len(steps) > 1 and bool((steps.abs() == 1).all())

    suspects = [
        i for i, name in enumerate(frame.columns) if names.key_of(name) in names.COUNTERS and not name[:1].isdigit()
    ]
    return _without(frame, [i for i in suspects if counts_rows(frame.columns[i], frame.iloc[:, i])])
