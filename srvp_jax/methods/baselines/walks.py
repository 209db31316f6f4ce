"""Models of daily log returns, joined to the prices that are known at the origin."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import ThreadpoolController

from data_pipeline.adjustments import SHARED_DRIFT, Adjusted, adjusted_errors
from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.volatility import TARGET_ROWS, WARM_UP, Volatility, known_change, pooled_errors, unknown_days
from srvp_jax.forecasting.draws import uniform_draws
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast, Values
from srvp_jax.methods.baselines.base import Baseline, Predict
from srvp_jax.methods.baselines.distributions import LOG_CHANGE, spread

_libraries = cache(ThreadpoolController)


@dataclass(frozen=True)
class RandomWalk(Baseline):
    """Gaussian log returns with the history's mean and deviation."""

    targets = ("change",)

    def learn(self, history: Panel) -> Predict:
        moves, days = pd.DataFrame(history.moves), unknown_days(history.task).sum(axis=1, keepdims=True)
        drift, width = days * moves.mean().to_numpy(), np.sqrt(days) * moves.std(ddof=0).to_numpy()
        return lambda panel, origins: spread(known_change(panel, origins) + drift, width, scale=LOG_CHANGE)


@dataclass(frozen=True)
class Har(Baseline):
    """A walk as wide as `Volatility` expects, in the shape of its pooled errors, with part of the history's drift."""

    drift_share: float = 0.5
    targets = ("change",)
    seconds = 1.0

    def fewest(self, history: Panel) -> int:
        return history.task.first_value + history.task.horizon + 2 * WARM_UP + TARGET_ROWS

    def learn(self, history: Panel) -> Predict:
        volatility, days = Volatility.fit(history), unknown_days(history.task)
        drift = days.sum(axis=1, keepdims=True) * pd.DataFrame(history.moves).mean().to_numpy()

        def expected(panel: Panel, origins: Origins) -> tuple[Values, Values]:
            return drift, np.sqrt(days @ volatility.expected(panel, origins) ** 2)

        errors = pooled_errors(history, partial(expected, history))
        return lambda panel, at: _walk(panel, at, self.drift_share * drift, expected(panel, at)[1], errors)


@dataclass(frozen=True)
class AdjustedHar(Har):
    """`Har` with the `Adjusted` sizes and drift. Of the drift that the series share, `drift_share` is kept."""

    drift_share: float = SHARED_DRIFT

    def learn(self, history: Panel) -> Predict:
        volatility = Volatility.fit(history)
        errors = adjusted_errors(volatility, history, self.drift_share)
        return lambda panel, origins: _walk(panel, origins, *Adjusted(volatility, panel).walk(origins), errors)


def _walk(panel: Panel, origins: Origins, drift: Values, width: Values, errors: np.ndarray) -> Forecast:
    made = spread(known_change(panel, origins) + drift, width, errors, LOG_CHANGE)
    return replace(made, point=made.at([0.5])[..., 0])


@dataclass(frozen=True)
class Garch(Baseline):
    """GJR-GARCH(1,1) with Student's t errors, simulated with its own residuals."""

    samples: int = 512
    targets = ("change",)
    separable = True
    seconds = 0.05

    def fewest(self, history: Panel) -> int:
        return 100

    def learn(self, history: Panel) -> Predict:
        from arch import arch_model
        from scipy.signal import lfilter

        returns, days = history.moves[np.isfinite(history.moves)], unknown_days(history.task)
        unit = np.sqrt(np.mean(returns**2))
        with _libraries().limit(limits=1):  # Where the likelihood is flat, the optimum depends on the order of sums.
            fit = arch_model(returns / unit, o=1, dist="t", rescale=False).fit(disp="off", show_warning=False)
        require(fit.convergence_flag == 0, f"The fit did not converge: {fit.optimization_result.message}.")
        mean, omega, alpha, gamma, beta, _ = np.asarray(fit.params)
        if alpha + gamma / 2 < 1e-3:  # Shocks have no say, and the variance would follow a trend for ever.
            omega, beta = 1.0, 0.0
        # All origins share the draws, so that quantiles move from day to day only as the variance does.
        draws = uniform_draws(0, history.dates[-1], self.samples, history.task.horizon)
        shocks = np.sort(fit.std_resid)[(draws.T * len(returns)).astype(int)]

        def impact(shocks: np.ndarray) -> np.ndarray:
            return (alpha + gamma * (shocks < 0)) * shocks**2

        def simulate(variance: Float[np.ndarray, "origins 1"], known: Values) -> Forecast:
            paths = np.empty((len(variance), *shocks.shape))
            for step, shock in enumerate(shocks):
                paths[:, step] = unit * (mean + np.sqrt(variance) * shock)
                variance = omega + (impact(shock) + beta) * variance
            logs = np.sort(known + days @ paths)
            # Hazen's positions suit stratified draws: n of them stand for the levels (i + 0.5) / n.
            quantiles = np.moveaxis(np.quantile(logs, QUANTILE_LEVELS, axis=-1, keepdims=True, method="hazen"), 0, -1)
            return Forecast.from_quantiles(LOG_CHANGE.back(quantiles), (logs > 0).mean(axis=-1, keepdims=True))

        def predict(panel: Panel, origins: Origins) -> Forecast:
            seen = np.isfinite(panel.moves)
            # At each row, the variance of the next return. arch's own filter bounds it by rows that come later.
            news = np.r_[fit.conditional_volatility[0] ** 2, omega + impact(panel.moves[seen] / unit - mean)]
            variances = lfilter([1], [1, -beta], news)[seen.cumsum(axis=0)]
            parts = np.array_split(origins, 1 + len(origins) // 64)
            return Forecast.concatenate([simulate(variances[at], known_change(panel, at)) for at in parts])

        return predict
