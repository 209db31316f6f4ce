"""Rules with next to nothing to fit."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipeline.dates import season_of
from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from srvp_jax.forecasting.forecast import Forecast, Forecaster
from srvp_jax.methods.baselines.base import Baseline, EachSeries, Fitted, Predict, Values, spread


class Flat(Baseline):
    """One number for all steps, and no distribution."""

    @abstractmethod
    def level(self, values: pd.DataFrame) -> pd.DataFrame:
        """The forecast made at each row."""

    def fit(self, history: Panel) -> Forecaster:
        def predict(panel: Panel, origins: Origins) -> Forecast:
            level = self.level(pd.DataFrame(panel.values)).to_numpy()
            return Forecast(level[origins, None].repeat(panel.task.horizon, axis=1))

        return Fitted(predict)


@dataclass(frozen=True)
class Up(Flat):
    """The paper's naive baseline. It needs a size for the scores of error, and says +1%."""

    targets = ("change",)

    def level(self, values: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(1.0, values.index, values.columns)


@dataclass(frozen=True)
class Persistence(Flat):
    def level(self, values: pd.DataFrame) -> pd.DataFrame:
        return values


@dataclass(frozen=True)
class Sma(Flat):
    window: int = 5

    def level(self, values: pd.DataFrame) -> pd.DataFrame:
        return values.rolling(self.window, min_periods=1).mean()


@dataclass(frozen=True)
class Ewma(Flat):
    span: int = 5

    def level(self, values: pd.DataFrame) -> pd.DataFrame:
        return values.ewm(span=self.span).mean()


@dataclass(frozen=True)
class SeasonalNaive(EachSeries):
    """The last known value at the same point of the season, with the rule's past errors as its distribution."""

    targets = ("level",)

    def fit_one(self, history: Panel) -> Predict:
        season = season_of(history.dates, history.task)
        back = np.arange(history.task.horizon) % season + 1 - season

        def filled(panel: Panel) -> np.ndarray:
            return panel.table.groupby(np.arange(len(panel)) % season).ffill().ffill().to_numpy(float)

        def repeat(panel: Panel, origins: Origins) -> Values:
            return filled(panel)[origins[:, None] + back]

        past = origins_of(season, len(history), history.task)
        require(len(past), f"{len(history)} rows are fewer than a season of {season} and the horizon.")
        errors = (filled(history)[history.future_rows(past)] - repeat(history, past))[..., 0]
        return lambda panel, origins: spread(repeat(panel, origins), np.ones(1), errors)
