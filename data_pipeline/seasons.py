"""Which earlier rows are like a row, by the calendar; and a series' profile, its smoothed values at such rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from data_pipeline.dates import DAY

Keys = Int[np.ndarray, " rows"]
"""Rows with the same key are at the same place in a cycle."""
WEEKS_YEAR = 364
"""In days: a year that keeps the weekday."""
QUICK, SLOW = 0.25, 0.05
"""The weight of a profile's newest cycle."""


class Calendar(NamedTuple):
    """The cycles that a history is long enough to show."""

    season: int
    spacing: float
    """In days."""
    span: float
    """In days."""

    @classmethod
    def of(cls, dates: pd.DatetimeIndex, season: int) -> Calendar:
        return cls(season, dates.diff().median() / DAY, (dates[-1] - dates[0]) / DAY)

    @property
    def weekdays(self) -> bool:
        return self.spacing <= 1 and self.span >= 14

    @property
    def years(self) -> bool:
        return self.span >= 500

    @property
    def lengths(self) -> list[int]:
        """In rows: the season, and the longer cycle if there is one."""
        if self.spacing < 1:
            return [self.season, 7 * self.season]
        return [self.season, *[52 * self.season] * (self.spacing == 1 and self.years)]

    def keys(self, dates: pd.DatetimeIndex) -> list[Keys]:
        """The place in the season; for times of day, also by weekend and by weekday; for days, also in the year."""
        place, weekday = np.arange(len(dates)) % self.season, dates.day_of_week.to_numpy()
        if self.spacing < 1:
            return [place, 2 * place + (weekday > 4), *[7 * place + weekday] * self.weekdays]
        if self.spacing == 1 and self.years:
            return [place, (dates - dates[0]).days.to_numpy() % WEEKS_YEAR, (32 * dates.month + dates.day).to_numpy()]
        return [place]

    def features(self, dates: pd.DatetimeIndex) -> Float[np.ndarray, "rows channels"]:
        day, year = (dates - dates.normalize()) / DAY, (dates.day_of_year - 1) / 365.25
        turns = [k * day for k in (1, 2, 3, 4) if self.spacing < 1]
        turns += [k * year for k in ((1,) if self.spacing < 1 else (1, 2)) if self.years]
        columns = [wave(2 * np.pi * turn) for turn in turns for wave in (np.sin, np.cos)]
        columns += [dates.day_of_week == weekday for weekday in range(7) if self.weekdays]
        return np.stack([*columns, (dates.day_of_week > 4) & (self.spacing <= 1)], axis=-1).astype(np.float32)


def previous_rows(keys: Keys) -> Int[np.ndarray, " rows"]:
    """The last earlier row with the same key, or -1."""
    return pd.Series(range(len(keys))).groupby(keys).shift(fill_value=-1).to_numpy()


def profile(
    values: Float[np.ndarray, "rows series"], keys: Keys, newest: float = QUICK
) -> Float[np.ndarray, "rows series"]:
    """The exponential mean over the rows with a row's key, up to and including it. Gaps are left out."""
    seen, previous = np.isfinite(values), previous_rows(keys)
    sums = np.zeros((len(values) + 1, 2, values.shape[1]), values.dtype)  # The last row stands for no row.
    sums[:-1, 0], sums[:-1, 1] = np.where(seen, values, 0), seen
    cycle = pd.Series(keys).groupby(keys).cumcount()
    for _, rows in sorted(cycle.groupby(cycle).indices.items()):
        sums[rows] += (1 - newest) * sums[previous[rows]]
    with np.errstate(invalid="ignore"):
        return sums[:-1, 0] / sums[:-1, 1]
