"""The third stage: which columns hold the dates, the names of a long table's series, numbers, and words."""

import itertools
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.errors import NoData, UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import names
from data_pipeline.sources.numbers import GAP, TEXT, is_number
from data_pipeline.sources.timestamps import NO_DATES, TIME, are_dates, as_dates, as_steps, dates_across, is_date
from data_pipeline.spreadsheet import unescape
from data_pipeline.wording import counted, listed, moment, tell


class Columns(NamedTuple):
    numbers: pd.DataFrame
    """The cells of numbers and of covariates as they were written, indexed by `timestamps.stamps`."""
    ids: pd.CategoricalIndex | None
    """In a long table, the series of each row."""
    date_order: str


@dataclass(frozen=True, eq=False)
class _Column:
    position: int
    name: str
    key: str
    kind: str


def typed_columns(frame: pd.DataFrame, config: DataConfig) -> Columns:
    require(frame.columns.nlevels <= 2, "The columns have more than two levels of names.")
    # Dates and names may be in the index; plain row numbers are neither.
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.rename(columns=_clean).rename_axis(columns=[None] * frame.columns.nlevels).infer_objects()
    if frame.empty:
        raise NoData("There are no rows of data.")
    columns = _described(frame)
    if dates_across([c.name for c in columns]) and not any(c.kind == "date" or c.key in names.DATES for c in columns):
        columns = _described(frame := _transposed(frame, columns))
    levels = list(map(frame.columns.get_level_values, range(frame.columns.nlevels)))
    covariates = {int(i) for level in levels for i in np.flatnonzero(level.isin(names.covariates(level, config)))}
    columns = [c for c in columns if c.position not in covariates]
    dating, written = _date_columns(frame, columns)
    stamps, order = as_dates(written, config.date_order) if dating else (as_steps(written.to_numpy()), "auto")
    if not (dated := stamps.get_level_values("written").notna()).all():
        _check_undated(frame, written, dated)
    # Among steps, a blank row is a gap if there is one column, and otherwise nothing.
    if not (rows := dated if dating or frame.shape[1] == 1 else frame.notna().any(axis=1).to_numpy()).all():
        frame, stamps = frame[rows], stamps[rows]
    columns = [c for c in columns if c not in dating and c.kind not in ("date", "time") and not _is_filler(frame, c)]
    id_column, ids = _id_column(frame, columns, stamps, config)
    if not dating:
        _check_steps(frame, [c for c in columns if c is not id_column], config)
        series = pd.Series(np.zeros(len(frame)) if ids is None else ids.codes)
        stamps = as_steps(series.groupby(series).cumcount().to_numpy() + 1)
    # A price that cannot be read must be refused, or another column would be read in its place.
    words = {c: c.name for c in columns if c.kind == "word" and c.key not in names.TARGETS + names.PRICES}
    if not config.tickers and (left := dict.fromkeys(repr(c.name) for c in words if c is not id_column)):
        tell(f"Left out columns that do not hold numbers: {listed(left)}.")
    numbers = [c.position for c in columns if c not in words and c is not id_column]
    return Columns(frame.iloc[:, sorted([*numbers, *covariates])].set_axis(stamps), ids, order)


def _described(frame: pd.DataFrame) -> list[_Column]:
    kinds = zip(frame.columns.get_level_values(0), (_kind(cells) for _, cells in frame.items()), strict=True)
    return [_Column(i, name, names.key_of(name), kind) for i, (name, kind) in enumerate(kinds)]


def _transposed(frame: pd.DataFrame, columns: list[_Column]) -> pd.DataFrame:
    """From a row for each series. It is named by the first column that tells the rows apart, or by all that differ."""
    dates = frame.columns.isin(dates_across([c.name for c in columns]))
    frame = frame[frame.loc[:, dates].notna().any(axis=1)]
    labels = {
        c: frame.iloc[:, c.position].astype(TEXT).fillna("").map(_clean) for c in columns if not dates[c.position]
    }
    words = [cells for c, cells in labels.items() if c.kind == "word"]
    joined = pd.Series(
        [" ".join(filter(None, row)) for row in zip(*(w for w in words if w.nunique() > 1), strict=True)]
    )
    choices = [*words, joined, *labels.values(), pd.Series(frame.index + 1).map("row {}".format)]
    series = next(cells for cells in choices if cells.is_unique and len(cells) == len(frame) and all(cells))
    return frame.loc[:, dates].set_axis(series.tolist()).T.reset_index(names="date", allow_duplicates=True)


