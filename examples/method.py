"""Add a method. It is fitted, scored and tested as the baselines are.

python examples/method.py
"""

from typing import Self

import numpy as np

import srvp_jax as srvp
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast


class LastValue:
    """The value at the origin, plus the quantiles of how far each series has moved in as many steps before."""

    def fit(self, history: Panel) -> Self:
        origins = np.arange(len(history) - history.task.horizon)
        moves = history.outcomes[history.future_rows(origins)] - history.values[origins, None]
        self.quantiles = np.moveaxis(np.nanquantile(moves, QUANTILE_LEVELS, axis=0), 0, -1)  # [steps, series, levels]
        return self

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        """An origin may use the rows up to its own, and no later one."""
        return Forecast.from_quantiles(panel.values[origins, None, :, None] + self.quantiles)


if __name__ == "__main__":
    evaluation = srvp.evaluate(data="sample", baselines="random_walk", methods={"last_value": LastValue()})
    print(evaluation.ranking()[["ql", "mase", "coverage"]], evaluation.headline, sep="\n")
