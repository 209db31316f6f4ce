"""From a file, a folder, a DataFrame, Yahoo or the sample to a table of series on one calendar.

A file passes each stage once: `cells`, `header`, `columns`, `series` and `calendar`. A DataFrame joins at `columns`.
"""

import logging
from collections import Counter
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import pandas as pd

from data_pipeline.covariates import SHARED
from data_pipeline.errors import NoData, UserError, WrongSetting, require
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import limits
from data_pipeline.sources.calendar import Tables, on_one_calendar
from data_pipeline.sources.cells import ENDINGS, read_cells, stem_of
from data_pipeline.sources.columns import typed_columns
from data_pipeline.sources.header import under_header
from data_pipeline.sources.names import look_up
from data_pipeline.sources.series import SeriesTables, series_of
from data_pipeline.sources.yahoo import PAPER_END, PAPER_START, download, spelled
from data_pipeline.wording import listed, tell

ALL = ("all",)  # In capitals, it is Allstate's ticker.
SAMPLE = ["AAPL", "AMD", "MSFT", "CVX", "XOM", "RRC", "JNJ", "MRK", "PFE"]

log = logging.getLogger(__name__)


def load_table(config: DataConfig, task: TaskConfig | None = None) -> pd.DataFrame:
    """The source's series as `Panel` wants them. Without a `task`, their values show whether they are prices."""
    return read(config, None, task).series


def as_table(frame: pd.DataFrame, config: DataConfig = DataConfig(), task: TaskConfig | None = None) -> pd.DataFrame:
    """As `load_table`, for a wide or long DataFrame, such as yfinance's or Nixtla's `unique_id, ds, y`."""
    return read(config, frame, task).series


def read(config: DataConfig, frame: pd.DataFrame | None, task: TaskConfig | None) -> Tables:
    if config.tickers == ALL:
        config = replace(config, tickers=())
    elif frame is None and config.source == "yahoo":
        config = replace(config, tickers=spelled(config.tickers))
    return on_one_calendar(find_series(config, frame), config, task)


def find_series(config: DataConfig, frame: pd.DataFrame | None = None) -> SeriesTables:
    """All stages but the calendar, on `frame` or else the config's source."""
    tell.cache_clear()
    if frame is None and config.source in ("yahoo", "sample"):
        frame, config = download(config) if config.source == "yahoo" else _sample(), DataConfig(wide=True)
    if frame is not None:
        return series_of(typed_columns(pd.DataFrame(frame), config), "series", config)
    path = Path(config.source).expanduser()
    require(path.exists(), f"{path} does not exist. A source is a file, a folder, `yahoo` or `sample`.")
    return _in_folder(path, config) if path.is_dir() else _in_file(path, config)


def _sample() -> pd.DataFrame:
    # This is the file behind skfolio's load_sp500_dataset. Importing skfolio would load its solvers too.
    path = distribution("skfolio").locate_file("skfolio/datasets/data/sp500_dataset.csv.gz")
    return pd.read_csv(str(path), index_col=0, parse_dates=True).loc[str(PAPER_START) : str(PAPER_END), SAMPLE]


def _in_file(path: Path, config: DataConfig) -> SeriesTables:
    try:
        cells = read_cells(path, config)
        return series_of(typed_columns(under_header(cells), config), stem_of(path), config, cells.separator == ";")
    except UserError as error:
        error.args = (f"{path}: {error}",)  # in place, so that its kind is kept
        raise


def _in_folder(folder: Path, config: DataConfig) -> SeriesTables:
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    paths = [path for path in entries if path.name.lower().endswith(ENDINGS) and path.is_file()]
    if others := sorted(set(entries) - set(paths)):
        tell(f"Left out what is not a data file: {listed(path.name for path in others)}.")
    stems = look_up(config.tickers + config.covariates, map(stem_of, paths))
    if config.tickers and stems.keys() == {*config.tickers, *config.covariates}:
        paths = [path for path in paths if stem_of(path) in stems.values()]
    limits.check_table(series=len(paths))
    limits.check_bytes(sum(path.stat().st_size for path in paths))

    def read_one(path: Path, config: DataConfig) -> SeriesTables:
        config = replace(config, tickers=()) if stem_of(path) in stems.values() else config
        found = _in_file(path, config)
        return found if config.tickers or len(found.names) != 1 else found.named(stem_of(path))

    files, undecided = {}, []
    for path in paths:
        try:
            files[path] = read_one(path, config)
        except NoData as error:
            log.warning(f"Left out {error}")
        except WrongSetting:
            undecided.append(path)
    orders: set[Any] = {found.date_order for found in files.values()} - {"auto"}
    for path in undecided:  # Unless the others' order settles it, this raises its error again.
        files[path] = read_one(path, replace(config, date_order=min(orders)) if len(orders) == 1 else config)
        tell(f"Read the dates of {path.name} in the order of the other files, {min(orders)}.")
    require(files, f"{folder} holds no CSV, Parquet or Excel file with rows of data.")
    found = [files[path] for path in sorted(files)]
    names = list(dict.fromkeys(name for file in found for name in file.names))
    # A covariate in one file, such as the weather, is for all series. In each series' own file, it is that one's.
    holders = Counter(table.columns[0][0] for file in found for table in file.covariates)
    covariates = tuple(
        table.rename(columns={SHARED: file.names[0]}) if len(file.names) == 1 < holders[table.columns[0][0]] else table
        for file in found
        for table in file.covariates
    )
    tables = [table for file in found for table in file.tables]
    return SeriesTables(tables, names, len(names) == 1 and any(file.unnamed for file in found), covariates=covariates)
