"""From a file, a folder, a DataFrame, Yahoo or the sample to a table of series on one calendar."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import limits
from data_pipeline.sources.alignment import align
from data_pipeline.sources.files import data_files, read_file, stem_of
from data_pipeline.sources.sample import read_sample
from data_pipeline.sources.series import Notes, Sheet, keep_tickers, merge_repeats, series_of
from data_pipeline.sources.yahoo import download
from data_pipeline.wording import listed

__all__ = ["as_table", "load_panel", "load_table"]

log = logging.getLogger(__name__)


def load_panel(config: DataConfig, task: TaskConfig) -> Panel:
    return Panel(load_table(config), task)


def load_table(config: DataConfig) -> pd.DataFrame:
    """The source as `Panel` wants it: ascending dates, a full first row, and NaN where nothing was observed."""
    if config.source == "yahoo":
        return align(download(config), config)
    if config.source == "sample":
        return align(keep_tickers(read_sample(), config), config)
    path = Path(config.source).expanduser()
    require(path.exists(), f"{path} does not exist. A source is a file, a folder, `yahoo` or `sample`.")
    with _telling() as notes:
        table = _read_folder(path, config, notes) if path.is_dir() else _read_file(path, config, notes)
    return align(keep_tickers(table, config), config)


def as_table(frame: pd.DataFrame, config: DataConfig = DataConfig()) -> pd.DataFrame:  # noqa: B008 (frozen)
    """As `load_table`, for a wide or long DataFrame, such as yfinance's or Nixtla's `unique_id, ds, y`."""
    with _telling() as notes:
        table = series_of(Sheet(pd.DataFrame(frame), "series"), config, notes)
    return align(keep_tickers(table, config), config)


@contextmanager
def _telling() -> Iterator[Notes]:
    """Collects what was chosen or dropped, and says each thing once, however many files it holds for."""
    notes: Notes = []
    yield notes
    for note in dict.fromkeys(notes):
        log.info(note)


def _read_file(path: Path, config: DataConfig, notes: Notes) -> pd.DataFrame:
    try:
        return series_of(read_file(path, config, notes), config, notes)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _read_folder(folder: Path, config: DataConfig, notes: Notes) -> pd.DataFrame:
    paths, others = data_files(folder)
    require(paths, f"{folder} holds no CSV, Parquet or Excel file.")
    if others:
        notes.append(f"Left out what is not a data file: {listed(path.name for path in others)}.")
    wanted = {ticker.casefold() for ticker in config.tickers}
    if wanted and wanted <= {stem_of(path).casefold() for path in paths}:
        paths = [path for path in paths if stem_of(path).casefold() in wanted]
    limits.check_series(len(paths))
    limits.check_bytes(sum(path.stat().st_size for path in paths))
    tables, dates = [], pd.DatetimeIndex([])
    for path in paths:
        table = _read_file(path, config, notes)
        tables.append(table.set_axis([stem_of(path)], axis=1) if table.shape[1] == 1 else table)
        dates = dates.union(table.index)
    limits.check_table(len(dates), sum(table.shape[1] for table in tables))
    return merge_repeats(pd.concat([table.reindex(dates) for table in tables], axis=1))
