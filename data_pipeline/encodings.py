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
from data_pipeline.volatility import Rows, Sizes, Volatility, off_peg, smooth, unknown_days

Numbers = Float[np.ndarray, "rows series channels"]
Decoder = Callable[[int, Float[np.ndarray, "samples steps series channels"]], Float[np.ndarray, "samples steps series"]]
"""From an origin and the numbers in sampled frames to the task's values."""

RECENT_ROWS = 20
"""The half-life of the smoothed size of a series' moves."""


@dataclass(frozen=True)
class Widths:
    """An array whose rows are worked out as they are read. All of them would take `steps` times the panel's memory."""

    at: Callable[[int], Float[np.ndarray, "steps series"]]
    shape: tuple[int, int, int]
    """Rows, steps and series."""

    def __getitem__(self, row: int) -> Float[np.ndarray, "steps series"]:
        return self.at(row)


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
    return Widths(lambda row: np.tile(size[row], (horizon, 1)), (len(size), horizon, size.shape[1]))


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
    BLOCK_CELLS: ClassVar[int] = 2**21
    """All steps' sizes are kept for this many values at a time, or a tenth of the rows."""

    typical: list[float]
    weights: list[list[float]]

    @classmethod
    def fit(cls, training: Panel) -> Self:
        require(training.task.prices, "The daily encoding is for prices. For levels, use configs/series.py.")
        volatility = Volatility.fit(training)
        return cls(volatility.typical.tolist(), volatility.weights.tolist())

    @lru_cache(maxsize=1)  # noqa: B019 (it holds on to one panel, which a forecast asks about several times)
    def _expected(self, panel: Panel, rows: range) -> tuple[Rows, Sizes, Rows]:
        """The size of the next return after every row; and after `rows`, that of each coming one, and their drift."""
        volatility, block = Volatility(np.array(self.typical), np.array(self.weights)), np.array(rows)
        pooled = volatility.expected(panel, steps=1)[:, 0]
        surprises = habits.surprises(panel, pooled)
        factor = habits.asymmetry(surprises) * habits.shape(surprises)
        echoes, lead = habits.echoes(surprises, panel.task.horizon), habits.lead(surprises)[block]
        sizes = volatility.expected(panel, block) * factor[block, None] * echoes[panel.future_rows(block)]
        return pooled * factor * echoes[1 : len(panel) + 1], sizes, lead * sizes.mean(axis=1)

    def _block(self, panel: Panel, row: int) -> range:
        length = max(self.BLOCK_CELLS // len(panel.series), len(panel) // 10)
        stop = row + 1 + (len(panel) - 1 - row) % length
        return range(max(stop - length, 0), stop)

    def _after(self, panel: Panel) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
        """The sizes and the drift after a row. The last block's are ready at once, and stay so."""
        last = self._block(panel, len(panel) - 1)
        ready = self._expected(panel, last)[1:]

        def after(row: int) -> tuple[np.ndarray, np.ndarray]:
            rows = self._block(panel, row)
            sizes, drift = ready if rows == last else self._expected(panel, rows)[1:]
            return sizes[row - rows.start], drift[row - rows.start]

        return after

    def encode(self, panel: Panel) -> Numbers:
        size, typical = self._expected(panel, self._block(panel, len(panel) - 1))[0], np.array(self.typical)
        usual = np.log(np.where(np.isnan(off_peg(panel.moves, typical)), size / typical, 1))
        return np.stack([habits.surprises(panel, size) / self.RETURN_UNIT, usual], axis=-1)

    def decoder(self, panel: Panel) -> Decoder:
        after = self._after(panel)

        def decode(origin: int, numbers: np.ndarray) -> np.ndarray:
            sizes, drift = after(origin)
            # Direction cannot be learned from these frames, so each path is paired with its mirror image.
            moves = numbers[..., 0] - numbers[..., 0].mean(axis=0)
            moves = np.concatenate([moves, -moves]) * self.RETURN_UNIT * sizes
            return panel.join(origin, drift + moves)

        return decode

    def widths(self, panel: Panel) -> Widths:
        days, after = unknown_days(panel.task), self._after(panel)
        return Widths(lambda row: 100 * np.sqrt(days @ after(row)[0] ** 2), (len(panel), len(days), len(panel.series)))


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
