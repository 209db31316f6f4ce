"""The first stage: from a text, spreadsheet or Parquet file to its cells."""

import codecs
import csv
import gzip
import io
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import webencodings
from pyarrow import csv as arrow_csv
from python_calamine import CalamineError

from data_pipeline.errors import UserError, WrongSetting, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits, names
from data_pipeline.sources.numbers import TEXT
from data_pipeline.sources.timestamps import dates_across, is_date
from data_pipeline.wording import listed, tell

HEAD = 100  # the rows in which the separator and the header are looked for
_SPREADSHEETS, _PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
# A plain .zip in a folder is mostly the archive that the other files came from.
ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".csv.zip", *_SPREADSHEETS, *_PARQUET)
_BROKEN = ValueError, LookupError, EOFError, csv.Error, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, CalamineError
_AS_TEXT = {"header": None, "dtype": TEXT, "keep_default_na": False, "na_values": [""]}  # NA is a ticker


class Cells(NamedTuple):
    frame: pd.DataFrame
    lengths: np.ndarray | None = None
    """How many cells each row was written with. None for Parquet, whose columns have names already."""
    separator: str = ""


def stem_of(path: Path) -> str:
    inner = Path(path.stem) if path.suffix.lower() in (".gz", ".zip") else path
    return inner.stem if inner.suffix.lower() in ENDINGS or inner == path else inner.name


def read_cells(path: Path, config: DataConfig) -> Cells:
    suffix = path.suffix.lower()
    require(suffix != ".json", "Save this .json file as CSV, .xlsx or Parquet.")
    limits.check_bytes(path.stat().st_size)
    try:
        if suffix in _PARQUET:
            return _parquet(path)
        return _sheet(path) if suffix in _SPREADSHEETS else _text(path, config)
    except UnicodeError as error:
        advice = "Save it as UTF-8, or name its encoding: --data.encoding cp1252, say."
        raise WrongSetting(f"This is not {config.encoding} text. {advice}", "encoding") from error
    except _BROKEN as error:
        raise UserError(f"The file cannot be read: {str(error).strip()}") from error


def _parquet(path: Path) -> Cells:
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    limits.check_bytes(8 * metadata.num_rows * metadata.num_columns)
    return Cells(pd.read_parquet(path))


def _sheet(path: Path) -> Cells:
    """The first sheet that has dates, or else the first."""
    if zipfile.is_zipfile(path):
        limits.check_bytes(sum(member.file_size for member in zipfile.ZipFile(path).infolist()))
    with pd.ExcelFile(path, engine="calamine") as book:
        for name in [*book.sheet_names, book.sheet_names[0]]:
            frame = pd.read_excel(book, name, **_AS_TEXT)
            head = frame.head(HEAD).fillna("").to_numpy().tolist()
            if _dated_rows(head) or any(map(dates_across, head)):
                break
        if len(book.sheet_names) > 1:
            tell(f"Read the sheet {name!r}, of {listed(book.sheet_names)}.")
    return Cells(frame, np.full(len(frame), frame.shape[1]))


def _text(path: Path, config: DataConfig) -> Cells:
    encoding = webencodings.Encoding(config.encoding, codecs.lookup(config.encoding))
    content = webencodings.decode(_unpacked(path), encoding, "strict")[0].encode()

    def rows(separator: str) -> Iterator[list[str]]:
        return csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8"), delimiter=separator, skipinitialspace=True)

    # On a tie the earlier wins, as commas also occur inside cells.
    heads = {mark: list(itertools.islice(rows(mark), HEAD)) for mark in "\t;|," if mark.encode() in content[: 2**20]}
    separator = max(
        heads, key=lambda mark: (_dated_rows(heads[mark]), sum(len(row) > 1 for row in heads[mark])), default=","
    )
    for row in heads.get(separator, [])[:1]:  # Far too many series are refused before their cells are read.
        fields = len(names.FIELD.findall(str(heads[separator][:3]))) + len(dates_across(row))
        if len(row) > 2 * limits.MAX_SERIES and not config.tickers and 20 * fields < len(row):
            limits.check_table(series=len(row) - 1)
    lengths = np.fromiter(map(len, rows(separator)), int)
    limits.check_bytes(len(lengths) * (width := int(lengths.max(initial=1))))
    if len(lengths) and lengths.min() == width and f"{separator} ".encode() not in content:
        return Cells(_regular(content, separator, width), lengths, separator)
    options = {"sep": separator, "names": range(width), "skipinitialspace": True, "skip_blank_lines": False}
    return Cells(pd.read_csv(io.BytesIO(content), **options, **_AS_TEXT), lengths, separator)


def _regular(content: bytes, separator: str, width: int) -> pd.DataFrame:
    """Arrow is several times as fast as pandas, but takes no short rows and skips no spaces."""
    keys = [str(column) for column in range(width)]
    table = arrow_csv.read_csv(
        io.BytesIO(content),
        arrow_csv.ReadOptions(column_names=keys, block_size=2**24),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(keys, "string"), null_values=[""], strings_can_be_null=True
        ),
    )
    return table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow")).set_axis(range(width), axis=1)


def _unpacked(path: Path) -> bytes:
    suffix = path.suffix.lower()
    with gzip.open(path) if suffix == ".gz" else _zipped(path) if suffix == ".zip" else path.open("rb") as file:
        content = file.read(limits.MAX_BYTES + 1)
    limits.check_bytes(len(content))
    return content


def _zipped(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        require(len(archive.namelist()) == 1, "This .zip does not hold just one file. Unpack it into a folder.")
        return archive.open(archive.namelist()[0])


def _dated_rows(rows: list[list[str]]) -> int:
    """How many rows have several cells, and a date or the name of dates among the first of them or the last."""
    edges = (row[:12] + row[-1:] for row in rows if len(row) > 1)
    return sum(any(is_date(cell) or names.key_of(cell) in names.DATES for cell in edge) for edge in edges)
