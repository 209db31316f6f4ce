"""A panel of series on one calendar, and the values that are forecast from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from data_pipeline.covariates import SHARED, no_covariates
from data_pipeline.dates import future_dates
from data_pipeline.errors import UserError, require
from data_pipeline.settings import TaskConfig
from data_pipeline.targets import TARGETS, Paths, Rows, Target
from data_pipeline.wording import listed, moment

ENDED = 10  # rows: a series that is absent for fewer is on holiday, not late or ended

Origins = Int[np.ndarray, " origins"]
"""Row numbers, ascending. A forecast made at an origin may use that row and the ones before it."""
WILD = 50
"""In widths of the range that a series has held so far."""
SETTLED = 20
"""The values after which that range can be trusted."""


@dataclass(frozen=True, eq=False)
class Panel:
    table: pd.DataFrame
    """Ascending dates, and a column for each series. NaN in a gap, before a series starts, and after it ends."""
    task: TaskConfig = field(default_factory=TaskConfig)
    known: pd.DataFrame = field(default_factory=no_covariates)
    """Covariates that are known ahead. They may reach past the table's last date."""
    past: pd.DataFrame = field(default_factory=no_covariates)
    """Covariates that are known only up to an origin."""

    def __post_init__(self) -> None:
        self.target.check(self.table)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def target(self) -> Target:
        return TARGETS[self.task.target](self.task)

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.table.index

    @property
    def series(self) -> tuple[str, ...]:
        return tuple(self.table.columns)

    @property
    def season(self) -> int:
        """The rows in a season; 1 if there is none."""
        return self.target.season(self.dates)

    @cached_property
    def observed(self) -> Bool[np.ndarray, "rows series"]:
        return self.table.notna().to_numpy()

    @cached_property
    def levels(self) -> Rows:
        """The table, with each gap filled by the last value before it."""
        return self.table.ffill().to_numpy(float)

    @property
    def returns(self) -> Rows:
        """From row to row: the log returns of prices, or the differences of other series. NaN in the first row."""
        return self.target.returns(self.levels)

    @cached_property
    def moves(self) -> Rows:
        """`returns` for estimating their size: NaN in a gap, and scaled to one row's worth just after it."""
        rows = pd.DataFrame(np.where(self.observed, np.arange(len(self))[:, None], np.nan))
        return self.returns / np.sqrt(rows - rows.ffill().shift()).to_numpy()

    @cached_property
    def values(self) -> Rows:
        """What methods see and forecast; NaN only in a series' first `task.first_value` rows, and before them."""
        return self.target.values(self.table.ffill()).to_numpy(float)

    @cached_property
    def outcomes(self) -> Rows:
        """What is scored: `values`, but NaN wherever one rests on a filled gap."""
        return self.target.values(self.table).to_numpy(float)

    @cached_property
    def started(self) -> Bool[np.ndarray, "rows series"]:
        """Only a series that has a value at an origin is forecast from it."""
        return np.isfinite(self.values)

    @cached_property
    def wild(self) -> Bool[np.ndarray, "rows series"]:
        """Levels far outside the range so far. A value extends that once two rows have held it, so a jump loses one."""
        before = np.roll(self.levels, 1, axis=0)
        before[0] = np.nan
        low = np.fmin.accumulate(np.maximum(self.levels, before))
        high = np.fmax.accumulate(np.minimum(self.levels, before))
        beyond = np.maximum(self.levels - high, low - self.levels)
        return (beyond > WILD * (high - low)) & (high > low) & (self.observed.cumsum(axis=0) > SETTLED)

    def future_rows(self, origins: Origins) -> Int[np.ndarray, "origins steps"]:
        """The rows that are forecast from each origin."""
        return origins[:, None] + np.arange(1, self.task.horizon + 1)

    def join(self, origin: int, returns: Paths) -> Paths:
        """The values that follow from future `returns`, joined to the levels that are known at the origin."""
        return self.target.join(self.levels[: origin + 1], returns)

    def rows(self, start: int, stop: int) -> Panel:
        """Rows `start` to `stop - 1`. A gap in the first of them is filled from before it."""
        table = self.table.iloc[start:stop]
        if start and table.iloc[0].isna().any():
            table = table.copy()
            table.iloc[0] = self.levels[start]
        return replace(self, table=table, past=self.past.loc[: table.index[-1]])

    def select(self, series: Sequence[str]) -> Panel:
        missing = [name for name in series if name not in self.table]
        require(not missing, f"The data lack these series: {', '.join(missing)}.")
        return replace(self, table=self.table[list(series)])

    def extended(self) -> Panel:
        """With an empty row for each step after the last, so that the last row can be an origin."""
        given = self.known.index[self.known.index > self.dates[-1]][: self.task.horizon]
        dates = self.dates.append(given.as_unit(self.dates.unit))
        dates = dates.append(future_dates(dates, self.task.horizon - len(given))).rename(self.dates.name)
        return replace(self, table=self.table.reindex(dates))

    def require_known(self) -> None:
        """Refuses a forecast from the last row that lacks a known covariate, unless for a series that has ended."""
        running = [SHARED, *self.table.columns[self.observed[-ENDED:].any(axis=0)]]
        ahead = self.known.loc[:, self.known.columns.isin(running, level=1)].reindex(self.extended().dates[len(self) :])
        for name in ahead.columns[ahead.isna().any()].unique(0):
            empty = ahead[name].isna()
            whose = "" if SHARED in empty else f" of {listed(empty.columns[empty.any()], 3)}"
            raise UserError(
                f"The forecast needs {name}{whose} on {listed(map(moment, ahead.index[empty.any(axis=1)]), 4)}. Add a "
                "row for each of these dates, with the known covariates filled in and the series empty."
            )
