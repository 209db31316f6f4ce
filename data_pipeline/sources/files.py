"""From a text, spreadsheet or Parquet file to its cells, under the right header."""

import csv
import gzip
import io
import itertools
import json
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.io.common import get_handle
from python_calamine import CalamineError

from data_pipeline.errors import NoData, UserError, WrongSetting, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits
from data_pipeline.sources.headers import Header, dated_rows, find_header
from data_pipeline.sources.numbers import TEXT
from data_pipeline.sources.rows import NO_DATES
from data_pipeline.sources.series import Found, Sheet, series_of
from data_pipeline.wording import Notes, listed

_SPREADSHEETS, _PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
# A plain .zip in a folder is mostly the archive that the other files came from.
_ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".csv.zip", *_SPREADSHEETS, *_PARQUET)
_PACKINGS = {".gz": "gzip", ".zip": "zip"}
_BROKEN = ValueError, LookupError, EOFError, csv.Error, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, CalamineError
_SEPARATORS = "\t;|,"  # on a tie the earlier wins, as commas also occur inside cells
_HEAD = 100  # the rows in which the header is looked for


def data_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The data files in a folder, and its other visible entries."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    files = [path for path in entries if path.name.lower().endswith(_ENDINGS) and path.is_file()]
    return files, sorted(set(entries) - set(files))


def stem_of(path: Path) -> str:
    inner = Path(path.stem) if path.suffix.lower() in _PACKINGS else path
    return inner.stem if inner.suffix.lower() in _ENDINGS or inner == path else inner.name


def series_in(path: Path, config: DataConfig, notes: Notes) -> Found:
    try:
        return series_of(_read_file(path, config, notes), config, notes)
    except UserError as error:
        error.args = (f"{path}: {error}",)  # in place, so that its kind is kept
        raise


def _read_file(path: Path, config: DataConfig, notes: Notes) -> Sheet:
    suffix = path.suffix.lower()
    require(suffix != ".json", "Save this .json file as CSV, .xlsx or Parquet.")
    limits.check_bytes(path.stat().st_size)
    try:
        if suffix in _PARQUET:
            return Sheet(_read_parquet(path), stem_of(path))
        if suffix in _SPREADSHEETS:
            return Sheet(_read_spreadsheet(path, config, notes), stem_of(path))
        frame, separator = _read_text(path, config, notes)
        return Sheet(frame, stem_of(path), semicolons=separator == ";")
    except UnicodeError as error:
        raise WrongSetting(
            f"This is not {config.encoding} text. Save it as UTF-8, or name its encoding: --data.encoding cp1252, say.",
            "encoding",
        ) from error
    except _BROKEN as error:
        raise UserError(f"The file cannot be read: {str(error).strip()}") from error


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    limits.check_bytes(8 * metadata.num_rows * metadata.num_columns)
    return pd.read_parquet(path)


def _read_spreadsheet(path: Path, config: DataConfig, notes: Notes) -> pd.DataFrame:
    """The first sheet that has dates."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    with pd.ExcelFile(path, engine="calamine") as book:
        for name in book.sheet_names:
            cells = pd.read_excel(book, name, header=None, dtype=str, keep_default_na=False, na_values=[""]).astype(
                TEXT
            )
            if dated_rows(head := cells.head(_HEAD).fillna("").to_numpy().tolist()):
                if len(book.sheet_names) > 1:
                    notes.append(f"Read the sheet {name!r}, of {listed(book.sheet_names)}.")
                header = find_header(head, config, notes)
                return _under(header, cells.iloc[header.first_row :])
    raise UserError(NO_DATES)


def _read_text(path: Path, config: DataConfig, notes: Notes) -> tuple[pd.DataFrame, str]:
    with get_handle(path, "rb", compression=_PACKINGS.get(path.suffix.lower()), is_text=False) as file:
        content = file.handle.read(limits.MAX_BYTES + 1)
    limits.check_bytes(len(content))
    # Despite its home, this knows nothing of JSON: it tells UTF-8, -16 and -32 apart, first by the byte-order mark.
    encoding = json.detect_encoding(content) if config.encoding == "utf-8" else config.encoding
    text = io.TextIOWrapper(io.BytesIO(content), encoding)
    lines = [line.removeprefix("\ufeff") for line in itertools.islice(text, _HEAD)]
    try:
        separator, header = _dialect(lines, config, notes)
    except UserError as error:
        # Text without a table is told from a table that we fail to read by how many of its lines hold digits.
        numbered = [any(map(str.isdigit, line)) for line in lines if line.strip()]
        if sum(numbered) > max(1, len(numbered) / 2):
            raise
        raise NoData(str(error)) from error

    def parse(usecols: range | None = None) -> pd.DataFrame:
        text.seek(0)
        return pd.read_csv(
            text,
            sep=separator,
            names=range(len(header.columns)),
            usecols=usecols,
            skiprows=header.first_row,
            dtype=TEXT,
            keep_default_na=False,  # NA is a ticker
            na_values=[""],
            skipinitialspace=True,
        )

    try:
        cells = parse()
        ragged = cells.iloc[:, -1].isna().any()  # pandas pads short rows without a word
    except pd.errors.ParserError:  # a row with more cells, such as a remark with commas
        cells, ragged = parse(range(len(header.columns))), True
    if ragged:
        text.seek(0)
        _check_lengths(csv.reader(text, delimiter=separator, skipinitialspace=True), header, notes)
    return _under(header, cells), separator


def _dialect(lines: list[str], config: DataConfig, notes: Notes) -> tuple[str, Header]:
    """The separator and the header."""
    require("".join(lines).strip(), "The file is empty.")
    heads = {
        mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True))
        for mark in _SEPARATORS
        if mark in "".join(lines)
    }
    require(heads, "Found no columns. Separate them with commas, semicolons or tabs.")
    separator = max(heads, key=lambda mark: dated_rows(heads[mark]))
    return separator, find_header(heads[separator], config, notes)


def _check_lengths(rows: Iterable[list[str]], header: Header, notes: Notes) -> None:
    """Some programs leave out a row's last empty cells. But a cell lost or gained moves values to other series."""
    named, width = np.flatnonzero(header.columns.get_level_values(-1) != "").max() + 1, len(header.columns)
    odd = {
        i + 1: len(row)
        for i, row in enumerate(rows)
        if i >= header.first_row and (len(row) < named or any(row[width:])) and header.is_data(row)
    }
    long = [line for line, length in odd.items() if length > width]
    require(
        not long,
        f"These lines have more cells than the header has names: {listed(long)}. Put quotes around numbers that hold "
        "commas.",
    )
    if odd:
        notes.append(f"These lines have too few cells, and the last ones were taken to be empty: {listed(odd)}.")


def _under(header: Header, cells: pd.DataFrame) -> pd.DataFrame:
    return cells.set_axis(header.columns, axis=1).reset_index(drop=True)
