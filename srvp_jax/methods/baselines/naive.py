"""Rules with next to nothing to fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from data_pipeline.targets import Rows
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines.base import Baseline, Predict, spread


@dataclass(frozen=True)
class Up(Baseline):
    """The paper's naive baseline. It needs a size for the scores of error, and says +1%."""

    targets = ("change",)

    def learn(self, history: Panel) -> Predict:
        return lambda panel, origins: Forecast(np.ones((len(origins), panel.task.horizon, len(panel.series))))


@dataclass(frozen=True)
class Average(Baseline):
    """A moving average for all steps, and no distribution."""

    span: int
    exponential: bool = False

    def learn(self, history: Panel) -> Predict:
        def predict(panel: Panel, origins: Origins) -> Forecast:
            values = pd.DataFrame(panel.values)
            window = values.ewm(span=self.span) if self.exponential else values.rolling(self.span, min_periods=1)
            return Forecast(window.mean().to_numpy()[origins, None].repeat(panel.task.horizon, axis=1))

        return predict


@dataclass(frozen=True)
class SeasonalNaive(Baseline):
    """The last known value at the same point of the season, with the rule's past errors as its distribution."""

    targets = ("level",)
    separable = True

    def learn(self, history: Panel) -> Predict:
        season = history.season
        back = np.arange(history.task.horizon) % season + 1 - season

        def filled(panel: Panel) -> Rows:
            return panel.table.groupby(np.arange(len(panel)) % season).ffill().ffill().to_numpy(float)

        past, values = origins_of(season, len(history), history.task), filled(history)[:, 0]
        require(len(past), f"{len(history)} rows are fewer than a season of {season} and the horizon.")
        errors = values[history.future_rows(past)] - values[past[:, None] + back]
        return lambda panel, origins: spread(filled(panel)[origins[:, None] + back], np.ones(1), errors)
