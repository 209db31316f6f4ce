"""Every score of a forecast, each defined once. The code cannot tell one method from another."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import Forecast, Values, quantile_loss

LAMBDAS = (10.0, 0.5)
PRICES, LEVELS, BOTH = ("change",), ("level",), ("change", "level")


def nanmean(values: np.ndarray, axis: int) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # The mean of nothing is NaN, as wanted.
        return np.nanmean(values, axis)


def _unit(sizes: np.ndarray) -> np.ndarray:
    """A score in units of zero is not defined."""
    return np.where(sizes > 1e-12, sizes, np.nan)


@dataclass(frozen=True, eq=False)
class Truth:
    """What came after each origin, and the units of the scores, which come from the rows up to the first origin."""

    panel: Panel
    origins: Origins

    @cached_property
    def actual(self) -> Values:
        outcomes = self.panel.outcomes[self.panel.future_rows(self.origins)]
        return np.where(self.panel.started[self.origins, None], outcomes, np.nan)

    @cached_property
    def deviation(self) -> Float[np.ndarray, " series"]:
        return _unit(pd.DataFrame(self.panel.outcomes[: self.origins[0] + 1]).std().to_numpy())

    @cached_property
    def naive_error(self) -> Float[np.ndarray, " series"]:
        """The mean absolute error of repeating the value of a season ago, or for prices that of a row ago."""
        before = self.panel.rows(0, self.origins[0] + 1)
        return _unit(nanmean(np.abs(before.outcomes[before.season :] - before.outcomes[: -before.season]), axis=0))

    def next_day_moves(self, forecast: Forecast) -> tuple[np.ndarray, np.ndarray]:
        """The sign of the next price's move from the origin's, as it came and as forecast: [origins, series] each."""
        panel, origins = self.panel, self.origins
        unmoved = 100 * (panel.levels[origins] / panel.levels[origins + 1 - panel.task.period] - 1)
        known = panel.observed[origins] & ~np.isnan(self.actual[:, 0])
        actual = np.where(known, np.sign(panel.returns[origins + 1]), np.nan)
        return actual, np.sign((forecast.point[:, 0] - unmoved).round(9))


@dataclass(frozen=True)
class Metric:
    name: str
    loss: Callable[[Forecast, Truth], Values]
    """A number for each forecast, or NaN where there is none. Its mean is the score."""
    better: Literal["lower", "higher"] | float = "lower"
    """Which way is better, or the value that is right."""
    needs: Literal["point", "p_up", "quantiles"] = "point"
    """A method without this part of a forecast has no score."""
    title: str = ""
    """For the head of a column. Default: the name."""
    words: str = ""
    """For a sentence. Default: the title."""
    decay: float = 0
    """Step h has the weight exp(-decay (h - 1))."""
    root: bool = False
    """Whether the score is the root of the mean."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    follows_volatility: bool = True
    """If so, its interval allows for calm and stormy spells that last for months."""
    targets: tuple[str, ...] = BOTH
    """The targets that it suits. For those in `printed` it is in the ranked table, and in `charted` it has charts."""
    printed: tuple[str, ...] = BOTH
    charted: tuple[str, ...] = BOTH

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or self.name)
        object.__setattr__(self, "words", self.words or self.title)

    def shortfall(self, scores: pd.Series) -> pd.Series:
        """Least for the best score."""
        if isinstance(self.better, str):
            return {"lower": scores, "higher": -scores}[self.better]
        return (scores - self.better).abs()


def sign_accuracy(decay: float) -> Metric:
    name, title, words = f"sign_{decay:g}", f"sign λ={decay:g}", f"sign accuracy at λ = {decay:g}"
    return _direction(name, _same_sign, "higher", title=title, words=words, decay=decay, charted=PRICES)


def _same_sign(forecast: Forecast, truth: Truth) -> Values:
    return np.sign(forecast.point) == np.sign(truth.actual)


def _next_day(forecast: Forecast, truth: Truth) -> Values:
    came, said = truth.next_day_moves(forecast)
    hits = np.full(truth.actual.shape, np.nan)
    hits[:, 0] = np.where(np.isnan(came), np.nan, came == said)
    return hits


def _brier(forecast: Forecast, truth: Truth) -> Values:
    return (forecast.arrays()["p_up"] - (truth.actual > 0)) ** 2


def _covered(forecast: Forecast, truth: Truth) -> Values:
    quantiles = forecast.arrays()["quantiles"]
    return (quantiles[..., 0] <= truth.actual) & (truth.actual <= quantiles[..., -1])


def _error(forecast: Forecast, truth: Truth) -> Values:
    return np.abs(forecast.point - truth.actual)


_direction = partial(Metric, bounds=(0, 1), follows_volatility=False, targets=PRICES, charted=())
_size = partial(Metric, bounds=(0, np.inf), charted=())
_band = partial(_size, needs="quantiles")
METRICS = (
    _direction("next_day", _next_day, "higher", title="next day", words="next-day accuracy"),
    _direction("brier", _brier, needs="p_up", title="Brier", words="Brier score"),
    _band("ql", lambda f, t: quantile_loss(t.actual, f.quantiles) / t.deviation, title="QL", words="quantile loss"),
    _band("coverage", _covered, better=0.8, words="coverage of the 80% band", bounds=(0, 1)),
    _size("mae", _error, title="MAE", printed=LEVELS),
    _size("mase", lambda f, t: _error(f, t) / t.naive_error, title="MASE", charted=LEVELS),
    _size("mape", lambda f, t: 100 * _error(f, t) / _unit(np.abs(t.actual)), title="MAPE", printed=()),
    _size("mse", lambda f, t: _error(f, t) ** 2, title="MSE", printed=()),
    _size("rmse", lambda f, t: _error(f, t) ** 2, title="RMSE", root=True, printed=LEVELS),
    _size("nrmse", lambda f, t: (_error(f, t) / t.deviation) ** 2, title="NRMSE", root=True, printed=()),
)


def choose_metrics(lambdas: Sequence[float] = LAMBDAS, own: Sequence[Metric] = ()) -> list[Metric]:
    """Sign accuracy for each of `lambdas`, the other built-in metrics, and the user's `own`."""
    require(len(lambdas) and all(0 <= x < np.inf for x in lambdas), "--lambdas needs numbers that are not negative.")
    metrics = [*map(sign_accuracy, lambdas), *METRICS]
    for metric in own:
        taken = {"method", "series", "step", "failure", "failed", *(other.name for other in metrics)}
        require(metric.name not in taken, f"The name {metric.name} is taken. Give your metric another.")
        metrics.append(metric)
    return metrics
