"""Models of daily log returns, joined to the prices that are known at the origin."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import ThreadpoolController

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from data_pipeline.volatility import WARM_UP, Volatility, off_peg, thinned, unknown_days
from srvp_jax.forecasting.draws import uniform_draws
from srvp_jax.forecasting.forecast import DECILES, LEVELS, Forecast, Values
from srvp_jax.methods.baselines.base import Baseline, Predict, spread

MEAN_SIZE = np.sqrt(2 / np.pi)
"""The mean absolute value of a standard normal."""
_libraries = cache(ThreadpoolController)


def _centre(panel: Panel, origins: Origins, drift: Float[np.ndarray, " series"] | float) -> Values:
    """A log change is what is known of it at the origin, plus the drift of its other days, plus an error."""
    start = np.minimum(panel.future_rows(origins) - panel.task.period, origins[:, None])
    days = unknown_days(panel.task).sum(axis=1, keepdims=True)
    return np.log(panel.levels[origins, None] / panel.levels[start]) + days * drift


def _in_percent(logs: Forecast) -> Forecast:
    assert logs.quantiles is not None and logs.tails is not None
    quantiles = 100 * np.expm1(logs.quantiles)
    return Forecast(quantiles[..., len(DECILES) // 2], logs.p_up, quantiles, tails=100 * np.expm1(logs.tails))


@dataclass(frozen=True)
class RandomWalk(Baseline):
    """Gaussian log returns with the history's mean and deviation. Off a peg, the deviation is the recent one."""

    targets = ("change",)

    def learn(self, history: Panel) -> Predict:
        moves = pd.DataFrame(history.moves)
        drift, deviation = moves.mean().to_numpy(), moves.std(ddof=0).to_numpy()
        days = unknown_days(history.task).sum(axis=1, keepdims=True)

        def predict(panel: Panel, origins: Origins) -> Forecast:
            recent = off_peg(panel.moves, MEAN_SIZE * deviation)[origins, None] / MEAN_SIZE
            width = np.sqrt(days) * np.where(np.isnan(recent), deviation, recent)
            return _in_percent(spread(_centre(panel, origins, drift), width))

        return predict


@dataclass(frozen=True)
class Har(Baseline):
    """A walk as wide as `Volatility` expects, in the shape of its pooled errors, with part of the history's drift."""

    drift_share: float = 0.5
    targets = ("change",)
    seconds = 1.0

    def learn(self, history: Panel) -> Predict:
        volatility, days = Volatility.fit(history), unknown_days(history.task)
        drift = pd.DataFrame(history.moves).mean().to_numpy()

        def width(panel: Panel, origins: Origins) -> Values:
            return np.sqrt(days @ volatility.expected(panel, origins) ** 2)

        past = thinned(origins_of(WARM_UP, len(history), history.task), len(drift))
        expected = width(history, past)
        errors = days @ (history.returns[history.future_rows(past)] - drift) / np.where(expected > 0, expected, np.inf)
        known = history.observed[past] & history.observed[past + len(days)] & (expected[:, 0] > 0)
        pooled = errors.swapaxes(1, 2)[known & errors.any(axis=(0, 1))]
        return lambda panel, at: _in_percent(
            spread(_centre(panel, at, self.drift_share * drift), width(panel, at), pooled)
        )


@dataclass(frozen=True)
class Garch(Baseline):
    """GJR-GARCH(1,1) with Student's t errors, simulated with its own residuals."""

    samples: int = 512
    targets = ("change",)
    separable = True
    seconds = 0.05

    def learn(self, history: Panel) -> Predict:
        from arch import arch_model
        from scipy.signal import lfilter

        returns, days = history.moves[np.isfinite(history.moves)], unknown_days(history.task)
        require((unit := returns.std()) > 1e-12, "Its returns never vary.")
        with _libraries().limit(limits=1):  # Where the likelihood is flat, the optimum depends on the order of sums.
            fit = arch_model(returns / unit, o=1, dist="t", rescale=False).fit(disp="off", show_warning=False)
        require(fit.convergence_flag == 0, f"The fit did not converge: {fit.optimization_result.message}.")
        mean, omega, alpha, gamma, beta, _ = np.asarray(fit.params)
        # All origins share the draws, so that quantiles move from day to day only as the variance does.
        draws = uniform_draws(0, history.dates[-1], self.samples, history.task.horizon)
        shocks = np.sort(fit.std_resid)[(draws.T * len(returns)).astype(int)]

        def impact(shocks: np.ndarray) -> np.ndarray:
            return (alpha + gamma * (shocks < 0)) * shocks**2

        def simulate(variance: Float[np.ndarray, "origins 1"], centre: Values) -> Forecast:
            paths = np.empty((len(variance), *shocks.shape))
            for step, shock in enumerate(shocks):
                paths[:, step] = unit * np.sqrt(variance) * shock
                variance = omega + (impact(shock) + beta) * variance
            logs = np.sort(centre + days @ paths)
            # Hazen's positions suit stratified draws: n of them stand for the levels (i + 0.5) / n.
            quantiles = np.moveaxis(np.quantile(logs, LEVELS, axis=-1, keepdims=True, method="hazen"), 0, -1)
            return _in_percent(Forecast.from_quantiles(quantiles, (logs > 0).mean(axis=-1, keepdims=True)))

        def predict(panel: Panel, origins: Origins) -> Forecast:
            known = np.isfinite(panel.moves)
            # At each row, the variance of the next return. arch's own filter bounds it by rows that come later.
            news = np.r_[fit.conditional_volatility[0] ** 2, omega + impact(panel.moves[known] / unit - mean)]
            variances = lfilter([1], [1, -beta], news)[known.cumsum(axis=0)]
            parts = np.array_split(origins, 1 + len(origins) // 64)
            return Forecast.concatenate([simulate(variances[at], _centre(panel, at, unit * mean)) for at in parts])

        return predict
