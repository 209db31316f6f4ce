"""From a file, a folder, a DataFrame, Yahoo or the sample to a table of series on one calendar."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources.alignment import align
from data_pipeline.sources.files import series_in
from data_pipeline.sources.folders import joined, read_folder
from data_pipeline.sources.sample import read_sample
from data_pipeline.sources.series import Found, Sheet, series_of
from data_pipeline.sources.yahoo import download
from data_pipeline.wording import Notes

__all__ = ["as_table", "load_table"]

log = logging.getLogger(__name__)


def load_table(config: DataConfig, task: TaskConfig | None = None) -> pd.DataFrame:
    """The source as `Panel` wants it: ascending dates, a full first row, and NaN where nothing was observed.

    `task` only says whether these are prices, whose possible splits are named.
    """
    if config.source == "yahoo":
        return align(download(config), config, task)
    if config.source == "sample":
        sample = read_sample()
        return align(Found(sample, list(sample)).keep(config.tickers), config, task)
    path = Path(config.source).expanduser()
    require(path.exists(), f"{path} does not exist. A source is a file, a folder, `yahoo` or `sample`.")
    with _telling() as notes:
        files = read_folder(path, config, notes) if path.is_dir() else [series_in(path, config, notes)]
        table = joined(files, notes).keep(config.tickers)
    return align(table, config, task)


def as_table(
    frame: pd.DataFrame,
    config: DataConfig = DataConfig(),  # noqa: B008 (frozen)
    task: TaskConfig | None = None,
) -> pd.DataFrame:
    """As `load_table`, for a wide or long DataFrame, such as yfinance's or Nixtla's `unique_id, ds, y`."""
    with _telling() as notes:
        table = joined([series_of(Sheet(pd.DataFrame(frame), "series"), config, notes)], notes).keep(config.tickers)
    return align(table, config, task)


@contextmanager
def _telling() -> Iterator[Notes]:
    """Collects what was chosen or dropped, and says each thing once, however many files it holds for."""
    notes: Notes = []
    yield notes
    for note in dict.fromkeys(notes):
        log.info(note)
