"""What baselines share: fitting series by series, and turning a centre and a width into a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from data_pipeline.errors import UserError
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import LEVELS, Forecast, Values

LIBRARIES = "arch", "prophet", "scikit-learn", "statsmodels"

Predict = Callable[[Panel, Origins], Forecast]


@dataclass(frozen=True)
class Fitted:
    """A function as a Forecaster."""

    predict: Predict

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        return self.predict(panel, origins)


class Baseline(ABC):
    """A Method whose `repr` holds all its settings, so that its forecasts can be cached."""

    targets: ClassVar[tuple[str, ...]] = ("change", "level")
    separable: ClassVar[bool] = False
    """Whether it is a model of one series, which is fitted to each. Workers can then share the series out."""
    seconds: ClassVar[float] = 0.0
    """Roughly what one model costs for a year of origins. It decides only how the work is shared out."""

    @abstractmethod
    def learn(self, history: Panel) -> Predict: ...

    def cost(self, panel: Panel) -> float:
        return self.seconds * (len(panel.series) if self.separable else 1)

    def fit(self, history: Panel) -> Fitted:
        if not self.separable:
            return Fitted(self.learn(history))
        model = cache(lambda name: self.learn(history.select([name])))

        def predict(panel: Panel, origins: Origins) -> Forecast:
            return model(*panel.series)(panel, origins)

        return Fitted(
            lambda panel, at: Forecast.concatenate([attempt(predict, panel.select([s]), at) for s in panel.series], 2)
        )


def attempt(predict: Predict, panel: Panel, origins: Origins) -> Forecast:
    """An error becomes a failure on the series of `panel`, so that other series and methods are still forecast."""
    try:
        return predict(panel, origins)
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        shape = len(origins), panel.task.horizon, len(panel.series)
        return Forecast(np.full(shape, np.nan), failures=dict.fromkeys(panel.series, cause))


def spread(centre: Values, width: np.ndarray, errors: Float[np.ndarray, "cases steps"] | None = None) -> Forecast:
    """`centre` plus `width` times an error that is like one of `errors`, or else standard normal."""
    width = np.broadcast_to(np.maximum(width, 1e-12), centre.shape)
    if errors is None:
        shape, p_up = ndtri(LEVELS), ndtr(centre / width)
    else:
        ordered, zero = np.sort(errors.T), -centre / width
        shape = np.quantile(ordered, LEVELS, axis=1).T[:, None]
        below = [np.searchsorted(row, zero[:, step], side="right") for step, row in enumerate(ordered)]
        p_up = 1 - np.stack(below, axis=1) / len(errors)
    return replace(Forecast.from_quantiles(centre[..., None] + width[..., None] * shape, p_up), point=centre)
