"""For prices: the day's log return in units of its expected size, and how that size compares with the usual."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from data_pipeline.adjustments import Adjusted, surprises
from data_pipeline.panel import Origins, Panel
from data_pipeline.targets import Paths
from data_pipeline.transforms.base import Futures, Numbers, Transform, Widths
from data_pipeline.volatility import Volatility, unknown_days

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

    @lru_cache(maxsize=1)  # noqa: B019 (it holds on to one panel, which a forecast asks about several times)
    def adjusted(self, panel: Panel) -> Adjusted:
        return Adjusted(Volatility(np.array(self.typical), np.array(self.weights)), panel)

    def encode(self, panel: Panel) -> Numbers:
        adjusted = self.adjusted(panel)
        usual = np.log(np.where(adjusted.usual, adjusted.next_size / self.typical, 1))
        return np.stack([surprises(panel, adjusted.next_size) / RETURN_UNIT, usual], axis=-1)

    def decode(self, frames: Futures, panel: Panel, origins: Origins) -> Iterator[Paths]:
        """Sampled returns are scaled back, and joined to the prices that are known."""
        for origin, numbers, sizes, drift in zip(origins, frames, *self.adjusted(panel).after(origins), strict=True):
            # Direction cannot be learned from these frames, so each path is paired with its mirror image.
            moves = numbers[..., 0] - numbers[..., 0].mean(axis=0)
            yield panel.join(origin, drift + np.concatenate([moves, -moves]) * RETURN_UNIT * sizes)

    def widths(self, panel: Panel, origins: Origins) -> Widths:
        return 100 * np.sqrt(unknown_days(panel.task) @ self.adjusted(panel).after(origins)[0] ** 2)
