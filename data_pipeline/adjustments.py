"""What a volatility regression that is pooled over the series misses: adjustments for each series.

All are running estimates from the surprises so far, so they store nothing and use no later row.
"""

import numpy as np
import pandas as pd

from data_pipeline.panel import Origins, Panel
from data_pipeline.volatility import (
    BREAK,
    BREAK_ROWS,
    FLOOR,
    Rows,
    Sizes,
    Volatility,
    off_peg,
    pooled_errors,
    smooth,
    unknown_days,
)

LARGEST = 4
"""In expected sizes. A larger move counts as this much, so that one crash does not set an adjustment."""
JUMP_LAGS = {63: 4, 126: 4, 189: 4, 252: 2, 504: 2, 756: 2}
"""Trading days in a quarter, and so on to three years, and how many days early or late a jump may come again."""
DRIFT_SHARE = 0.5
"""Of a series' drift above the others', only part comes again."""
SHARED_DRIFT = 0.75
"""The same, of the drift that all series share."""
RISK_PREMIUM, REVERSAL = 0.08, 0.1


def surprises(panel: Panel, sizes: Rows) -> Rows:
    """Each move in units of the size that was expected of it the day before; NaN where no move was expected."""
    before = np.roll(sizes, 1, axis=0)
    before[before == 0] = np.nan
    most = BREAK * BREAK_ROWS  # The move that ends a peg has no bound of its own.
    return (panel.moves / before).clip(-most, most)


def _running_mean(values: Rows, prior_rows: float, prior: float = 0) -> Rows:
    return (np.nancumsum(values, axis=0) + prior_rows * prior) / (np.isfinite(values).cumsum(axis=0) + prior_rows)


def asymmetry(surprises: Rows) -> Rows:
    """A factor on the size. Falls stir stock indices more than the pooled regression says, and bonds or gold less."""
    moves = surprises.clip(-LARGEST, LARGEST)
    trend = pd.DataFrame(np.nan_to_num(moves)).ewm(halflife=10, adjust=False).mean().to_numpy()
    trend = trend - _running_mean(trend, 0)
    excess = np.abs(moves) / _running_mean(np.abs(moves), 5, 1) - 1
    before = np.where(np.isfinite(excess), np.roll(trend, 1, axis=0), 0)
    slope = np.nancumsum(before * excess, axis=0) / ((before**2).cumsum(axis=0) + 20)  # A ridge regression.
    return np.exp(slope * trend)


def shape(surprises: Rows) -> Rows:
    """A factor on the size. A series whose size lies mostly in rare jumps needs narrower deciles than the others."""
    usual = smooth(np.sqrt(np.abs(surprises)), 500, 0.9) ** 2 + FLOOR
    return (usual / np.exp(np.log(usual).mean(axis=1, keepdims=True))) ** 0.7


def recurring_jumps(surprises: Rows, steps: int) -> Rows:
    """A factor on the size of each row's move, and of `steps` more rows', that is known `steps` rows before.

    Jumps that others did not share, as on earnings days, recur in that week of a quarter.
    """
    squares = pd.DataFrame(surprises**2)
    jumps = (squares.sub(squares.median(axis=1), axis=0) - 6).clip(0, 40).fillna(0).to_numpy()
    due = np.zeros((len(jumps) + steps, jumps.shape[1]))
    offsets = np.arange(-8, 9)
    for centre, blur in JUMP_LAGS.items():
        weights = np.exp(-0.5 * (offsets / blur) ** 2)
        for lag, weight in zip(centre + offsets, weights / weights.sum() / len(JUMP_LAGS), strict=True):
            if steps <= lag < len(due):  # At a shorter lag, the jump would lie after the origin.
                due[lag:] += weight * jumps[: len(due) - lag]
    return np.sqrt(1 + 0.5 * due)


def excess_drift(surprises: Rows) -> Rows:
    """A series' drift above the others', in expected sizes. Calibration finds the drift that they share."""
    mean = _running_mean(surprises.clip(-LARGEST, LARGEST), 250)
    return DRIFT_SHARE * (mean - np.median(mean, axis=1, keepdims=True))


class Adjusted:
    """What `volatility` expects of a panel, with the adjustments."""

    def __init__(self, volatility: Volatility, panel: Panel) -> None:
        self.volatility, self.panel = volatility, panel
        pooled = volatility.expected(panel, steps=1)[:, 0]
        # A price that is off a peg, or new, has no typical size. It gets no adjustment, and has no say in the others'.
        self.usual = np.isnan(off_peg(panel.moves, volatility.typical))
        self.surprises = moves = np.where(self.usual, surprises(panel, pooled), np.nan)
        self.factor, self.drift = asymmetry(moves) * shape(moves), excess_drift(moves)
        self.jumps = recurring_jumps(moves, panel.task.horizon)
        self.next_size: Rows = pooled * self.factor * self.jumps[1 : len(panel) + 1]

    def after(self, origins: Origins) -> tuple[Sizes, Rows]:
        """The size of each coming log return, and their drift."""
        sizes = self.volatility.expected(self.panel, origins)
        sizes *= self.factor[origins, None] * self.jumps[self.panel.future_rows(origins)]
        return sizes, self.drift[origins] * sizes.mean(axis=1)

    def walk(self, origins: Origins) -> tuple[Sizes, Sizes]:
        """The drift and the width of the part of each step's log change that is still to come."""
        (sizes, drift), days = self.after(origins), unknown_days(self.panel.task)
        # Prices have tended to rise faster when they were volatile, and after the market fell.
        size = sizes.mean(axis=1)
        market = smooth(np.nan_to_num(self.surprises.clip(-LARGEST, LARGEST)).mean(axis=1, keepdims=True), 5, 0)
        premium = RISK_PREMIUM * np.log(size / self.volatility.typical + FLOOR) - REVERSAL * market[origins]
        drift += size * premium * self.usual[origins]
        return days.sum(axis=1, keepdims=True) * drift[:, None], np.sqrt(days @ sizes**2)


def adjusted_errors(volatility: Volatility, history: Panel, drift_share: float = SHARED_DRIFT) -> np.ndarray:
    """The `pooled_errors` of the adjusted walk, with that share of their median."""
    errors = pooled_errors(history, Adjusted(volatility, history).walk)
    return errors - (1 - drift_share) * np.nanmedian(errors, axis=0)
