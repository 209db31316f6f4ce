"""From a CSV, Excel or Parquet file to its cells, under the right header."""

import csv
import gzip
import io
import itertools
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits, names
from data_pipeline.sources.numbers import TEXT
from data_pipeline.sources.series import NO_DATES, Notes, Sheet
from data_pipeline.sources.timestamps import DATE
from data_pipeline.wording import counted, listed

_EXCEL, _PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", *_EXCEL, *_PARQUET)
_SEPARATORS = "\t;|,"  # on a tie the earlier wins, as commas also occur inside cells
_HEAD = 100  # the rows in which the header is looked for

Rows = list[list[str]]


@dataclass(frozen=True)
class _Header:
    columns: pd.Index
    first_row: int
    """The first row of data."""


def data_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The data files in a folder, and its other visible entries."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    files = [path for path in entries if path.suffix.lower() in _SUFFIXES and path.is_file()]
    return files, sorted(set(entries) - set(files))


def stem_of(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def read_file(path: Path, config: DataConfig, notes: Notes) -> Sheet:
    suffix = path.suffix.lower()
    require(suffix not in (".xls", ".ods", ".zip", ".json"), f"Save this {suffix} file as CSV, .xlsx or Parquet.")
    limits.check_bytes(path.stat().st_size)
    try:
        if suffix in _PARQUET:
            return Sheet(_read_parquet(path), stem_of(path))
        if suffix in _EXCEL:
            return Sheet(_read_excel(path, config, notes), stem_of(path))
        frame, separator = _read_text(path, config, notes)
        return Sheet(frame, stem_of(path), semicolons=separator == ";")
    except UnicodeError as error:
        raise UserError(
            f"This is not {config.encoding} text. Save it as UTF-8, or name its encoding, as in "
            "--data.encoding cp1252 or --data.encoding utf-16."
        ) from error
    except (ValueError, LookupError, EOFError, csv.Error, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise UserError(f"The file cannot be read: {str(error).strip()}") from error


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    limits.check_bytes(8 * metadata.num_rows * metadata.num_columns)
    return pd.read_parquet(path)


def _read_excel(path: Path, config: DataConfig, notes: Notes) -> pd.DataFrame:
    """The first sheet that has dates."""
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    # openpyxl warns of styles and extensions that it ignores.
    with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
        for name in book.sheet_names:
            head = book.parse(name, header=None, dtype=str, na_filter=False, nrows=_HEAD).to_numpy().tolist()
            if _dated_rows(head):
                if len(book.sheet_names) > 1:
                    notes.append(f"Read the sheet {name!r}, of {listed(book.sheet_names)}.")
                header = _find_header(head, config, notes)
                cells = book.parse(name, header=None, dtype=str, keep_default_na=False, na_values=[""])
                return _under(header, cells.iloc[header.first_row :].astype(TEXT))
    raise UserError(NO_DATES)


def _read_text(path: Path, config: DataConfig, notes: Notes) -> tuple[pd.DataFrame, str]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        content = file.read(limits.MAX_BYTES + 1)
    limits.check_bytes(len(content))
    text = io.TextIOWrapper(io.BytesIO(content), config.encoding)
    lines = [line.removeprefix("\ufeff") for line in itertools.islice(text, _HEAD)]
    require("".join(lines).strip(), "The file is empty.")
    heads = {
        mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True))
        for mark in _SEPARATORS
        if mark in "".join(lines)
    }
    require(heads, "Found no columns. Separate them with commas, semicolons or tabs.")
    separator = max(heads, key=lambda mark: _dated_rows(heads[mark]))
    header = _find_header(heads[separator], config, notes)
    text.seek(0)
    cells = pd.read_csv(
        text,
        sep=separator,
        names=range(len(header.columns)),
        skiprows=header.first_row,
        dtype=TEXT,
        keep_default_na=False,  # NA is a ticker
        na_values=[""],
        skipinitialspace=True,
    )
    if cells.iloc[:, -1].isna().any():  # pandas pads short rows without a word
        text.seek(0)
        _tell_short_rows(csv.reader(text, delimiter=separator, skipinitialspace=True), header, notes)
    return _under(header, cells), separator


def _tell_short_rows(rows: Iterable[list[str]], header: _Header, notes: Notes) -> None:
    """Some programs leave out a row's last empty cells. But a cell lost further left moves values to other series."""
    width = np.flatnonzero(header.columns.get_level_values(-1) != "").max() + 1
    short = [i + 1 for i, row in enumerate(rows) if i >= header.first_row and len(row) < width and _dated_rows([row])]
    if short:
        notes.append(f"These lines have too few cells, and the last ones were taken to be empty: {listed(short)}.")


def _under(header: _Header, cells: pd.DataFrame) -> pd.DataFrame:
    require(cells.shape[1] <= len(header.columns), "Some rows have more cells than the header has names.")
    return cells.set_axis(header.columns, axis=1).reset_index(drop=True)


def _is_date(cell: str) -> bool:
    return bool(DATE.fullmatch(cell.strip()))


def _names_dates(cell: str) -> bool:
    return names.key_of(cell) in names.DATES


def _dated_rows(rows: Rows) -> int:
    """How many rows have several cells, and a date or the name of dates among the first of them."""
    return sum(
        len(row) > 1 and any(_is_date(cell) or _names_dates(cell) for cell in row[:12] + row[-1:]) for row in rows
    )


def _find_header(rows: Rows, config: DataConfig, notes: Notes) -> _Header:
    width = max(map(len, rows))
    filled = {i: [cell.strip() for cell in row] + [""] * (width - len(row)) for i, row in enumerate(rows)}
    filled = {i: row for i, row in filled.items() if any(row)}
    column, first_row = _first_date(filled)
    above = [row for i, row in filled.items() if i < first_row]
    # Titles fill one cell, and so does the row in which pandas names its index.
    headers = [row for row in above if any(row[:column] + row[column + 1 :])]
    if not headers:
        notes.append("There is no header, so the columns are named by their numbers.")
        return _Header(pd.Index(["date" if i == column else f"column {i + 1}" for i in range(width)]), first_row)
    if len(headers) > 1 and _has_two_levels(headers[-2], headers[-1], column):
        upper, lower = headers[-2:]
        upper = pd.Series([cell or None for cell in upper]).ffill().fillna("").tolist()  # merged cells
        upper[column] = lower[column] = "date"
        return _Header(pd.MultiIndex.from_arrays([upper, lower]), first_row)
    header = next((row for row in reversed(headers) if _names_dates(row[column])), headers[-1])
    if len(above) > 1:
        notes.append(f"Skipped {counted(len(above) - 1, 'row')} of text around the header.")
    if not config.tickers and not any(names.split_field(name)[0] for name in header[:3] + header[-3:]):
        limits.check_series(sum(map(bool, header[:column] + header[column + 1 :])))
    return _Header(pd.Index(header), first_row)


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


def _has_two_levels(upper: list[str], lower: list[str], column: int) -> bool:
    """Whether one row holds fields and the other tickers, as yfinance saves them, rather than a title or units."""
    has_prices = any(names.key_of(cell) in names.ADJUSTED + names.CLOSES for cell in upper + lower)
    all_named = all(any(map(str.isalnum, cell)) for cell in lower[:column] + lower[column + 1 :])
    return has_prices and all_named and names.key_of(lower[column]) in ("", "price", "symbols", *names.IDS)
