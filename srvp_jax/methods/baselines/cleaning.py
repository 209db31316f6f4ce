"""The rows that a baseline can learn from. Whether a row counts never depends on later values."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd
from jaxtyping import Int

from data_pipeline.panel import Panel
from data_pipeline.targets import Rows
from data_pipeline.volatility import off_peg, smooth


def _without(panel: Panel, cells: np.ndarray) -> Panel:
    table = pd.DataFrame(np.where(cells, np.nan, panel.table.to_numpy(float)), panel.dates, panel.table.columns)
    return replace(panel, table=table) if (cells & panel.observed).any() else panel


@lru_cache(maxsize=2)  # Each baseline asks about the same history and panel.
def usable(history: Panel, panel: Panel) -> tuple[Panel, Int[np.ndarray, "rows series"]]:
    """`panel` as a model of `history` sees it, and each series' count of values so far, which is 0 off a peg."""
    panel, broken = _cleaned(panel), np.zeros(panel.observed.shape, bool)
    if panel.target.stationary:
        typical = pd.DataFrame(_cleaned(history).moves, columns=history.series).abs().mean().reindex(panel.series)
        broken = np.isfinite(off_peg(panel.moves, typical.to_numpy()))
    panel = _without(panel, broken)
    return panel, np.where(broken, 0, panel.observed.cumsum(axis=0))


@lru_cache(maxsize=2)
def _cleaned(panel: Panel) -> Panel:
    """With gaps for a series' flat beginning, which says nothing of its moves, and for single wild levels."""
    moved = np.logical_or.accumulate(np.abs(panel.returns) > 0)
    first = panel.observed.cumsum(axis=0) == 1
    panel = _without(panel, ~(moved | (first & np.roll(moved, -1, axis=0))))
    if panel.target.stationary:
        return panel
    return _without(panel, panel.wild)


def seasons_back(steps: np.ndarray | int, season: int) -> np.ndarray:
    """The rows from each step back to the last known row at its point of the season."""
    return season * np.ceil(np.divide(steps, season)).astype(int)


def last_season(panel: Panel, season: int) -> pd.DataFrame:
    """The table, with each gap filled by the last value at that point of the season, or else by the last of all."""
    return panel.table.groupby(np.arange(len(panel)) % season).ffill().fillna(panel.table.ffill())


def filled(panel: Panel, season: int) -> Rows:
    """`panel.values`, but a gap follows the last season's pattern, at the latest level."""
    if season == 1 or panel.observed.all():
        return panel.values
    pattern = last_season(panel, season)
    rise = np.nan_to_num(smooth((panel.table - pattern.shift(season)).to_numpy(), 3))
    return np.where(panel.observed, panel.values, pattern.to_numpy() + rise)
