"""New data for a run, read the way that the run read its own."""

import dataclasses
from typing import TYPE_CHECKING

import pandas as pd

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.sources import as_table, load_table

if TYPE_CHECKING:
    from srvp_jax.training.run import Run


def read_for(run: "Run", data: pd.DataFrame | DataConfig) -> Panel:
    """The run's series are picked before rows are aligned, so that other columns have no say in the calendar."""
    series = run.panel.series
    reading = dataclasses.replace(run.config.data, tickers=series, end=None, test_start=None, test_rows=None)
    try:
        if isinstance(data, DataConfig):
            given = {name: value for name, value in vars(data).items() if value != getattr(DataConfig(), name)}
            given.update(source=data.source, tickers=series)
            table = load_table(dataclasses.replace(reading, **given))
        else:
            is_wide = set(series) <= set(data.columns)  # Even if the run's own file had several fields for each.
            table = as_table(data, dataclasses.replace(reading, column=None, wide=True) if is_wide else reading)
    except UserError as error:
        raise UserError(str(error).replace("--data.tickers names", "The run needs the series")) from error
    return Panel(table, run.config.task).select(series)
