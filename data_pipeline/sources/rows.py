"""Which date each row of a sheet has, and in a long table which series."""

import numpy as np
import pandas as pd

from data_pipeline.errors import NoData, UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import names
from data_pipeline.sources.numbers import TEXT, holds_numbers
from data_pipeline.sources.timestamps import DATE, TIME, Dates, as_dates, share_matching
from data_pipeline.wording import Notes, counted, listed, moment

NO_DATES = "Found no column of dates. Each row needs a date, such as 2024-01-31, and at least one number."


def index_by_dates(frame: pd.DataFrame, config: DataConfig, notes: Notes) -> tuple[pd.DataFrame, Dates]:
    """The other columns, in the rows that have a date, and those dates."""
    keys = [names.key_of(name) for name in frame.columns.get_level_values(0)]
    dated = [i for i, (_, column) in enumerate(frame.items()) if share_matching(column, DATE) > 0.5]
    named = [i for key in names.DATES for i in range(len(keys)) if keys[i] == key]
    named.sort(key=lambda i: names.is_numbered(frame.columns.get_level_values(0)[i]))  # `year` before `data_1`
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
    stamps, order = as_dates(written, config.date_order)
    dates = pd.DatetimeIndex(stamps["written"].to_numpy())
    frame = without(frame, [position, *dated, *clocks])
    if (undated := dates.isna()).any():
        _check_undated(frame[undated], written[undated], np.maximum.accumulate(~undated[::-1])[::-1][undated], notes)
        if undated.all():
            # Rows of numbers are data, even where their dates cannot be read.
            kind = UserError if any(holds_numbers(cells) and cells.count() for _, cells in frame.items()) else NoData
            raise kind(f"{NO_DATES} The first that cannot be read is {written.iloc[0]!r}.")
    return frame.set_axis(dates)[~undated], Dates(stamps[~undated], order)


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


def take_ids(frame: pd.DataFrame, config: DataConfig) -> tuple[pd.DataFrame, pd.Index | None]:
    """In a long table, one column says which series each row belongs to. Gives the other columns, and that one."""
    if config.wide or frame.columns.nlevels > 1:
        return frame, None
    keys = [names.key_of(name) for name in frame.columns]
    repeats = frame.index.duplicated().sum()
    named = [i for key in names.IDS for i in range(len(keys)) if keys[i] == key]
    # `series_1` is itself a series, unless it holds words, or is the only such column and dates repeat.
    named = [
        i
        for i in named
        if not (names.is_numbered(frame.columns[i]) or keys.count(keys[i]) > 1)
        or not holds_numbers(frame.iloc[:, i])
        or (repeats and keys.count(keys[i]) == 1)
    ]
    suffixed = [i for i, name in enumerate(frame.columns) if name.lower().endswith(("_id", " id"))]
    named += [i for i in suffixed if repeats or frame.iloc[:, i].nunique() == 1]  # `rate_ID` may be Indonesia's
    worded = [i for i in range(len(keys)) if not holds_numbers(frame.iloc[:, i])] if repeats else []
    for position in named + worded:
        column = frame.iloc[:, position]
        if position in named and holds_numbers(column) and not 0 < 2 * column.nunique() <= len(column):
            continue  # row numbers, or the prices of a ticker such as ID
        if not repeats and keys[position] in names.MAYBE_IDS and holds_numbers(column) and not config.column:
            if (pd.to_numeric(column, errors="coerce") % 1 > 0).any():
                continue  # Fractions name nothing.
            require(
                pd.Series(pd.factorize(column)[0]).is_monotonic_increasing,  # one series after another
                f"It is unclear whether {frame.columns[position]} is a series or names them, as no date repeats. "
                "Give --data.wide if it is one, or else name the column of values with --data.column.",
            )
        ids = pd.Index(column.astype(TEXT).str.strip().fillna(""))
        separates = 2 * pd.MultiIndex.from_arrays([frame.index, ids]).duplicated().sum() < repeats
        if separates or (position in named and (not repeats or ids.nunique() == 1)):
            if (ids == "").any():
                raise UserError(f"A row of {moment(frame.index[ids == ''][0])} has no {frame.columns[position]}.")
            return without(frame, [position]), ids
    return frame, None


def row_times(stamps: pd.DataFrame, ids: pd.Index | None) -> pd.DatetimeIndex:
    """What tells rows apart: the instant, but the time as written where a series has one row a day."""
    written, instants = (pd.DatetimeIndex(stamps[name].to_numpy()) for name in ("written", "instant"))
    if written.equals(instants) or written.equals(days := written.normalize()):
        return written
    return written if pd.MultiIndex.from_arrays([days] if ids is None else [days, ids]).is_unique else instants


def without(frame: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    return frame.iloc[:, np.delete(np.arange(frame.shape[1]), positions)]
