"""A panel of series on one calendar, and the values that are forecast from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from data_pipeline.errors import UserError, require
from data_pipeline.settings import TaskConfig

Origins = Int[np.ndarray, " origins"]
"""Row numbers, ascending. A forecast made at an origin may use that row and the ones before it."""


@dataclass(frozen=True, eq=False)
class Panel:
    """`table` has ascending dates, a column for each series, a full first row, and NaN where nothing was observed."""

    table: pd.DataFrame
    task: TaskConfig = field(default_factory=TaskConfig)

    def __post_init__(self) -> None:
        if self.task.prices and (bad := np.argwhere(self.table.to_numpy() <= 0)).size:
            row, column = bad[0]
            raise UserError(
                f"Prices must be positive, but {self.series[column]} is {self.table.iat[row, column]:g} on "
                f"{self.dates[row].date()}. Empty that cell to make it a gap, or end the data before it. "
                "For series that are not prices, train with configs/series.py."
            )

    def __len__(self) -> int:
        return len(self.table)

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.table.index

    @property
    def series(self) -> tuple[str, ...]:
        return tuple(self.table.columns)

    @cached_property
    def levels(self) -> Float[np.ndarray, "rows series"]:
        """The table, with each gap filled by the last value before it."""
        return self.table.ffill().to_numpy(float)

    @property
    def returns(self) -> Float[np.ndarray, "rows series"]:
        """Log returns of prices from row to row; NaN in the first row."""
        return np.diff(np.log(self.levels), axis=0, prepend=np.nan)

    @cached_property
    def moves(self) -> Float[np.ndarray, "rows series"]:
        """`returns` for estimating their size: NaN in a gap, and scaled to one row's worth just after it."""
        rows = pd.DataFrame(np.where(self.table.notna(), np.arange(len(self))[:, None], np.nan))
        return self.returns / np.sqrt(rows - rows.ffill().shift()).to_numpy()

    @cached_property
    def values(self) -> Float[np.ndarray, "rows series"]:
        """What methods see and forecast; NaN only before `task.first_value`."""
        return self._values_of(self.table.ffill())

    @cached_property
    def outcomes(self) -> Float[np.ndarray, "rows series"]:
        """What is scored: `values`, but NaN wherever one rests on a filled gap."""
        return self._values_of(self.table)

    def _values_of(self, table: pd.DataFrame) -> Float[np.ndarray, "rows series"]:
        return (100 * (table / table.shift(self.task.period) - 1) if self.task.prices else table).to_numpy(float)

    def targets(self, origins: Origins) -> Int[np.ndarray, "origins steps"]:
        """The rows that are forecast from each origin."""
        return origins[:, None] + np.arange(1, self.task.horizon + 1)

    def join(
        self, origin: int, returns: Float[np.ndarray, "*paths steps series"]
    ) -> Float[np.ndarray, "*paths steps series"]:
        """The changes that follow from future log returns, joined to the prices that are known at the origin."""
        period = self.task.period
        known = np.log(self.levels[origin - period + 1 : origin + 1] / self.levels[origin])
        known = np.broadcast_to(known, (*returns.shape[:-2], *known.shape))
        path = np.concatenate([known, returns.cumsum(axis=-2)], axis=-2)
        return 100 * np.expm1(path[..., period:, :] - path[..., :-period, :])

    def rows(self, start: int, stop: int) -> "Panel":
        """Rows `start` to `stop - 1`. A gap in the first of them is filled from before it."""
        table = self.table.iloc[start:stop]
        if table.iloc[0].isna().any():
            table = table.copy()
            table.iloc[0] = self.levels[start]
        return Panel(table, self.task)

    def select(self, series: Sequence[str]) -> "Panel":
        missing = [name for name in series if name not in self.table]
        require(not missing, f"The data lack these series: {', '.join(missing)}.")
        return Panel(self.table[list(series)], self.task)
