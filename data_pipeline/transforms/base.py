"""What every transform does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.panel import Origins, Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.targets import Paths, Rows
from data_pipeline.volatility import smooth

Numbers = Float[np.ndarray, "rows series channels"]
Futures = Iterable[Float[np.ndarray, "samples steps series channels"]]
"""For each origin, the numbers in its sampled frames."""
Widths = Float[np.ndarray, "origins #steps series"]

RECENT_ROWS = 20
"""The half-life of the smoothed size of a series' moves."""


class Transform(ABC):
    """Its attributes are plain lists and numbers, which a run stores as JSON. At any row it uses no later one."""

    channels: ClassVar[tuple[str, ...]] = ("value",)
    """What each channel of a frame shows."""
    targets: ClassVar[tuple[str, ...]] = ("change", "level")
    """The kinds of task that it suits."""
    paths: ClassVar[int] = 1
    """The paths that it decodes from each sample."""

    @classmethod
    def fit(cls, history: Panel) -> Self:
        return cls()

    def with_series(self, history: Panel) -> Self:
        """For a history that has the series that it was fitted on, and more after them."""
        return self.fit(history)

    @abstractmethod
    def encode(self, panel: Panel) -> Numbers:
        """Tiles saturate at about 6 on either side of zero. NaN stands for nothing to show."""

    @abstractmethod
    def decode(self, frames: Futures, panel: Panel, origins: Origins) -> Iterator[Paths]:
        """For each origin, samples of the task's values."""

    def layout_moves(self, history: Panel) -> Rows:
        """A learned layout puts together the series for which these correlate."""
        return history.returns

    def first_row(self, task: TaskConfig) -> int:
        """The first row that has a frame."""
        return task.first_value

    def widths(self, panel: Panel, origins: Origins) -> Widths:
        """The size of the errors to expect, up to a factor for each step, which calibration finds."""
        return recent_size(panel.moves, origins)


def recent_size(moves: Rows, origins: Origins) -> Widths:
    sizes = np.abs(moves)
    return np.nan_to_num(0.8 * smooth(sizes, RECENT_ROWS) + 0.2 * pd.DataFrame(sizes).expanding().mean())[origins, None]
