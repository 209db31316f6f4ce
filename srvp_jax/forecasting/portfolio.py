"""A portfolio's paths and its risk: from any method's joint paths, or by filtered historical simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.panel import Panel
from data_pipeline.volatility import unknown_days
from data_pipeline.weights import PORTFOLIO
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.forecasting.paths import PATHS, volatility

RISK_LEVELS = np.array([0.01, 0.025, 0.05])
"""The chances of a loss beyond the value at risk."""
MEASURES = ["value_at_risk", "expected_shortfall"]

Fractions = Float[np.ndarray, "series 1"]
"""Of the portfolio's value, reset at each origin."""
Paths = Float[np.ndarray, "paths steps 1"]
"""The weighted sum of the holdings' changes in percent."""


def portfolio_panel(held: Panel, weights: Fractions) -> Panel:
    """With that sum as its one series. Here and below, `held` has only the series that are held."""
    table = pd.DataFrame(held.outcomes @ weights, held.dates, [PORTFOLIO])
    return Panel(table, replace(held.task, target="level", season=1))


def filtered_history(held: Panel, weights: Fractions) -> Paths:
    """The portfolio's own last stretches of returns, each scaled from the volatility at its start to today's."""
    task, returns = held.task, 100 * np.expm1(held.returns) @ weights
    sizes, starts = volatility(returns), np.arange(len(returns) - task.horizon + 1)[-PATHS:]
    stretches = np.nan_to_num(sizes[-1] / sizes[starts, None]) * returns[starts[:, None] + np.arange(task.horizon)]
    if (whole := np.isfinite(stretches).all(axis=(1, 2))).any():
        stretches = stretches[whole]
    so_far = held.join(len(held) - 1, np.zeros((task.horizon, len(weights)))) @ weights
    return so_far + unknown_days(task) @ stretches


def risk_of(paths: Paths) -> Float[np.ndarray, "steps levels measures"]:
    """The `MEASURES` at `RISK_LEVELS`, as positive losses."""
    quantiles = Forecast.from_samples([paths]).at(RISK_LEVELS)[0, :, 0]
    beyond = np.maximum(quantiles - paths, 0).mean(axis=0) / RISK_LEVELS
    return np.stack([-quantiles, beyond - quantiles], axis=-1)
