"""Today's forecast from a run, in its task's units."""

import pandas as pd

from data_pipeline.errors import UserError as UserError
from srvp_jax.api.model import Model
from srvp_jax.methods.video.run import Run

load_run = Run


def forecast(run: Run, data: pd.DataFrame | None = None, levels: bool = False) -> pd.DataFrame:
    """The rows after the last of `data`, or of the run's own. With `levels`, prices instead of their changes."""
    return Model.of(run).predict(data, levels=levels)


def sample_paths(run: Run, data: pd.DataFrame | None = None, levels: bool = False) -> pd.DataFrame:
    """The joint paths behind `forecast`, with a row for each sample and date, and a column for each series."""
    return Model.of(run).sample_paths(data, levels=levels)
