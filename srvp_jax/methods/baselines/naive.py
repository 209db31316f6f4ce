"""Rules with next to nothing to fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines.base import Baseline, Predict
from srvp_jax.methods.baselines.cleaning import last_season, seasons_back
from srvp_jax.methods.baselines.distributions import spread


@dataclass(frozen=True)
class Average(Baseline):
    """A moving average for all steps, and no distribution."""

    span: int = 1
    exponential: bool = False

    def fewest(self, history: Panel) -> int:
        return 0

    def learn(self, history: Panel) -> Predict:
        def predict(panel: Panel, origins: Origins) -> Forecast:
            values = pd.DataFrame(panel.values)
            window = values.ewm(span=self.span) if self.exponential else values.rolling(self.span, min_periods=1)
            return Forecast(window.mean().to_numpy()[origins, None].repeat(panel.task.horizon, axis=1))

        return predict


@dataclass(frozen=True)
class Up(Average):
    """The paper's naive baseline. It needs a size for the scores of error, and says +1%."""

    targets = ("change",)

    def learn(self, history: Panel) -> Predict:
        return lambda panel, origins: Forecast(np.ones((len(origins), panel.task.horizon, len(panel.series))))


@dataclass(frozen=True)
class SeasonalNaive(Baseline):
    """The last known value at the same point of the season, with the rule's past errors as its distribution."""

    targets = ("level",)
    separable = True

    def fewest(self, history: Panel) -> int:
        return history.season + 2

    def learn(self, history: Panel) -> Predict:
        season, values = history.season, last_season(history, history.season).iloc[:, 0]
        ahead = np.arange(1, history.task.horizon + 1)
        lags = seasons_back(ahead, season)
        # A lag that is longer than the history has no errors of its own, and takes the longest that has.
        longest = (len(history) - 2) // season * season
        errors = history.outcomes - np.column_stack([values.shift(lag) for lag in np.minimum(lags, longest)])
        return lambda panel, origins: spread(
            last_season(panel, season).to_numpy()[origins[:, None] + ahead - lags], np.ones(1), errors
        )
