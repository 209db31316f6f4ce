"""Correct any method's distribution by its own past errors.

An error is a normal score: how many standard deviations out the outcome would have been, had the forecast been
Gaussian. Scores are pooled over the series, and kept for each step as a histogram that forgets. Where a forecast
claimed the quantile of a standard normal, it gets the histogram's. So the method's own widths and shape stay.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from data_pipeline.panel import Origins, Panel
from srvp_jax.config import ForecastConfig
from srvp_jax.forecasting.forecast import DECILES, QUANTILE_LEVELS, Forecast, Forecaster, Method, Values, in_batches

Counts = Float[np.ndarray, "steps bins"]

EDGES = np.sinh(np.linspace(-6, 6, 2402))
"""Bins of 0.005 around zero, and out to 200 on either side."""
GOLDEN = (5**0.5 - 1) / 2
"""Its multiples, modulo 1, are spread evenly."""


def normal_scores_of(forecast: Forecast, actual: Values, origins: Origins) -> Values:
    """An outcome that several quantiles equal, such as a zero, could have any of their levels. It gets one by lot."""
    scores = forecast.normal_scores(actual)
    if forecast.quantiles is None or forecast.tails is None:
        return scores
    mirrored = Forecast(-forecast.point, None, -forecast.quantiles[..., ::-1], tails=-forecast.tails[..., ::-1])
    low, high = ndtr(-mirrored.normal_scores(-actual)), ndtr(scores)
    lots = GOLDEN * (1 + origins[:, None, None] + np.arange(actual.shape[2])) % 1
    return np.where(np.isfinite(scores) & (high - low > 1e-3), ndtri(low + lots * (high - low)), scores)


def histogram(scores: Float[np.ndarray, "*origins steps series"]) -> Counts:
    """Of those that are finite."""
    by_step = (EDGES[1:-1].searchsorted(step[np.isfinite(step)]) for step in np.moveaxis(scores, -2, 0))
    return np.stack([np.bincount(bins, minlength=len(EDGES) - 1) for bins in by_step]).astype(float)


def corrected(forecast: Forecast, histograms: Iterable[Counts], config: ForecastConfig) -> Forecast:
    """With a histogram for each origin, or one for all. The deciles and `p_up` come from evenly spread draws."""
    levels = np.append((np.arange(config.draws) + 0.5) / config.draws, QUANTILE_LEVELS)
    shapes, prior = [], config.calibration_prior * forecast.point.shape[2] * ndtr(EDGES)
    for counts in histograms:
        totals = (np.append(0, step.cumsum()) + prior if step.any() else ndtr(EDGES) for step in counts)
        shapes.append([[np.interp(levels * total[-1], total, EDGES)] for total in totals])
    draws, scores = np.split(np.array(shapes), [config.draws], axis=-1)  # [origins, steps, 1, levels]
    scores[..., np.isin(QUANTILE_LEVELS, DECILES)] = np.moveaxis(
        np.quantile(draws, DECILES, axis=-1, method="hazen"), 0, -1
    )
    bias = (1 - config.bias_trust) * np.median(draws, axis=-1, keepdims=True)
    p_up = (draws - bias > forecast.normal_scores(np.zeros(()))[..., None]).mean(axis=-1)
    return Forecast.from_quantiles(forecast.at_normal_scores(np.sort(scores - bias)), p_up)


@dataclass(frozen=True, eq=False)
class Errors:
    """The errors of a forecaster, as they become known. That of step h is known h rows after its origin."""

    forecaster: Forecaster
    config: ForecastConfig
    first_origin: int
    """The first row that it can forecast from."""

    def at_end(self, history: Panel) -> Counts:
        horizon, blank = history.task.horizon, np.zeros((history.task.horizon, len(EDGES) - 1))
        first = max(len(history) - horizon - self.config.calibration_start, 0)
        return deque(self.follow(blank, history.extended(), range(first, len(history)), first), maxlen=1).pop()

    def follow(self, counts: Counts, panel: Panel, rows: range, first_origin: int) -> Iterator[Counts]:
        """`counts` as they stand after each of `rows`, with the errors of the origins from `first_origin` on."""
        first, stride = max(first_origin, self.first_origin), self.config.calibration_stride
        origins = range(first + -first % stride, rows.stop - 1, stride)
        scores, waiting = self._scores(panel, np.array(origins, int)), dict[int, np.ndarray]()
        for row in range(min(rows.start, first), rows.stop):
            if row - 1 in origins:
                waiting[row - 1] = next(scores)
            waiting.pop(row - 1 - len(counts), None)
            if row >= rows.start:
                counts = counts * 0.5 ** (1 / self.config.calibration_memory)
                if waiting:
                    steps = row - 1 - np.array(list(waiting))
                    due = np.stack([own[step] for own, step in zip(waiting.values(), steps, strict=True)])
                    counts[steps] += histogram(due)
                yield counts

    def _scores(self, panel: Panel, origins: Origins) -> Iterator[Float[np.ndarray, "steps series"]]:
        for some in in_batches(panel, origins):
            yield from normal_scores_of(
                self.forecaster.forecast(panel, some), panel.outcomes[panel.future_rows(some)], some
            )


@dataclass(frozen=True, eq=False)
class CalibratedForecaster:
    forecaster: Forecaster
    errors: Errors
    """Its own, or those of a cheaper form of it."""
    counts: Counts
    until: pd.Timestamp
    """The last row whose errors are in `counts`."""

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        histograms, config = self._histograms(panel, origins), self.errors.config
        parts = [
            corrected(self.forecaster.forecast(panel, some), (next(histograms) for _ in some), config)
            for some in in_batches(panel, origins)
        ]
        return Forecast.concatenate(parts)

    def _histograms(self, panel: Panel, origins: Origins) -> Iterator[Counts]:
        start = int(panel.dates.searchsorted(self.until, side="right"))
        later = self.errors.follow(self.counts, panel, range(start, origins[-1] + 1), start - panel.task.horizon)
        row, counts = start - 1, self.counts
        for origin in origins:
            while row < origin:
                row, counts = row + 1, next(later)
            yield counts


@dataclass(frozen=True)
class Calibrated:
    """A Method that wraps another, which must give a distribution."""

    method: Method
    config: ForecastConfig = ForecastConfig()  # noqa: RUF009 (frozen)
    hold_out: bool = True
    """Take the first errors from a fit that has not seen their rows. A method with few parameters can do without."""

    def fit(self, history: Panel) -> Forecaster:
        task, forecaster = history.task, self.method.fit(history)
        errors = first = Errors(forecaster, self.config, task.first_value + task.context + task.horizon)
        if self.hold_out:
            rows = max(len(history) - task.horizon - self.config.calibration_start, 3 * len(history) // 4)
            first = Errors(self.method.fit(history.rows(0, rows)), self.config, rows - 1)
        return CalibratedForecaster(forecaster, errors, first.at_end(history), history.dates[-1])
