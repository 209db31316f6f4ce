"""What baselines share: fitting series by series, and turning a centre and a width into a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from data_pipeline.errors import UserError
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import DECILES, Forecast, Forecaster

T = TypeVar("T")
Predict = Callable[[Panel, Origins], Forecast]
Values = Float[np.ndarray, "origins steps series"]


@dataclass(frozen=True)
class Fitted:
    """A function as a Forecaster."""

    predict: Predict

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        return self.predict(panel, origins)


class Baseline(ABC):
    """A Method whose `repr` holds all its settings, so that its forecasts can be cached."""

    targets: ClassVar[tuple[str, ...]] = ("change", "level")
    """The kinds of task that it suits."""
    separable: ClassVar[bool] = False
    """Whether no series' forecast depends on another series, so that workers can share them out."""

    def seconds(self, series: int, origins: int) -> float:
        """A rough cost on one core. It decides only how the work is shared out."""
        return 0.0

    @abstractmethod
    def fit(self, history: Panel) -> Forecaster: ...


class EachSeries(Baseline):
    """A model of one series, fitted to each. Where it fails on one, the others are still forecast."""

    separable = True

    @abstractmethod
    def fit_one(self, history: Panel) -> Predict: ...

    def fit(self, history: Panel) -> Forecaster:
        models, unfitted = attempt(lambda name: self.fit_one(history.select([name])), history.series)

        def predict(panel: Panel, origins: Origins) -> Forecast:
            made, failures = attempt(lambda name: models[name](panel.select([name]), origins), list(models))
            failures |= unfitted
            parts = [made.get(name) or failed(panel.select([name]), origins, failures[name]) for name in panel.series]
            return concatenate(parts, axis=2)

        return Fitted(predict)


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def attempt(work: Callable[[str], T], series: Sequence[str]) -> tuple[dict[str, T], dict[str, str]]:
    """The results of `work` by series, and the cause for each series on which it failed."""
    results, failures = {}, {}
    for name in series:
        try:
            results[name] = work(name)
        except (ImportError, MemoryError, OSError):
            raise  # The machine is at fault, not this series.
        except Exception as error:
            failures[name] = cause_of(error)
    return results, failures


def failed(panel: Panel, origins: Origins, cause: str) -> Forecast:
    shape = len(origins), panel.task.horizon, len(panel.series)
    return Forecast(np.full(shape, np.nan), failures=dict.fromkeys(panel.series, cause))


def concatenate(parts: Sequence[Forecast], axis: int) -> Forecast:
    """Forecasts of successive origins (axis 0) or series (axis 2) as one."""
    if len(parts) == 1:
        return parts[0]

    def joined(field: str, *deciles: int) -> np.ndarray | None:
        arrays = [getattr(part, field) for part in parts]
        if all(array is None for array in arrays):
            return None
        blanks = (np.broadcast_to(np.nan, (*part.point.shape, *deciles)) for part in parts)
        return np.concatenate([b if a is None else a for a, b in zip(arrays, blanks, strict=True)], axis)

    failures: Mapping[str, str] = {name: cause for part in parts for name, cause in part.failures.items()}
    point = np.concatenate([part.point for part in parts], axis)
    return Forecast(point, joined("p_up"), joined("quantiles", len(DECILES)), failures)


def spread(centre: Values, width: np.ndarray, errors: Float[np.ndarray, "cases steps"] | None = None) -> Forecast:
    """`centre` plus `width` times an error that is like one of `errors`, or else standard normal."""
    width = np.broadcast_to(np.maximum(width, 1e-12), centre.shape)
    if errors is None:
        shape, p_up = ndtri(DECILES), ndtr(centre / width)
    else:
        ordered, zero = np.sort(errors.T), -centre / width
        shape = np.quantile(ordered, DECILES, axis=1).T[:, None]
        below = [np.searchsorted(row, zero[:, step], side="right") for step, row in enumerate(ordered)]
        p_up = 1 - np.stack(below, axis=1) / len(errors)
    return Forecast(centre, p_up, centre[..., None] + width[..., None] * shape)
