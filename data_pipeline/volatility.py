"""How large coming price moves will be: one regression on smoothed past returns, pooled over the series."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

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
ECHOES = {63: 4, 126: 4, 189: 4, 252: 2, 504: 2, 756: 2}
"""Trading days in a quarter, and so on to three years, and how many days early or late a jump may come again."""


def unknown_days(task: TaskConfig) -> Float[np.ndarray, "steps steps"]:
    """Row h marks the future returns that the change at step h spans."""
    return np.tri(task.horizon) - np.tri(task.horizon, k=-task.period)


def features(returns: Float[np.ndarray, "rows series"]) -> Float[np.ndarray, "rows series features"]:
    """Logs of smoothed absolute returns, then smoothed signed returns in units of the recent size. Causal."""

    def smooth(values: np.ndarray, half_life: int) -> np.ndarray:
        return pd.DataFrame(values).ewm(halflife=half_life).mean().to_numpy()

    sizes = [smooth(np.nan_to_num(np.abs(returns), nan=1), half_life) + FLOOR for half_life in SIZE_HALF_LIVES]
    recent = sizes[len(sizes) // 2]
    signed = [smooth(np.nan_to_num(returns), half_life) / recent for half_life in SIGN_HALF_LIVES]
    return np.stack([*map(np.log, sizes), *signed], axis=-1)


def _regressors(returns: Float[np.ndarray, "rows series"]) -> Float[np.ndarray, "rows series regressors"]:
    """A series' own features, the panel's means of them, and a constant."""
    own = features(returns)
    means = np.broadcast_to(own.mean(axis=1, keepdims=True), own.shape)
    return np.concatenate([own, means, np.ones_like(own[..., :1])], axis=-1)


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
        typical = np.abs(history.returns[1:]).mean(axis=0)
        moving = typical > 0
        require(moving.any(), "No price changes in the history, so there is no volatility to fit.")
        typical = np.where(moving, typical, np.finfo(np.float32).eps)
        returns = history.returns / typical

        ahead = sliding_window_view(np.abs(returns[:, moving]), TARGET_ROWS, axis=0).mean(axis=-1)
        y = np.log(ahead + FLOOR)[rows[:, None] + first].swapaxes(1, 2).reshape(-1, len(first))
        x = _regressors(returns)[np.ix_(rows, moving)].reshape(len(y), -1)
        weights = np.linalg.solve(x.T @ x + SHRINKAGE * np.eye(x.shape[1]), x.T @ y)
        # The exponential of a mean log falls short of the mean. The constant makes that up.
        weights[-1] += np.log((np.exp(y) - FLOOR).sum(axis=0) / np.exp(x @ weights).sum(axis=0))
        return cls(typical, weights)

    def expected(self, panel: Panel) -> Float[np.ndarray, "rows steps series"]:
        """The expected absolute log return at each step after each row, from that row and the ones before it."""
        return np.exp(_regressors(panel.returns / self.typical) @ self.weights).swapaxes(1, 2) * self.typical


def refined(sizes: Float[np.ndarray, "rows steps series"], panel: Panel) -> Float[np.ndarray, "rows steps series"]:
    """`Volatility.expected`, corrected for two things that a regression pooled over the series misses. Causal."""
    rows, steps, series = sizes.shape
    surprises = np.concatenate([np.full((1, series), 0.8), np.abs(panel.returns[1:]) / sizes[:-1, 0]])

    # A series whose size lies mostly in rare jumps needs narrower deciles than the others.
    usual = pd.DataFrame(np.sqrt(surprises)).ewm(halflife=500).mean().to_numpy() ** 2 + FLOOR
    habit = (usual / np.exp(np.log(usual).mean(axis=1, keepdims=True))) ** 0.7

    # Jumps that the other series did not share, as on earnings days, tend to come again in the same week of a quarter.
    jumps = np.clip(surprises**2 - np.median(surprises**2, axis=1, keepdims=True) - 6, 0, 40)
    echoes = np.zeros((rows + steps, series))
    offsets = np.arange(-8, 9)
    for centre, blur in ECHOES.items():
        weights = np.exp(-0.5 * (offsets / blur) ** 2)
        for lag, weight in zip(centre + offsets, weights / weights.sum() / len(ECHOES), strict=True):
            if steps <= lag < len(echoes):  # At a shorter lag, the jump would lie after the origin.
                echoes[lag:] += weight * jumps[: len(echoes) - lag]
    return sizes * habit[:, None] * np.sqrt(1 + 0.5 * echoes[panel.targets(np.arange(rows))])
