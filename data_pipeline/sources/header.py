"""The second stage: which rows above the data name the columns. The others are titles, units or descriptions."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.errors import NoData, UserError
from data_pipeline.sources import names
from data_pipeline.sources.cells import HEAD, Cells
from data_pipeline.sources.numbers import GAP, is_number
from data_pipeline.sources.timestamps import NO_DATES, dates_across, is_date
from data_pipeline.wording import counted, listed, tell

_TICKER_LABELS = (*names.IDS, "symbols", "security")  # what a row of names says above the dates


class _Row(NamedTuple):
    cells: list[str]
    label: str
    """The key of its cell above the dates."""
    entries: list[str]
    """Its cells above the other columns that are in use."""

    @property
    def kind(self) -> str:
        entries = list(filter(None, self.entries))
        if self.label in _TICKER_LABELS:
            return "names"
        if self.label in ("currency", "unit", "units") or all(map(names.is_unit, entries)):
            return "units"
        if all(map(names.is_field, entries)) or set(map(names.key_of, entries)) & {*names.ADJUSTED, *names.CLOSES}:
            return "fields"
        return "names" if self.label in ("", *names.DATES) else "other"

    @property
    def repeats(self) -> bool:
        return len(set(self.entries)) < len(self.entries)


def under_header(cells: Cells) -> pd.DataFrame:
    """The rows of data, with one level of names, or with two: fields and tickers."""
    if cells.lengths is None:
        return cells.frame
    lines = enumerate(cells.frame.head(HEAD).to_numpy(object, na_value="").tolist())
    head = {line: row for line, written in lines if any(row := list(map(str.strip, written)))}
    column, first = _first_date(head)
    above = [row for line, row in head.items() if line < first]
    # Titles fill one cell, and so does the row in which pandas names its index.
    texts = [row for row in above if any(row[:column] + row[column + 1 :]) or len(row) == 1]
    if not texts:
        tell("There is no header, so the columns are named by their numbers.")
        texts = [[f"column {i + 1}" for i in cells.frame]]
    used = [i for i in cells.frame if i != column and (texts[-1][i] or head.get(first, texts[-1])[i])]
    rows = [_Row(row, names.key_of(row[column]), [row[i] for i in used]) for row in texts]
    if levels := _two_levels(rows):
        merged = pd.DataFrame([row.entries for row in levels], columns=used).T.replace("", None).ffill()
        merged.loc[column] = "date"
        header = pd.MultiIndex.from_frame(merged.reindex(cells.frame.columns).fillna(""), names=[None, None])
    else:
        named = list(_one_level(rows).cells)
        named[column] = next((row.cells for row in rows[::-1] if row.label in names.DATES), named)[column]
        header = pd.Index(named)
        if len(above) > 1:
            tell(f"Skipped {counted(len(above) - 1, 'row')} of text around the header {listed(header, 4)}.")
    # Some programs leave out a row's last empty cells. But a cell that was lost moves values to other series.
    body = _first_table(cells.frame[first:], column, above)
    short = body[column][cells.lengths[body.index] <= np.flatnonzero(header.get_level_values(-1) != "").max()].dropna()
    if odd := [line + 1 for line, cell in short.items() if is_date(cell) or is_number(cell)]:
        tell(f"These lines have too few cells, and the last ones were taken to be empty: {listed(odd)}.")
    return body.set_axis(header, axis=1)


def _first_date(head: dict[int, list[str]]) -> tuple[int, int]:
    """The column of the dates, or else the first, and the line in which the data begin."""
    numbered = sum(names.is_numbered("".join(row)) for row in head.values())
    if numbered <= max(1, len(head) / 2) and not any(map(is_number, itertools.chain(*head.values()))):
        raise NoData("There are no rows of data: the file is empty, or holds only text.")
    for line, row in [(line, row) for line, row in head.items() if sum(map(bool, row)) > 3][:1]:
        below = next((cells for i, cells in head.items() if i > line), row)
        if (
            dates_across(row)
            and not any(map(is_date, row[:1] + below[:12]))
            and names.key_of(row[0]) not in names.DATES
        ):
            return 0, line + 1
    dated = {(i, j) for i, row in head.items() for j in {*range(len(row))[:12], len(row) - 1} if is_date(row[j])}
    for column, count in Counter(j for _, j in sorted(dated)).most_common(1):
        # A date in a title has no date under it.
        starts = [i for i, below in itertools.pairwise(head) if {(i, column), (below, column)} <= dated]
        if 4 * count >= len(head):
            return column, min(starts or [i for i, j in dated if j == column])
    # Years and counts of seconds look like any other number, so only a name can show that they are dates.
    for line, row in head.items():
        for column, cell in enumerate(row):
            if names.key_of(cell) in names.DATES and sum(map(bool, row)) > 1:
                return column, line + 1
    for line, row in head.items():
        filled = list(filter(None, row))
        # pandas numbers the columns that have no name.
        if 2 * sum(map(is_number, filled)) >= len(filled) and filled != [str(i) for i in range(len(filled))]:
            return 0, line
    raise UserError(NO_DATES)


def _first_table(body: pd.DataFrame, column: int, above: list[list[str]]) -> pd.DataFrame:
    """Another table starts at a header under a blank row or a title, unless it repeats both, as two exports do."""
    labels = body[column].str.strip().fillna("")
    suspects = body[labels.isin(["", *(row[column] for row in above), *map(str.capitalize, names.DATES), *names.DATES])]
    for line in suspects.index[(suspects.count(axis=1) > 1) & (suspects.index > body.index[:1].max())]:
        before, row = ([cell.strip() for cell in body.loc[i].fillna("")] for i in (line - 1, line))
        titled = sum(map(bool, before)) <= 1 and not any(map(is_date, before))
        words = not any(is_number(cell) or is_date(cell) or (cell and GAP.fullmatch(cell)) for cell in row)
        if titled and words and not (row in above and (before in above or not any(before))):
            rest = body.loc[line + 1 :].dropna(how="all")
            if not rest.empty and any(map(is_number, rest.iloc[0].dropna())):
                tell(f"Left out a second table, from line {line + 1} on: {listed(filter(None, before + row), 4)}.")
                return body.loc[: line - 2]
    return body


def _two_levels(rows: list[_Row]) -> list[_Row]:
    """A row of fields and a row of tickers, in either order, as yfinance and Bloomberg save them. Or no rows."""
    for place, fields in [(place, row) for place, row in enumerate(rows) if row.kind == "fields"][-1:]:
        if fields.label in names.DATES and not fields.repeats:  # one asset, or a long table
            tickers = [row for row in _with_names(rows[:place]) if len(set(row.entries)) == 1]
        else:
            others = [row for row in rows if row.kind == "other" and all(row.entries) and fields.repeats]
            tickers = _with_names(rows) + others
        if tickers:
            return [fields, tickers[0]]
    return []


def _one_level(rows: list[_Row]) -> _Row:
    """The row that names the dates, unless another tells the columns apart and it does not."""
    usual = max(rows[::-1], key=lambda row: (row.label in names.DATES, row.kind != "units" and all(row.entries)))
    if usual.kind == "fields" or (usual.label in names.DATES and usual.kind != "units" and not usual.repeats):
        return usual
    return next((row for row in _with_names(rows) if all(row.entries) and not row.repeats), usual)


def _with_names(rows: list[_Row]) -> list[_Row]:
    """The rows that may name series: those that say so, and then from the top, as details follow a name."""
    return sorted((row for row in rows if row.kind == "names" and any(row.entries)), key=lambda row: not row.label)
