"""How large coming price moves will be: one regression on smoothed past returns, pooled over the series."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.errors import require
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig

SIZE_HALF_LIVES = (1, 3, 10, 30, 100, 300, 1000)
SIGN_HALF_LIVES = (2, 5, 15, 40)
WARM_UP = 20
"""The first rows, whose smoothed past says too little to be fitted on."""
TARGET_ROWS = 10
"""A step's target is the mean absolute return of this many rows around it: the log of a single one is mostly noise."""
FLOOR = 0.02
"""Added to a size, in units of the series' typical one, so that a run of unchanged prices has a logarithm."""
SHRINKAGE = 100.0
"""A ridge penalty. It settles short histories, and a single series, which equals the panel's mean."""

Rows = Float[np.ndarray, "rows series"]
Sizes = Float[np.ndarray, "rows steps series"]


def unknown_days(task: TaskConfig) -> Float[np.ndarray, "steps steps"]:
    """Row h marks the future returns that the change at step h spans."""
    return np.tri(task.horizon) - np.tri(task.horizon, k=-task.period)


def smooth(values: Rows, half_life: float, first: float | None = None) -> Rows:
    """An exponential mean that stands still in gaps. `first` takes the place of the first row, which has no move."""
    table = pd.DataFrame(values, copy=True)
    if first is not None:
        table.iloc[0] = first
    return table.ewm(halflife=half_life, ignore_na=True).mean().to_numpy()


def _regressors(moves: Rows) -> Float[np.ndarray, "rows series regressors"]:
    """Logs of smoothed sizes and smoothed signed moves; their means over the series that still trade; a constant."""
    sizes = [smooth(np.abs(moves), half_life, 1) + FLOOR for half_life in SIZE_HALF_LIVES]
    signed = [smooth(moves, half_life, 0) / sizes[len(sizes) // 2] for half_life in SIGN_HALF_LIVES]
    own = np.stack([*map(np.log, sizes), *signed], axis=-1)
    trading = smooth(np.isfinite(moves).astype(float), 5, 1)[..., None] + 1e-9
    means = (trading * own).sum(axis=1, keepdims=True) / trading.sum(axis=1, keepdims=True)
    return np.concatenate([own, np.broadcast_to(means, own.shape), np.ones_like(own[..., :1])], axis=-1)


@dataclass(frozen=True, eq=False)
class Volatility:
    """A heterogeneous autoregression (HAR) of the log of future absolute returns."""

    typical: Float[np.ndarray, " series"]
    """Each series' mean absolute return in the history."""
    weights: Float[np.ndarray, "regressors steps"]

    @classmethod
    def fit(cls, history: Panel) -> Self:
        first = np.maximum(np.arange(1, history.task.horizon + 1) - TARGET_ROWS // 2, 1)
        rows = np.arange(WARM_UP, len(history) - first[-1] - TARGET_ROWS + 1)
        needed = len(history) - len(rows) + WARM_UP
        require(len(rows) >= WARM_UP, f"Too few rows to fit volatility on: {len(history)}; it needs about {needed}.")
        typical = pd.DataFrame(history.moves).abs().mean().to_numpy()
        moving = typical > 0
        require(moving.any(), "No price changes in the history, so there is no volatility to fit.")
        typical = np.where(moving, typical, np.finfo(np.float32).eps)
        moves = history.moves / typical

        ahead = pd.DataFrame(np.abs(moves)).rolling(TARGET_ROWS, TARGET_ROWS // 3).mean().to_numpy()[TARGET_ROWS - 1 :]
        y = np.log(ahead + FLOOR)[rows[:, None] + first].swapaxes(1, 2)
        known = moving & np.isfinite(y).all(axis=-1)
        x, y = _regressors(moves)[rows][known], y[known]
        weights = np.linalg.solve(x.T @ x + SHRINKAGE * np.eye(x.shape[1]), x.T @ y)
        # The exponential of a mean log falls short of the mean. The constant makes that up.
        weights[-1] += np.log((np.exp(y) - FLOOR).sum(axis=0) / np.exp(x @ weights).sum(axis=0))
        return cls(typical, weights)

    def expected(self, panel: Panel) -> Sizes:
        """The expected absolute log return at each step after each row, from that row and the ones before it."""
        return np.exp(_regressors(panel.moves / self.typical) @ self.weights).swapaxes(1, 2) * self.typical
