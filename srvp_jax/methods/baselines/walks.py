"""Models of daily log returns, joined to the prices that are known at the origin."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from data_pipeline.volatility import WARM_UP, Volatility, off_peg, thinned, unknown_days
from srvp_jax.forecasting.draws import uniform_draws
from srvp_jax.forecasting.forecast import DECILES, Forecast, Forecaster
from srvp_jax.methods.baselines.base import Baseline, Fitted, Values, attempt, spread

MEAN_SIZE = np.sqrt(2 / np.pi)
"""The mean absolute value of a standard normal."""


def _walk(
    panel: Panel,
    origins: Origins,
    drift: Float[np.ndarray, " series"],
    width: np.ndarray,
    errors: Float[np.ndarray, "cases steps"] | None = None,
) -> Forecast:
    """In closed form: a log change is what is known of it, plus the drift, plus `width` times an error."""
    path = np.broadcast_to(drift, (panel.task.horizon, len(drift)))
    centre = np.log1p(np.stack([panel.join(origin, path) for origin in origins]) / 100)
    logs = spread(centre, width, errors)
    assert logs.quantiles is not None
    quantiles = 100 * np.expm1(logs.quantiles)
    return Forecast(quantiles[..., len(DECILES) // 2], logs.p_up, quantiles)


@dataclass(frozen=True)
class RandomWalk(Baseline):
    """Gaussian log returns with the history's mean and deviation. Off a peg, the deviation is the recent one."""

    targets = ("change",)

    def fit(self, history: Panel) -> Forecaster:
        moves = pd.DataFrame(history.moves)
        drift, deviation = moves.mean().to_numpy(), moves.std(ddof=0).to_numpy()
        days = unknown_days(history.task).sum(axis=1, keepdims=True)

        def predict(panel: Panel, origins: Origins) -> Forecast:
            recent = off_peg(panel.moves, MEAN_SIZE * deviation)[origins, None] / MEAN_SIZE
            return _walk(panel, origins, drift, np.sqrt(days) * np.where(np.isnan(recent), deviation, recent))

        return Fitted(predict)


@dataclass(frozen=True)
class Har(Baseline):
    """A walk as wide as `Volatility` expects, in the shape of its pooled errors, with part of the history's drift."""

    drift_share: float = 0.5
    targets = ("change",)

    def seconds(self, series: int, origins: int) -> float:
        return 0.01 * series

    def fit(self, history: Panel) -> Forecaster:
        volatility, days = Volatility.fit(history), unknown_days(history.task)
        drift = pd.DataFrame(history.moves).mean().to_numpy()

        def width(panel: Panel, origins: Origins) -> Values:
            return np.sqrt(days @ volatility.expected(panel, origins) ** 2)

        past = thinned(origins_of(WARM_UP, len(history), history.task), len(drift))
        expected = width(history, past)
        errors = days @ (history.returns[history.future_rows(past)] - drift) / np.where(expected > 0, expected, np.inf)
        observed = history.table.notna().to_numpy()
        known = observed[past] & observed[past + len(days)] & (expected[:, 0] > 0)
        pooled = errors.swapaxes(1, 2)[known & errors.any(axis=(0, 1))]
        return Fitted(
            lambda panel, origins: _walk(panel, origins, self.drift_share * drift, width(panel, origins), pooled)
        )


class GarchFit(NamedTuple):
    """In units of log return: numbers for one series, or arrays over all of them."""

    mean: np.ndarray
    omega: np.ndarray
    alpha: np.ndarray
    gamma: np.ndarray
    beta: np.ndarray
    first_variance: np.ndarray
    residuals: np.ndarray
    """Standardised and sorted."""

    def next_variance(self, variance: np.ndarray, shock: np.ndarray) -> np.ndarray:
        return self.omega + (self.alpha + self.gamma * (shock < 0)) * shock**2 + self.beta * variance

    def variances(self, moves: np.ndarray) -> np.ndarray:
        """At each row, the variance of the next return. arch's own filter bounds it by rows that come later."""
        variances = [self.first_variance]
        for shock in moves[1:] - self.mean:
            variances.append(np.where(np.isnan(shock), variances[-1], self.next_variance(variances[-1], shock)))
        return np.array(variances)


def fit_garch(moves: Float[np.ndarray, " rows"]) -> GarchFit:
    from arch import arch_model

    returns = moves[np.isfinite(moves)]
    unit = returns.std()
    require(unit > 1e-12, "Its returns never vary.")
    fit = arch_model(returns / unit, p=1, o=1, q=1, dist="t", rescale=False).fit(disp="off", show_warning=False)
    require(fit.convergence_flag == 0, f"The fit did not converge: {fit.optimization_result.message}.")
    mean, omega, alpha, gamma, beta, _ = np.asarray(fit.params)
    first_variance = (np.asarray(fit.conditional_volatility)[0] * unit) ** 2
    ranks = np.linspace(0, len(returns) - 1, len(moves)).round().astype(int)  # As many for a series with gaps.
    return GarchFit(mean * unit, omega * unit**2, alpha, gamma, beta, first_variance, np.sort(fit.std_resid)[ranks])


@dataclass(frozen=True)
class Garch(Baseline):
    """GJR-GARCH(1,1) with Student's t errors, simulated with its own residuals."""

    samples: int = 512
    targets = ("change",)
    separable = True

    def seconds(self, series: int, origins: int) -> float:
        return series * (0.03 + 1e-4 * origins)

    def fit(self, history: Panel) -> Forecaster:
        moves = dict(zip(history.series, history.moves[1:].T, strict=True))
        with threadpool_limits(1):  # Where the likelihood is flat, the optimum found depends on the order of sums.
            fits, failures = attempt(lambda name: fit_garch(moves[name]), history.series)
        blank = GarchFit._make([*np.full(6, np.nan), np.full(len(history) - 1, np.nan)])
        by_field = zip(*(fits.get(name, blank) for name in history.series), strict=True)
        model = GarchFit(*(np.stack(field, axis=-1) for field in by_field))

        def predict(panel: Panel, origins: Origins) -> Forecast:
            made = Forecast.from_samples(self._simulate(model, panel, origins))
            assert made.p_up is not None
            return Forecast(made.point, np.where(np.isnan(made.point), np.nan, made.p_up), made.quantiles, failures)

        return Fitted(predict)

    def _simulate(
        self, model: GarchFit, panel: Panel, origins: Origins
    ) -> Iterator[Float[np.ndarray, "samples steps series"]]:
        variances = model.variances(panel.moves)
        for origin in origins:
            draws = uniform_draws(0, panel.dates[origin], self.samples, panel.task.horizon)
            shocks = model.residuals[(draws.T * len(model.residuals)).astype(int)]  # steps, samples, series
            variance = variances[origin]
            for shock in shocks:
                shock *= np.sqrt(variance)
                variance = model.next_variance(variance, shock)
            # Sorting and then taking quantiles is over twice as fast as taking them from unsorted samples.
            yield np.sort(panel.join(origin, model.mean + shocks.swapaxes(0, 1)), axis=0)
