"""Prophet with its own defaults. It has no state to update, so it is fitted again at every origin."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines.base import EachSeries, Predict

MISSING = "The baseline prophet needs its package: pip install prophet."


@dataclass(frozen=True)
class Prophet(EachSeries):
    rows: int = 500
    """The rows up to an origin that it is fitted on."""
    samples: int = 1000

    def seconds(self, series: int, origins: int) -> float:
        return 0.05 * series * origins

    def fit_one(self, history: Panel) -> Predict:
        def predict(panel: Panel, origins: Origins) -> Forecast:
            points, samples = zip(*(self._refit(panel, origin) for origin in origins), strict=True)
            sampled = Forecast.from_samples(paths[..., None] for paths in samples)
            return Forecast(np.stack(points)[..., None], sampled.p_up, sampled.quantiles)

        return predict

    def _refit(
        self, panel: Panel, origin: int
    ) -> tuple[Float[np.ndarray, " steps"], Float[np.ndarray, "samples steps"]]:
        for name in "prophet", "prophet.plot", "prophet.models", "cmdstanpy":
            logging.getLogger(name).disabled = True
        try:
            import prophet
        except ImportError as error:
            raise ImportError(MISSING) from error

        past = slice(max(panel.task.first_value, origin + 1 - self.rows), origin + 1)
        future = pd.DataFrame({"ds": panel.dates[origin + 1 : origin + 1 + panel.task.horizon]})
        # `predict` would draw samples too, only to keep two of their quantiles.
        model = prophet.Prophet(uncertainty_samples=0)
        model.fit(pd.DataFrame({"ds": panel.dates[past], "y": panel.values[past, 0]}))
        point = model.predict(future)["yhat"].to_numpy()
        model.uncertainty_samples = self.samples
        # Prophet draws from NumPy's global generator: key it by the origin's date, and then put it back.
        state = np.random.get_state()
        np.random.seed(int(panel.dates[origin].timestamp()) % 2**32)
        try:
            return point, model.predictive_samples(future)["yhat"].T
        finally:
            np.random.set_state(state)
