"""Every score of a forecast. The code cannot tell one method from another."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.dates import season_of
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import Forecast, quantile_loss

Values = Float[np.ndarray, "origins steps series"]
LAMBDAS = (10.0, 0.5)
ROOTED = ("rmse", "nrmse")
"""Scores that are the root of a mean."""


def sign_score(decay: float) -> str:
    return f"sign_{decay:g}"


def higher_is_better(score: str) -> bool:
    return score.startswith("sign_") or score == "next_day"


def of_direction(score: str) -> bool:
    """The other scores follow the size of the moves."""
    return higher_is_better(score) or score == "brier"


def nanmean(values: np.ndarray, axis: int) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # The mean of nothing is NaN, as wanted.
        return np.nanmean(values, axis)


@dataclass(frozen=True, eq=False)
class Truth:
    """What came after each origin, and the units of the scores, which come from the rows up to the first origin."""

    panel: Panel
    origins: Origins

    @cached_property
    def actual(self) -> Values:
        return self.panel.outcomes[self.panel.future_rows(self.origins)]

    @cached_property
    def _before(self) -> Float[np.ndarray, "rows series"]:
        return self.panel.outcomes[: self.origins[0] + 1]

    @cached_property
    def deviation(self) -> Float[np.ndarray, " series"]:
        return _unit(pd.DataFrame(self._before).std().to_numpy())

    @cached_property
    def naive_error(self) -> Float[np.ndarray, " series"]:
        """The mean absolute error of repeating the value of a season ago, or for prices that of a row ago."""
        task, dates = self.panel.task, self.panel.dates[: len(self._before)]
        season = 1 if task.prices else season_of(dates, task)
        return _unit(nanmean(np.abs(self._before[season:] - self._before[:-season]), axis=0))

    def next_day_moves(self, forecast: Forecast) -> tuple[np.ndarray, np.ndarray]:
        """The sign of the next price's move from the origin's, as it came and as forecast: [origins, series] each."""
        panel, origins = self.panel, self.origins
        unmoved = 100 * (panel.levels[origins] / panel.levels[origins + 1 - panel.task.period] - 1)
        known = panel.table.notna().to_numpy()[origins] & ~np.isnan(self.actual[:, 0])
        actual = np.where(known, np.sign(panel.returns[origins + 1]), np.nan)
        return actual, np.sign((forecast.point[:, 0] - unmoved).round(9))


def _unit(sizes: np.ndarray) -> np.ndarray:
    """A score in units of zero is not defined."""
    return np.where(sizes > 1e-12, sizes, np.nan)


@dataclass(frozen=True, eq=False)
class Score:
    """One method's losses under one score, reduced to what tables and tests need. NaN where none is defined."""

    by_step: Float[np.ndarray, "steps series"]
    by_series: Float[np.ndarray, " series"]
    by_origin: Float[np.ndarray, "origins series"]
    """Its mean over the origins is `by_series`, even where outcomes are missing."""

    @classmethod
    def of(cls, losses: Values, decay: float = 0) -> "Score":
        """Steps are weighted by `exp(-decay * (step - 1))`."""
        by_step, counts = nanmean(losses, axis=0), (~np.isnan(losses)).sum(axis=0)
        weights = np.exp(-decay * np.arange(len(by_step)))
        with np.errstate(invalid="ignore"):
            shares = weights[:, None] * (counts > 0) / (weights @ (counts > 0))
        by_series = (shares * np.nan_to_num(by_step)).sum(axis=0)
        pull = shares * len(losses) / np.maximum(counts, 1)
        by_origin = by_series + np.einsum("ohs,hs->os", np.nan_to_num(losses - by_step, copy=False), pull)
        return cls(by_step, by_series, by_origin)


def score_forecast(forecast: Forecast, truth: Truth, lambdas: Sequence[float] = LAMBDAS) -> dict[str, Score]:
    """Every score that the forecast and the task allow. Those in `ROOTED` are still squared."""
    unscored = np.isnan(truth.actual) | np.isin(truth.panel.series, list(forecast.failures))
    return {
        name: Score.of(np.where(unscored, np.nan, losses), decay)
        for name, losses, decay in _losses(forecast, truth, lambdas)
    }


def _losses(forecast: Forecast, truth: Truth, lambdas: Sequence[float]) -> Iterator[tuple[str, np.ndarray, float]]:
    """Name, losses and decay over the steps, one at a time, since each is as large as the forecast."""
    actual, prices = truth.actual, truth.panel.task.prices
    if prices:
        hits = np.sign(forecast.point) == np.sign(actual)
        for decay in lambdas:
            yield sign_score(decay), hits, decay
        came, said = truth.next_day_moves(forecast)
        next_day = np.full(actual.shape, np.nan)
        next_day[:, 0] = np.where(np.isnan(came), np.nan, came == said)
        yield "next_day", next_day, 0
        if forecast.p_up is not None:
            yield "brier", (forecast.p_up - (actual > 0)) ** 2, 0
    if forecast.quantiles is not None:
        yield "ql", quantile_loss(actual, forecast.quantiles) / truth.deviation, 0
        yield "coverage", (forecast.quantiles[..., 0] <= actual) & (actual <= forecast.quantiles[..., -1]), 0
    error = np.abs(forecast.point - actual)
    yield "mae", error, 0
    yield "mase", error / truth.naive_error, 0
    yield "mape", 100 * error / _unit(np.abs(actual)), 0
    yield "mse", error**2, 0
    yield "rmse", error**2, 0
    yield "nrmse", (error / truth.deviation) ** 2, 0


def score_names(lambdas: Sequence[float], prices: bool) -> list[str]:
    signs = [*dict.fromkeys(map(sign_score, lambdas)), "next_day", "brier"] if prices else []
    return [*signs, "ql", "coverage", "mae", "mase", "mape", "mse", "rmse", "nrmse"]
