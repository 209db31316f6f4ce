"""Today's forecast from a run."""

import pandas as pd

from data_pipeline.errors import UserError as UserError
from data_pipeline.loading import Data, load_like
from srvp_jax.forecasting.outlook import Outlook
from srvp_jax.methods.video.run import Run

load_run = Run


def outlook_of(run: Run, data: Data | None = None) -> Outlook:
    panel = run.panel if data is None else load_like(run.panel, run.config.data, data)
    return Outlook.of(run.name, run, run.history, panel, run.draws)


def forecast(run: Run, data: pd.DataFrame | None = None, levels: bool = False) -> pd.DataFrame:
    """The rows after the last of `data`, or of the run's own. With `levels`, prices instead of their changes."""
    return outlook_of(run, data).view(levels).table()


def sample_paths(run: Run, data: pd.DataFrame | None = None, levels: bool = False) -> pd.DataFrame:
    """The joint paths behind `forecast`, with a row for each sample and date, and a column for each series."""
    return outlook_of(run, data).view(levels).paths()
