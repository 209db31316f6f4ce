"""For prices: the day's log return in units of its expected size, and how that size compares with the usual."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from data_pipeline import adjustments
from data_pipeline.panel import Origins, Panel
from data_pipeline.targets import Paths, Rows
from data_pipeline.transforms.base import Futures, Numbers, Transform, Widths
from data_pipeline.volatility import Sizes, Volatility, off_peg, unknown_days

RETURN_UNIT = 2.5
"""Tiles saturate at 6.2 of these, which is some fifteen typical moves."""


@dataclass(frozen=True, eq=False)
class Daily(Transform):
    channels, targets, paths = ("return", "volatility"), ("change",), 2

    typical: list[float]
    weights: list[list[float]]

    @classmethod
    def fit(cls, history: Panel) -> Self:
        volatility = Volatility.fit(history)
        return cls(volatility.typical.tolist(), volatility.weights.tolist())

    @property
    def _volatility(self) -> Volatility:
        return Volatility(np.array(self.typical), np.array(self.weights))

    @lru_cache(maxsize=1)  # noqa: B019 (it holds on to one panel, which a forecast asks about several times)
    def _by_row(self, panel: Panel) -> tuple[Rows, Rows, Rows, Rows]:
        """The size of the next return after every row, the two factors in it, and the drift."""
        pooled = self._volatility.expected(panel, steps=1)[:, 0]
        surprises = adjustments.surprises(panel, pooled)
        factor = adjustments.asymmetry(surprises) * adjustments.shape(surprises)
        jumps = adjustments.recurring_jumps(surprises, panel.task.horizon)
        return pooled * factor * jumps[1 : len(panel) + 1], factor, jumps, adjustments.excess_drift(surprises)

    def _sizes(self, panel: Panel, origins: Origins) -> Sizes:
        _, factor, jumps, _ = self._by_row(panel)
        return self._volatility.expected(panel, origins) * factor[origins, None] * jumps[panel.future_rows(origins)]

    def encode(self, panel: Panel) -> Numbers:
        size, typical = self._by_row(panel)[0], np.array(self.typical)
        usual = np.log(np.where(np.isnan(off_peg(panel.moves, typical)), size / typical, 1))
        return np.stack([adjustments.surprises(panel, size) / RETURN_UNIT, usual], axis=-1)

    def decode(self, frames: Futures, panel: Panel, origins: Origins) -> Iterator[Paths]:
        """Sampled returns are scaled back, and joined to the prices that are known."""
        for origin, numbers, sizes in zip(origins, frames, self._sizes(panel, origins), strict=True):
            # Direction cannot be learned from these frames, so each path is paired with its mirror image.
            moves = numbers[..., 0] - numbers[..., 0].mean(axis=0)
            drift = self._by_row(panel)[3][origin] * sizes.mean(axis=0)
            yield panel.join(origin, drift + np.concatenate([moves, -moves]) * RETURN_UNIT * sizes)

    def widths(self, panel: Panel, origins: Origins) -> Widths:
        return 100 * np.sqrt(unknown_days(panel.task) @ self._sizes(panel, origins) ** 2)
