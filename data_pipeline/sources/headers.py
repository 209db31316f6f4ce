"""Which of the rows above the data name the columns. The others are titles, units or descriptions."""

import itertools
from collections import Counter
from dataclasses import dataclass

import pandas as pd

from data_pipeline.errors import UserError
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits, names
from data_pipeline.sources.rows import NO_DATES
from data_pipeline.sources.timestamps import DATE
from data_pipeline.wording import Notes, counted, listed

Rows = list[list[str]]

_TICKER_LABELS = (*names.IDS, "symbols", "security")  # what a row of names says above the dates


@dataclass(frozen=True)
class Header:
    columns: pd.Index
    first_row: int
    """The first row of data."""
    date_column: int

    def is_data(self, row: list[str]) -> bool:
        """Whether a row has a date, or a number that may be one, where the dates are."""
        cell = "".join(row[self.date_column : self.date_column + 1]).strip()
        return _is_date(cell) or cell.replace(".", "").isdigit()


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    label: str
    """The key of its cell above the dates."""
    entries: list[str]
    """Its cells above the other columns that are in use."""

    @property
    def has_units(self) -> bool:
        units = self.label not in _TICKER_LABELS and all(map(names.is_unit, filter(None, self.entries)))
        return units or self.label in ("currency", "unit", "units")

    @property
    def has_fields(self) -> bool:
        closes = any(names.key_of(entry) in names.ADJUSTED + names.CLOSES for entry in self.entries)
        return self.label not in _TICKER_LABELS and (closes or all(map(names.is_field, filter(None, self.entries))))

    @property
    def may_have_names(self) -> bool:
        return self.label in ("", *_TICKER_LABELS, *names.DATES) and not self.has_units and not self.has_fields

    @property
    def repeats(self) -> bool:
        return len(set(self.entries)) < len(self.entries)


def dated_rows(rows: Rows) -> int:
    """How many rows have several cells, and a date or the name of dates among the first of them."""
    return sum(
        len(row) > 1 and any(_is_date(cell) or _names_dates(cell) for cell in row[:12] + row[-1:]) for row in rows
    )


def find_header(rows: Rows, config: DataConfig, notes: Notes) -> Header:
    width = max(map(len, rows))
    filled = {i: [cell.strip() for cell in row] + [""] * (width - len(row)) for i, row in enumerate(rows)}
    filled = {i: row for i, row in filled.items() if any(row)}
    column, first_row = _first_date(filled)
    above = [row for i, row in filled.items() if i < first_row]
    # Titles fill one cell, and so does the row in which pandas names its index.
    texts = [row for row in above if any(row[:column] + row[column + 1 :])]
    if not texts:
        notes.append("There is no header, so the columns are named by their numbers.")
        return Header(pd.Index(["date" if i == column else f"column {i + 1}" for i in range(width)]), first_row, column)
    nearest = [texts[-1], filled.get(first_row, texts[-1])]
    used = [i for i in range(width) if i != column and any(row[i] for row in nearest)]
    headers = [_Row(row, names.key_of(row[column]), [row[i] for i in used]) for row in texts]
    if levels := _two_levels(headers):
        arrays = [_unmerged(row, used, column) for row in levels]
        return Header(pd.MultiIndex.from_arrays(arrays), first_row, column)
    header = list(_one_level(headers).cells)
    header[column] = next((row.cells[column] for row in headers[::-1] if row.label in names.DATES), header[column])
    if len(above) > 1:
        notes.append(f"Skipped {counted(len(above) - 1, 'row')} of text around the header {listed(header, 4)}.")
    if not config.tickers and not any(names.split_field(name)[0] for name in header[:3] + header[-3:]):
        limits.check_series(sum(map(bool, header[:column] + header[column + 1 :])))
    return Header(pd.Index(header), first_row, column)


def _two_levels(rows: list[_Row]) -> tuple[_Row, _Row] | None:
    """A row of fields and a row of tickers, in either order, as yfinance and Bloomberg save them."""
    for fields in [row for row in rows if row.has_fields][-1:]:
        if fields.label in names.DATES and not fields.repeats:  # one asset, or a long table
            named = [row for row in _best_first(rows[: rows.index(fields)]) if len(set(row.entries)) == 1]
        else:
            others = [row for row in rows if all(row.entries) and not (row.has_fields or row.has_units)]
            named = _best_first(rows) or (others if fields.repeats else [])
        if named:
            return fields, named[0]
    return None


def _one_level(rows: list[_Row]) -> _Row:
    """The row that names the dates, unless another tells the columns apart and it does not."""
    worded = [row for row in rows if all(row.entries) and not row.has_units]
    last = worded[-1] if worded and rows[-1].has_units else rows[-1]
    usual = next((row for row in rows[::-1] if row.label in names.DATES), last)
    if usual.has_fields or (usual.label in names.DATES and not usual.has_units and not usual.repeats):
        return usual
    return next((row for row in _best_first(rows) if all(row.entries) and not row.repeats), usual)


def _best_first(rows: list[_Row]) -> list[_Row]:
    """The rows that may name series: those that say so, and then from the top, as details follow a name."""
    return sorted((row for row in rows if row.may_have_names and any(row.entries)), key=lambda row: not row.label)


def _unmerged(row: _Row, used: list[int], column: int) -> list[str]:
    """The row with each merged cell's text repeated over its columns."""
    texts = pd.Series([cell or None for cell in row.entries], used, object).ffill().dropna().to_dict()
    return ["date" if i == column else texts.get(i, "") for i in range(len(row.cells))]


def _first_date(rows: dict[int, list[str]]) -> tuple[int, int]:
    """The column of the dates, and the row in which they begin."""
    dated = {(i, j) for i, row in rows.items() for j in {*range(min(len(row), 12)), len(row) - 1} if _is_date(row[j])}
    counts = Counter(j for _, j in sorted(dated))
    for column, count in counts.most_common(1):
        # A date in a title has no date under it.
        starts = [i for i, below in itertools.pairwise(rows) if {(i, column), (below, column)} <= dated]
        if 4 * count >= len(rows):
            return column, min(starts or [i for i, j in dated if j == column])
    # Years and counts of seconds look like any other number, so only a name can show that they are dates.
    for i, row in rows.items():
        for column, cell in enumerate(row):
            if _names_dates(cell) and sum(map(bool, row)) > 1:
                return column, i + 1
    raise UserError(NO_DATES)


def _is_date(cell: str) -> bool:
    return bool(DATE.fullmatch(cell.strip()))


def _names_dates(cell: str) -> bool:
    return names.key_of(cell) in names.DATES
