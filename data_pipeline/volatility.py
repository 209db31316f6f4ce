"""How large coming price moves will be: one regression on smoothed past returns, pooled over the series."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.targets import Rows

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
BREAK, BREAK_ROWS = 12, 60
"""Moves that average this many typical ones over this many rows have left their history behind, as off a peg."""
MAX_CASES = 1_000_000
"""Beyond this many pairs of a row and a series, rows are thinned out, so that a fit's memory is bounded."""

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


def thinned(rows: Origins, series: int) -> Origins:
    return rows[:: 1 + len(rows) * series // MAX_CASES]


def known_change(panel: Panel, origins: Origins) -> Sizes:
    """Of each step's log change, the part that lies before the origin."""
    start = np.minimum(panel.future_rows(origins) - panel.task.period, origins[:, None])
    return np.log(panel.levels[origins, None] / panel.levels[start])


def pooled_errors(history: Panel, walk: Callable[[Origins], tuple[Sizes, Sizes]]) -> Float[np.ndarray, "cases steps"]:
    """Of the log changes around the drift of a `walk`, in units of its width."""
    past = thinned(np.arange(WARM_UP - 1, len(history) - history.task.horizon), len(history.series))
    drift, width = walk(past)
    errors = np.log1p(history.outcomes[history.future_rows(past)] / 100) - known_change(history, past) - drift
    errors /= np.where(history.observed[past, None] & (width > 0), width, np.nan)
    return errors.swapaxes(1, 2).reshape(-1, history.task.horizon)


def off_peg(moves: Rows, typical: Float[np.ndarray, " series"]) -> Rows:
    """The recent size of a price's moves wherever its typical one says nothing, and NaN elsewhere.

    That is all along for a price that starts on a peg, and from the break on for one that outgrows its history.
    """
    sizes = np.abs(moves)
    pegged = pd.DataFrame(sizes[:WARM_UP]).sum(min_count=WARM_UP // 2).to_numpy() <= WARM_UP * FLOOR * typical
    outgrown = pd.DataFrame(sizes, copy=False).rolling(BREAK_ROWS, 1).sum().to_numpy() > BREAK * BREAK_ROWS * typical
    broken = pegged | np.logical_or.accumulate(outgrown)
    if not broken.any():
        return np.broadcast_to(np.nan, moves.shape)
    sizes[~np.logical_or.accumulate(broken & (sizes > 0))] = np.nan
    return np.where(broken, np.nan_to_num(smooth(sizes, TARGET_ROWS)), np.nan)


def _regressors(moves: Rows, rows: Origins | slice) -> Iterator[Float[np.ndarray, "rows #series"]]:
    """Logs of smoothed sizes and smoothed signed moves; their means over the series that still trade; a constant.

    They come one at a time, since each is worked out on all rows, and is then as large as the panel.
    """
    middle = smooth(np.abs(moves), SIZE_HALF_LIVES[len(SIZE_HALF_LIVES) // 2], 1)[rows] + FLOOR
    sizes = (np.log(smooth(np.abs(moves), half_life, 1)[rows] + FLOOR) for half_life in SIZE_HALF_LIVES)
    signed = (smooth(moves, half_life, 0)[rows] / middle for half_life in SIGN_HALF_LIVES)
    trading, means = smooth(np.isfinite(moves).astype(float), 5, 1)[rows] + 1e-9, []
    for own in chain(sizes, signed):
        means.append(np.average(own, axis=1, weights=trading, keepdims=True))
        yield own
    yield from (*means, np.ones_like(means[0]))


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
        moves = np.where(np.isnan(off_peg(history.moves, typical)), history.moves / typical, np.nan)
        ahead = pd.DataFrame(np.abs(moves)).rolling(TARGET_ROWS, TARGET_ROWS // 3).mean().to_numpy()[TARGET_ROWS - 1 :]

        rows = thinned(rows, len(typical))
        y = np.log(ahead[rows[:, None] + first] + FLOOR).swapaxes(1, 2)
        known = np.isfinite(y).all(axis=-1)
        x = np.stack([np.broadcast_to(one, known.shape)[known] for one in _regressors(moves, rows)], axis=-1)
        y = y[known]
        weights = np.linalg.solve(x.T @ x + SHRINKAGE * np.eye(x.shape[1]), x.T @ y)
        if known.any():  # Pegs alone leave nothing to fit.
            # The exponential of a mean log falls short of the mean. The constant makes that up.
            weights[-1] += np.log((np.exp(y) - FLOOR).sum(axis=0) / np.exp(x @ weights).sum(axis=0))
        return cls(typical, weights)

    def expected(self, panel: Panel, rows: Origins | slice = slice(None), steps: int | None = None) -> Sizes:
        """The expected absolute log return at the first `steps` after each of `rows`, from it and the rows before it.

        A price that is `off_peg` keeps its recent size, and is a gap to the regression, whose range it is far outside.
        """
        recent = off_peg(panel.moves, self.typical)
        regressors = _regressors(np.where(np.isnan(recent), panel.moves / self.typical, np.nan), rows)
        logs = sum(x[:, None] * weights[:steps, None] for x, weights in zip(regressors, self.weights, strict=True))
        return np.where(np.isnan(recent[rows, None]), np.exp(logs) * self.typical, recent[rows, None])
