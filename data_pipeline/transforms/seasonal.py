"""For series with a level and seasons: the departure from recent seasons, in units of its usual size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.targets import Paths, Rows
from data_pipeline.transforms.base import Futures, Numbers, Transform, Widths, recent_size
from data_pipeline.volatility import smooth

SEASONS = 3
"""The half-life, in seasons, of the pattern's memory."""


@dataclass(frozen=True)
class Seasonal(Transform):
    channels, targets = ("departure from the season",), ("level",)

    season: int
    unit: list[float]

    @classmethod
    def fit(cls, history: Panel) -> Self:
        season = history.season
        require(
            len(history) >= 2 * season,
            f"Too few rows: {len(history)} train, and a season of {season} needs twice that. Set --task.season.",
        )
        departures = cls(season, [1.0] * len(history.series)).encode(history)[..., 0]
        return cls(season, (2 * np.fmax(pd.DataFrame(departures).std(ddof=0), 1e-12)).tolist())

    def first_row(self, task: TaskConfig) -> int:
        return self.season

    def _pattern(self, panel: Panel) -> Rows:
        """At each row, the smoothed values at that place in the season, up to and including the row."""
        pattern = np.empty_like(panel.values)
        for place in range(self.season):
            pattern[place :: self.season] = smooth(panel.outcomes[place :: self.season], SEASONS)
        return np.where(np.isnan(pattern), panel.values, pattern)

    def encode(self, panel: Panel) -> Numbers:
        expected = pd.DataFrame(self._pattern(panel)).shift(self.season).to_numpy()
        return ((panel.outcomes - expected) / self.unit)[..., None]

    def decode(self, frames: Futures, panel: Panel, origins: Origins) -> Iterator[Paths]:
        pattern, memory = self._pattern(panel), 0.5 ** (1 / SEASONS)
        for origin, numbers in zip(origins, frames, strict=True):
            values = numbers[..., 0] * self.unit
            season = pattern[origin + 1 - self.season : origin + 1]
            expected = np.tile(np.where(np.isnan(season), panel.values[origin], season), (len(values), 1, 1))
            for step in range(values.shape[1]):
                place, departure = step % self.season, values[:, step].copy()
                values[:, step] += expected[:, place]
                expected[:, place] += (1 - memory) * departure
            yield values

    def widths(self, panel: Panel, origins: Origins) -> Widths:
        return recent_size(self.encode(panel)[..., 0] * self.unit, origins)