def _clean(name: object) -> str:
    return unescape(unicodedata.normalize("NFC", str(name)).strip())


def _kind(column: pd.Series) -> str:
    """By a sample of distinct cells, so that one word does not outvote numbers by repeating."""
    cells = column.array.dropna() if column.hasnans else column.array
    sample = {str(cell).strip() for cell in cells[:5].tolist() + cells[:: len(cells) // 15 + 1].tolist()}
    sample = {cell for cell in sample if not GAP.fullmatch(cell)}
    for kind, fits in ("date", is_date), ("time", TIME.fullmatch):
        if 2 * sum(map(bool, map(fits, sample))) > len(sample):
            return kind
    return "number" if 2 * sum(map(is_number, sample)) >= len(sample) else "word"


def _moves(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype(float).diff()[1:]


def _named(columns: list[_Column], keys: tuple[str, ...]) -> list[_Column]:
    """The columns with these keys, in their order. Numbered ones come last: `year` before `data_1`."""
    return sorted((c for c in columns if c.key in keys), key=lambda c: (names.is_numbered(c.name), keys.index(c.key)))


def _date_columns(frame: pd.DataFrame, columns: list[_Column]) -> tuple[list[_Column], pd.Series]:
    """Those that give the dates, and their cells joined. Without any, rows count from 1."""
    dated, named = [c for c in columns if c.kind == "date"], _named(columns, names.DATES)
    parts = list(itertools.takewhile(bool, (_named(columns, (key,)) for key in ("year", "month", "day", "hour"))))
    if not dated and len(parts) > 1:
        cells = [frame.iloc[:, part[0].position].astype(TEXT) for part in parts]
        year, *rest = (part.str.strip().str.removesuffix(".0") for part in cells)
        written = year.str.cat(rest[:2], sep="-")
        return [part[0] for part in parts], written + " " + rest[2] + ":00" if rest[2:] else written
    if not (dated or named):
        firsts = {c: frame.iloc[:20, c.position].dropna().astype(TEXT).str.strip() for c in columns[:3]}
        named = [c for c, cells in firsts.items() if are_dates(cells.tolist())]
        named += [c for c in _named(columns, names.STEPS) if set(_moves(frame.iloc[:3, c.position])) <= {0, 1}]
    if not (dated or named):
        return [], pd.Series(np.arange(1, len(frame) + 1))
    date = ([c for c in named if c in dated] or dated or named)[0]
    written = frame.iloc[:, date.position]
    require(
        all(frame.iloc[:, c.position].equals(written) for c in dated if c.key == date.key and c is not date),
        "Several columns hold different dates. Give the series one column of dates, or a file each in a folder.",
    )
    if others := [repr(c.name) for c in dated if c.key != date.key]:
        tell(f"Took the dates from {date.name!r}, not from {listed(others)}.")
    for times in [frame.iloc[:, c.position] for c in columns[:12] if c.kind == "time"][:1]:
        written = written.astype(TEXT).str.removesuffix(" 00:00:00") + " " + times.astype(TEXT).fillna("")
    return [date], written


def _check_steps(frame: pd.DataFrame, columns: list[_Column], config: DataConfig) -> None:
    """Rows are steps only if no column may hold dates that we cannot read."""
    require(all(c.kind != "word" for c in columns), NO_DATES)
    if len(columns) > 1 and len(frame) >= 10 and not config.wide:
        moves = _moves(frame.iloc[:, columns[0].position])
        require(
            not ((moves > 0).all() or (moves < 0).all()),
            f"Found no column of dates, but {columns[0].name} may be time. Write it as dates such as 2024-01-31, or "
            "give --data.wide if it is a series.",
        )
    tell("There is no column of dates, so the rows are steps, in their order.")


def _check_undated(frame: pd.DataFrame, written: pd.Series, dated: np.ndarray) -> None:
    """Blank rows, remarks, a repeated header and a closing total may lack a date. A row of data may not."""
    require(dated.any(), f"{NO_DATES} The first row has {str(written.iloc[0])!r} for a date.")
    rows, last = np.flatnonzero(~dated)[frame[~dated].notna().any(axis=1)], np.flatnonzero(dated)[-1]
    dates = written.iloc[rows].astype(TEXT).fillna("").str.strip()
    for row, date, cells in zip(rows, dates, frame.iloc[rows].to_numpy(object, na_value=""), strict=True):
        numbers = [cell for cell, name in zip(cells, frame, strict=True) if cell != name and names.is_numbered(cell)]
        if set(numbers) - {date} and (row < last or date[:1].isdigit() or is_date(date)):
            problem = f"{date!r} for a date" if date else "no date"
            raise UserError(f"The row with {listed(numbers, 3)} has {problem}. Write dates as in 2024-01-31.")
    if len(rows):
        tell(f"Skipped {counted(len(rows), 'row')} without a date: {listed(map(repr, dates), 3)}.")


def _is_filler(frame: pd.DataFrame, column: _Column) -> bool:
    """Whether a column is nameless and empty, or holds the row numbers that pandas and R save by default."""
    if column.key not in names.COUNTERS or column.name[:1].isdigit():
        return False
    name, cells = column.name, frame.iloc[:, column.position]
    if name and not name.startswith("Unnamed: "):
        return len(cells) > 2 and set(_moves(cells)) in ({1}, {-1})
    if cells.isna().all() or ((name or column.position == 0) and cells.astype(TEXT).str.isdigit().all()):
        return True
    require(
        name or column.kind != "number",
        f"These lines have more cells than the header has names: {listed(cells.dropna().index + 1)}. "
        "Name the column that has no name, or put quotes around numbers that hold commas.",
    )
    return False


def _repeats(stamps: pd.MultiIndex, codes: np.ndarray) -> int:
    return pd.DataFrame(dict(enumerate([*stamps.codes, codes]))).duplicated().sum()


def _spelled(spellings: pd.Series, codes: np.ndarray, stamps: pd.MultiIndex) -> pd.CategoricalIndex:
    """The series of each row. A stray `aapl` is `AAPL`, unless the two share a date."""
    ids, keys = pd.CategoricalIndex(spellings)[codes], spellings.str.casefold()
    if keys.is_unique:
        return ids
    commonest = pd.Series(np.bincount(codes)).groupby(keys).transform("idxmax")
    folded = pd.CategoricalIndex(spellings[commonest])[codes]
    return folded if _repeats(stamps, folded.codes) == _repeats(stamps, ids.codes) else ids


def _id_column(
    frame: pd.DataFrame, columns: list[_Column], stamps: pd.MultiIndex, config: DataConfig
) -> tuple[_Column | None, pd.CategoricalIndex | None]:
    """In a long table, one column says which series each row belongs to. Gives it and its cells."""
    repeats, keys = stamps.duplicated().sum(), [c.key for c in columns]
    chosen = not repeats and names.are_tickers([c.name for c in columns], config)
    if chosen or config.wide or frame.columns.nlevels > 1:
        return None, None
    words, named = [c for c in columns if c.kind == "word"], _named(columns, names.IDS)
    # `series_1` is itself a series, unless it is the only such column and dates repeat.
    named = [c for c in named if c in words or (keys.count(c.key) == 1 and (repeats or not names.is_numbered(c.name)))]
    suffixed = [c for c in columns if c.name.lower().endswith(("_id", " id"))]
    named += [c for c in suffixed if repeats or frame.iloc[:, c.position].nunique() == 1]  # `rate_ID` may be a series.
    for column in named + (words if repeats else []):
        codes, cells = pd.factorize(frame.iloc[:, column.position].astype(TEXT).fillna(""))
        if column not in words and (2 * len(cells) > len(codes) or not any(cells)):
            continue  # row numbers, or the prices of a ticker such as ID
        if not (column in words or repeats or config.column) and column.key in names.MAYBE_IDS:
            if (pd.to_numeric(cells, errors="coerce") % 1 > 0).any():
                continue  # Fractions name nothing.
            require(
                (np.diff(codes) >= 0).all(),  # one series after another
                f"It is unclear whether {column.name} is a series or names them, as no date repeats. "
                "Give --data.wide if it is one, or else name the column of values with --data.column.",
            )
        if 2 * _repeats(stamps, codes) < repeats or (column in named and (not repeats or len(cells) == 1)):
            ids = _spelled(pd.Series(cells.map(_clean)), codes, stamps)
            for date, *_ in stamps[ids == ""][:1]:
                raise UserError(f"A row of {moment(date)} has no {column.name}.")
            return column, ids
    return None, None
