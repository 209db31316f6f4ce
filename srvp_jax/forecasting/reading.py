"""New data for a run, read the way that the run read its own."""

import dataclasses
from typing import TYPE_CHECKING

import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.sources import as_table, load_table

if TYPE_CHECKING:
    from srvp_jax.training.run import Run

SHAPE = "column", "wide"
HABITS = *SHAPE, "date_order", "decimal", "encoding", "late"
"""The settings that say how a source is read."""


def read_for(run: "Run", data: pd.DataFrame | DataConfig) -> Panel:
    """The run's series are picked before rows are aligned, so that other columns have no say in the calendar."""
    series, own = run.panel.series, run.config.data
    asked = data if isinstance(data, DataConfig) else DataConfig(source="")
    require(not asked.tickers, "A run forecasts all of its own series, so leave out --data.tickers.")
    start = asked.start or (run.panel.dates[0].date() if asked.source == "yahoo" else own.start)
    plain = dataclasses.replace(asked, tickers=series, start=start)
    unset = [name for name in HABITS if getattr(asked, name) == getattr(DataConfig, name)]
    kept = {name: getattr(own, name) for name in unset if name not in SHAPE or set(SHAPE) <= set(unset)}

    def read(config: DataConfig) -> pd.DataFrame:
        return load_table(config) if isinstance(data, DataConfig) else as_table(data, config)

    try:
        try:
            table = read(dataclasses.replace(plain, **kept))
        except UserError:  # Such as the clean output of `srvp data`, for a run that read a vendor's file.
            table = read(plain)
    except UserError as error:
        raise UserError(str(error).replace("--data.tickers names", "The run needs the series")) from error
    return Panel(table, run.config.task).select(series)
