"""What the tiles show. An encoding turns a panel into numbers for the heatmap, and sampled numbers into forecasts.

Each is fitted on the training rows, is stored with the run, and at any row uses only that row and earlier ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline import habits
from data_pipeline.dates import season_of
from data_pipeline.errors import require
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.volatility import Volatility, smooth, unknown_days

Numbers = Float[np.ndarray, "rows series channels"]
Decoder = Callable[[int, Float[np.ndarray, "samples steps series channels"]], Float[np.ndarray, "samples steps series"]]
"""From an origin and the numbers in sampled frames to the task's values."""
Widths = Float[np.ndarray, "rows steps series"]

RECENT_ROWS = 20
"""The half-life of the smoothed size of a series' moves."""


class Encoding(Protocol):
    """A dataclass of plain lists and numbers, which a run stores as JSON."""

    channels: ClassVar[int]

    def first_row(self, task: TaskConfig) -> int:
        """The first row that has a frame."""
        return task.first_value

    @classmethod
    def fit(cls, training: Panel) -> Self: ...

    def encode(self, panel: Panel) -> Numbers: ...

    def decoder(self, panel: Panel) -> Decoder: ...

    def widths(self, panel: Panel) -> Widths:
        """The size of the errors to expect after each row, up to a factor for each step, which calibration finds."""
        ...


def _recent_size(moves: Float[np.ndarray, "rows series"], horizon: int) -> Widths:
    sizes = np.abs(moves)
    size = np.nan_to_num(0.8 * smooth(sizes, RECENT_ROWS) + 0.2 * pd.DataFrame(sizes).expanding().mean())
    return np.broadcast_to(size[:, None], (len(size), horizon, size.shape[1]))


@dataclass(frozen=True)
class Paper(Encoding):
    """The task's values as they are: for prices, the change in percent."""

    channels: ClassVar[int] = 1

    @classmethod
    def fit(cls, training: Panel) -> Self:
        require(training.task.prices, "The paper's encoding is for prices. For levels, use configs/series.py.")
        return cls()

    def encode(self, panel: Panel) -> Numbers:
        return panel.values[..., None]

    def decoder(self, panel: Panel) -> Decoder:
        return lambda origin, numbers: numbers[..., 0]

    def widths(self, panel: Panel) -> Widths:
        return _recent_size(100 * panel.moves, panel.task.horizon)


@dataclass(frozen=True, eq=False)
class Daily(Encoding):
    """Two channels: the day's log return in units of its expected size, and how that size compares with the usual.

    Sampled returns are scaled back, and joined to the prices that are known.
    """

    channels: ClassVar[int] = 2
    RETURN_UNIT: ClassVar[float] = 2.5
    """Tiles saturate at 6.2 of these, which is some fifteen typical moves."""

    typical: list[float]
    weights: list[list[float]]

    @classmethod
    def fit(cls, training: Panel) -> Self:
        require(training.task.prices, "The daily encoding is for prices. For levels, use configs/series.py.")
        volatility = Volatility.fit(training)
        return cls(volatility.typical.tolist(), volatility.weights.tolist())

    @lru_cache(maxsize=1)  # noqa: B019 (it holds on to one panel, which a forecast asks about several times)
    def _expected(self, panel: Panel) -> tuple[Widths, Float[np.ndarray, "rows series"]]:
        """The size of each coming return, and their drift."""
        pooled = Volatility(np.array(self.typical), np.array(self.weights)).expected(panel)
        surprises = habits.surprises(panel, pooled)
        factor = habits.asymmetry(surprises) * habits.shape(surprises)
        sizes = pooled * factor[:, None] * habits.echoes(surprises, panel.task.horizon)
        return sizes, habits.lead(surprises) * sizes.mean(axis=1)

    def encode(self, panel: Panel) -> Numbers:
        sizes, _ = self._expected(panel)
        return np.stack([habits.surprises(panel, sizes) / self.RETURN_UNIT, np.log(sizes[:, 0] / self.typical)], -1)

    def decoder(self, panel: Panel) -> Decoder:
        sizes, drift = self._expected(panel)

        def decode(origin: int, numbers: np.ndarray) -> np.ndarray:
            # Direction cannot be learned from these frames, so each path is paired with its mirror image.
            moves = numbers[..., 0] - numbers[..., 0].mean(axis=0)
            moves = np.concatenate([moves, -moves]) * self.RETURN_UNIT * sizes[origin]
            return panel.join(origin, drift[origin] + moves)

        return decode

    def widths(self, panel: Panel) -> Widths:
        sizes, _ = self._expected(panel)
        return 100 * np.sqrt(unknown_days(panel.task) @ sizes**2)


@dataclass(frozen=True)
class Seasonal(Encoding):
    """For series with a level and seasons: the departure from recent seasons, in units of its usual size."""

    channels: ClassVar[int] = 1
    SEASONS: ClassVar[float] = 3
    """The half-life, in seasons, of the pattern's memory."""

    season: int
    unit: list[float]

    @classmethod
    def fit(cls, training: Panel) -> Self:
        require(not training.task.prices, "The seasonal encoding is for levels. Give --task.target level.")
        season = season_of(training.dates, training.task)
        require(
            len(training) >= 2 * season,
            f"Too few rows: {len(training)} train, and a season of {season} needs twice that. Set --task.season.",
        )
        departures = cls(season, [1.0] * len(training.series)).encode(training)[..., 0]
        return cls(season, (2 * np.fmax(pd.DataFrame(departures).std(ddof=0), 1e-12)).tolist())

    def first_row(self, task: TaskConfig) -> int:
        return self.season

    def _pattern(self, panel: Panel) -> Float[np.ndarray, "rows series"]:
        """At each row, the smoothed values at that place in the season, up to and including the row."""
        pattern = np.empty_like(panel.values)
        for place in range(self.season):
            pattern[place :: self.season] = smooth(panel.outcomes[place :: self.season], self.SEASONS)
        return np.where(np.isnan(pattern), panel.values, pattern)

    def encode(self, panel: Panel) -> Numbers:
        expected = pd.DataFrame(self._pattern(panel)).shift(self.season).to_numpy()
        return ((panel.outcomes - expected) / self.unit)[..., None]

    def decoder(self, panel: Panel) -> Decoder:
        pattern, memory = self._pattern(panel), 0.5 ** (1 / self.SEASONS)

        def decode(origin: int, numbers: np.ndarray) -> np.ndarray:
            values = numbers[..., 0] * self.unit
            expected = np.tile(pattern[origin + 1 - self.season : origin + 1], (len(values), 1, 1))
            for step in range(values.shape[1]):
                place, departure = step % self.season, values[:, step].copy()
                values[:, step] += expected[:, place]
                expected[:, place] += (1 - memory) * departure
            return values

        return decode

    def widths(self, panel: Panel) -> Widths:
        return _recent_size(self.encode(panel)[..., 0] * self.unit, panel.task.horizon)


ENCODINGS: dict[str, type[Encoding]] = {"paper": Paper, "daily": Daily, "seasonal": Seasonal}
