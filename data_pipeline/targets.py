"""What is forecast from a panel: the changes of prices, or the series' own levels. All that differs is here."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.dates import season_of
from data_pipeline.errors import UserError
from data_pipeline.settings import TaskConfig
from data_pipeline.wording import moment

Rows = Float[np.ndarray, "rows series"]
Paths = Float[np.ndarray, "*paths steps series"]

DECILES = np.arange(1, 10) / 10
QUANTILE_LEVELS = np.array([0.01, 0.025, 0.05, *DECILES, 0.95, 0.975, 0.99])
"""Of the quantiles that are forecast: the deciles, and the tails on either side of them."""


@dataclass(frozen=True)
class Level:
    """The series themselves."""

    words: ClassVar[str] = "series that are not prices"
    traded: ClassVar[bool] = False
    """Whether rows come from a market: its closed days are then no gaps, and a jump may be a split."""
    stationary: ClassVar[bool] = False
    """Whether the values keep to one mean, with no trend to model."""
    task: TaskConfig

    @property
    def overlap(self) -> int:
        """The steps whose values are partly known at the origin."""
        return 0

    def unit(self, levels: bool = False) -> str:
        return "value"

    def season(self, dates: pd.DatetimeIndex) -> int:
        return season_of(dates, self.task)

    def check(self, table: pd.DataFrame) -> None:
        """Any number will do."""

    def values(self, table: pd.DataFrame) -> pd.DataFrame:
        return table

    def returns(self, levels: Rows) -> Rows:
        """The moves from row to row; NaN in the first."""
        return np.diff(levels, axis=0, prepend=np.nan)

    def join(self, known: Rows, returns: Paths) -> Paths:
        """The values that follow from future `returns`, after the `known` levels."""
        return known[-1] + returns.cumsum(axis=-2)

    def levels(self, known: Rows, values: Paths) -> Paths:
        """The levels that follow from future `values`, after the `known` ones."""
        return values

    def lowest(self, levels: Rows) -> Rows:
        """After each row, the least that a forecast may say: zero for a series that has never been negative."""
        return np.where(np.logical_or.accumulate(levels < 0), -np.inf, 0)


@dataclass(frozen=True)
class Change:
    """The change of prices in percent, over `task.period` rows. Its members mean what `Level`'s do."""

    words: ClassVar[str] = "prices"
    traded: ClassVar[bool] = True
    stationary: ClassVar[bool] = True
    task: TaskConfig

    @property
    def overlap(self) -> int:
        return self.task.period - 1

    def unit(self, levels: bool = False) -> str:
        return "price" if levels else f"{self.task.period}-row change, %"

    def season(self, dates: pd.DatetimeIndex) -> int:
        return 1

    def check(self, table: pd.DataFrame) -> None:
        for row, column in np.argwhere(table.to_numpy() <= 0)[:1]:
            raise UserError(
                f"Prices must be positive, but {table.columns[column]} is {table.iat[row, column]:g} on "
                f"{moment(table.index[row])}. Empty that cell to make it a gap, or end the data before it. "
                "For series that are not prices, train with configs/series.py."
            )

    def values(self, table: pd.DataFrame) -> pd.DataFrame:
        return 100 * (table / table.shift(self.task.period) - 1)

    def returns(self, levels: Rows) -> Rows:
        """Log returns."""
        return np.diff(np.log(levels), axis=0, prepend=np.nan)

    def join(self, known: Rows, returns: Paths) -> Paths:
        period = self.task.period
        start = np.log(known[-period:] / known[-1])
        path = np.concatenate([np.broadcast_to(start, (*returns.shape[:-2], *start.shape)), returns.cumsum(-2)], -2)
        return 100 * np.expm1(path[..., period:, :] - path[..., :-period, :])

    def levels(self, known: Rows, values: Paths) -> Paths:
        """A change is from the price a period earlier: at first a known one, and later one of the path's own."""
        period = self.task.period
        prices = list(known[-period:])
        for changes in np.moveaxis(values, -2, 0):
            prices.append(prices[-period] * (1 + changes / 100))
        return np.stack(prices[period:], axis=-2)

    def lowest(self, levels: Rows) -> Rows:
        return np.broadcast_to(-100.0, levels.shape)


Target = Level | Change
TARGETS: dict[str, type[Target]] = {"change": Change, "level": Level}
