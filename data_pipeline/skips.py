"""The usual dates that a table skips. Without a row for each, every later season would shift.

What is filled in before a row depends only on that row and the ones before it, so later rows never rewrite a panel.
"""

import numpy as np
import pandas as pd

from data_pipeline.dates import DAY, HOUR, WEEKS, future_dates, in_utc, in_zone, session_zone
from data_pipeline.wording import are_steps

_MOST_TIMES = 30_000_000  # weeks by times of the week: rows on a calendar have far fewer


def with_skipped(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """`dates`, and those that they skip."""
    steps = pd.Series(np.diff(dates) / DAY)  # in days
    if steps.nunique() < 2:
        return dates
    slack = 4 * (steps >= 28)  # Months differ in length.
    repeats = (steps.diff().abs() <= slack) | (steps.diff(2).abs() <= slack)
    regular = repeats[1:].expanding().mean().reindex(steps.index).shift().fillna(1) > 0.4
    # A hole that is longer than all before it may be a mistyped date.
    holes = (regular & (steps <= steps.cumsum().shift())).to_numpy()
    spacing = steps.rolling(25, min_periods=1).quantile(0.5, "lower").shift().to_numpy()
    counted = (spacing > 1) | are_steps(dates)
    skipped = [_every_step(dates, holes & counted, np.rint(steps.to_numpy() / spacing))]
    if (holes & ~counted).any():
        times = _usual_times(dates)
        skipped.append(times[(holes & ~counted)[dates.searchsorted(times) - 1]])
    return dates.append(skipped).unique().sort_values().as_unit(dates.unit).rename(dates.name)


def on_finest_grid(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """For lists that leave out zeros, whose rows may be too sparse to show a calendar: each shortest step."""
    step = pd.Series(dates).diff().min()
    if step >= 28 * DAY:
        months = dates.year * 12 + dates.month
        step = np.gcd.reduce(np.diff(months))
        offset = pd.offsets.MonthEnd(step) if dates.is_month_end.all() else pd.DateOffset(months=step)
        return dates.union(pd.date_range(dates[0], dates[-1], freq=offset, unit=dates.unit))
    return dates.union(pd.date_range(dates[0], dates[-1], freq=step, unit=dates.unit))


def _every_step(dates: pd.DatetimeIndex, holes: np.ndarray, lengths: np.ndarray) -> pd.DatetimeIndex:
    """For weeks, months and longer steps: a hole of three usual `lengths` skips two."""
    rows = np.flatnonzero(holes & (lengths > 1))
    ahead = [future_dates(dates[max(row - 25, 0) : row + 1], int(lengths[row]) - 1) for row in rows]
    return dates[:0].append([own[own < dates[row + 1]] for row, own in zip(rows, ahead, strict=True)])


def _usual_times(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """For days and shorter steps: the times between the first and the last that earlier weeks lead one to expect."""
    local = in_zone(dates, zone := session_zone(dates))
    monday = local[0].normalize() - local[0].day_of_week * DAY
    weeks, (places, times) = ((local - monday) // (7 * DAY)).to_numpy(), pd.factorize((local - monday) % (7 * DAY))
    if weeks[-1] * len(times) > _MOST_TIMES:
        return dates[:0]
    seen = np.zeros((weeks.max() + 1, len(times)), bool)
    seen[weeks, places] = True
    # Weeks without any row say nothing of the calendar.
    shares = pd.DataFrame(seen)[seen.any(axis=1)].rolling(WEEKS, min_periods=1).mean()
    week, place = np.nonzero(shares.reindex(range(len(seen)), method="ffill").shift().ge(0.5).to_numpy() & ~seen)
    weekly = monday + pd.to_timedelta(7 * week, "D") + times[place]
    # A hole that is shorter than a night is no closing time, so the last two days are enough to go by.
    daily = (local + DAY).union(local + 2 * DAY).difference(local)
    daily = daily[daily < local[-1]]
    daily = daily[(local[1:] - local[:-1])[local.searchsorted(daily) - 1] < 12 * HOUR]
    usual = in_utc(weekly.append(daily), zone)
    return usual[(usual > dates[0]) & (usual < dates[-1])]
