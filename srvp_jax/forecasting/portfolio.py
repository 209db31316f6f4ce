"""A portfolio's paths and its risk: from any method's joint paths, or by filtered historical simulation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.panel import Panel
from data_pipeline.volatility import unknown_days
from data_pipeline.weights import PORTFOLIO
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.forecasting.paths import PATHS, recent_ranks, shuffled, volatility

RISK_LEVELS = np.array([0.01, 0.025, 0.05])
"""The chances of a loss beyond the value at risk."""
MEASURES = ["value_at_risk", "expected_shortfall"]

Paths = Float[np.ndarray, "paths steps 1"]
"""The weighted sum of the holdings' changes in percent. The weights are fractions of value, from `load_weights`."""


def portfolio_panel(panel: Panel, weights: pd.Series) -> Panel:
    """With that sum as its one series."""
    table = pd.DataFrame({PORTFOLIO: panel.select(weights.index).outcomes @ weights.to_numpy()}, panel.dates)
    return Panel(table, replace(panel.task, target="level", season=1))


def portfolio_paths(made: Mapping[str, Forecast], panel: Panel, weights: pd.Series) -> dict[str, Paths]:
    """For forecasts from the panel's last row. They share the ranks, which are most of the work."""
    held, columns = panel.select(weights.index), panel.table.columns.get_indexer(weights.index)
    ranks, fractions = recent_ranks(held), weights.to_numpy()[:, None]
    return {name: shuffled(forecast.take(columns, axis=2), ranks, held) @ fractions for name, forecast in made.items()}


def filtered_history(panel: Panel, weights: pd.Series) -> Paths:
    """The portfolio's own last stretches of returns, each scaled from the volatility at its start to today's."""
    held, task, fractions = panel.select(weights.index), panel.task, weights.to_numpy()[:, None]
    returns = 100 * np.expm1(held.returns) @ fractions
    sizes, starts = volatility(returns), np.arange(len(returns) - task.horizon + 1)[-PATHS:]
    stretches = np.nan_to_num(sizes[-1] / sizes[starts, None]) * returns[starts[:, None] + np.arange(task.horizon)]
    if (whole := np.isfinite(stretches).all(axis=(1, 2))).any():
        stretches = stretches[whole]
    so_far = held.join(len(held) - 1, np.zeros((task.horizon, len(weights)))) @ fractions
    return so_far + unknown_days(task) @ stretches


def risk_of(paths: Paths) -> Float[np.ndarray, "steps levels measures"]:
    """The `MEASURES` at `RISK_LEVELS`, as positive losses."""
    quantiles = Forecast.from_samples([paths]).at(RISK_LEVELS)[0, :, 0]
    beyond = np.maximum(quantiles - paths, 0).mean(axis=0) / RISK_LEVELS
    return np.stack([-quantiles, beyond - quantiles], axis=-1)
