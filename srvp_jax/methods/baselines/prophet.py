"""Prophet with its own defaults. It has no state to update, so it is fitted again at every origin."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data_pipeline.panel import Panel
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines.base import Baseline, Predict


@dataclass(frozen=True)
class Prophet(Baseline):
    rows: int = 500
    """The values up to an origin that it is fitted on."""
    samples: int = 1000
    separable = True
    seconds = 12.0
    package = "prophet"

    def learn(self, history: Panel) -> Predict:
        for name in "prophet", "prophet.plot", "prophet.models", "cmdstanpy":
            logging.getLogger(name).disabled = True
        return lambda panel, origins: Forecast.concatenate([self._refit(panel, origin) for origin in origins])

    def _refit(self, panel: Panel, origin: int) -> Forecast:
        import prophet

        past = np.flatnonzero(np.isfinite(panel.outcomes[: origin + 1, 0]))[-self.rows :]
        future = pd.DataFrame({"ds": panel.dates[origin + 1 : origin + 1 + panel.task.horizon]})
        # `predict` would draw samples too, only to keep two of their quantiles.
        model = prophet.Prophet(uncertainty_samples=0)
        model.fit(pd.DataFrame({"ds": panel.dates[past], "y": panel.outcomes[past, 0]}))
        point = model.predict(future)[["yhat"]].to_numpy()[None]
        model.uncertainty_samples = self.samples
        # Prophet draws from NumPy's global generator: key it by the origin's date, and then put it back.
        state = np.random.get_state()
        np.random.seed(int(panel.dates[origin].timestamp()) % 2**32)
        try:
            return replace(Forecast.from_samples([model.predictive_samples(future)["yhat"].T[..., None]]), point=point)
        finally:
            np.random.set_state(state)
