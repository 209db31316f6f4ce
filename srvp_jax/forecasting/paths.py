"""Joint paths from any forecast with a distribution."""

import numpy as np

from data_pipeline.errors import require
from data_pipeline.panel import Panel
from srvp_jax.forecasting.forecast import Forecast, Samples

TEMPLATE_ROWS = 500


def joint_paths(forecast: Forecast, panel: Panel, count: int) -> Samples:
    """Of a forecast from the panel's last row, paired up across steps and series as its recent stretches were.

    This is the Schaake shuffle. It changes no quantile. A model's own pairing is poor, and its patches have none.
    """
    last = len(panel) - 1 - panel.task.horizon
    require(last > 0, f"Too few rows: joint paths need more than {panel.task.horizon + 1}.")
    starts = np.linspace(max(last - TEMPLATE_ROWS, 0), last, count).round().astype(int)
    template = panel.join(len(panel) - 1, panel.returns[panel.future_rows(starts)])
    ascending = np.moveaxis(forecast.at((np.arange(count) + 0.5) / count)[0], -1, 0)
    return np.take_along_axis(ascending, template.argsort(axis=0).argsort(axis=0), axis=0)
