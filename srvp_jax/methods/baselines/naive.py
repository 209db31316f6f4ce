"""Rules with next to nothing to fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from srvp_jax.forecasting.forecast import Forecast, Values
from srvp_jax.methods.baselines.base import Baseline, Predict, spread


def flat(panel: Panel, origins: Origins, level: pd.DataFrame) -> Forecast:
    """The row of `level` at each origin for all steps, and no distribution."""
    return Forecast(level.to_numpy()[origins, None].repeat(panel.task.horizon, axis=1))


@dataclass(frozen=True)
class Up(Baseline):
    """The paper's naive baseline. It needs a size for the scores of error, and says +1%."""

    targets = ("change",)

    def learn(self, history: Panel) -> Predict:
        return lambda panel, origins: flat(panel, origins, pd.DataFrame(np.ones_like(panel.values)))


@dataclass(frozen=True)
class Sma(Baseline):
    window: int = 5

    def learn(self, history: Panel) -> Predict:
        return lambda panel, origins: flat(panel, origins, pd.DataFrame(panel.values).rolling(self.window, 1).mean())


@dataclass(frozen=True)
class Ewma(Baseline):
    """With a span of 1, it is the last value."""

    span: int = 5

    def learn(self, history: Panel) -> Predict:
        return lambda panel, origins: flat(panel, origins, pd.DataFrame(panel.values).ewm(span=self.span).mean())


@dataclass(frozen=True)
class SeasonalNaive(Baseline):
    """The last known value at the same point of the season, with the rule's past errors as its distribution."""

    targets = ("level",)
    separable = True

    def learn(self, history: Panel) -> Predict:
        season = history.season
        back = np.arange(history.task.horizon) % season + 1 - season

        def filled(panel: Panel) -> np.ndarray:
            return panel.table.groupby(np.arange(len(panel)) % season).ffill().ffill().to_numpy(float)

        def repeat(panel: Panel, origins: Origins) -> Values:
            return filled(panel)[origins[:, None] + back]

        past = origins_of(season, len(history), history.task)
        require(len(past), f"{len(history)} rows are fewer than a season of {season} and the horizon.")
        errors = (filled(history)[history.future_rows(past)] - repeat(history, past))[..., 0]
        return lambda panel, origins: spread(repeat(panel, origins), np.ones(1), errors)
