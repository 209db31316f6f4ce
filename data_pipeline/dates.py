"""What the spacing of a panel's dates implies: the next dates, and the length of a season."""

import holidays
import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.settings import TaskConfig
from data_pipeline.wording import are_steps

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
_RECENT = 2000  # rows: a calendar may have changed long ago
WEEKS = 8  # that show which weekdays and hours have rows
_SUMMER_TIMES = "America/New_York", "Europe/Berlin", "Australia/Sydney", "Pacific/Auckland"  # a zone for each rule


def future_dates(dates: pd.DatetimeIndex, n: int) -> pd.DatetimeIndex:
    """The dates of the next `n` rows, on the calendar that `dates` keep."""
    if n == 0:
        return dates[:0]
    require(len(dates) > 1, "One row does not show how the dates are spaced.")
    recent, last, spacing = dates[-_RECENT:], dates[-1], spacing_of(dates)
    if months := _months(spacing):
        future = _months_ahead(recent, months, n)
    elif spacing > DAY:
        # Weekly rows move back a day for a holiday, so count from their usual weekday.
        shift = (_commonest(recent.day_of_week) - last.weekday() + 3) % 7 - 3 if spacing.days % 7 == 0 else 0
        future = pd.date_range(last + shift * DAY + spacing, periods=n, freq=spacing)
    elif spacing < DAY and (recent[1:] - recent[:-1]).max() == spacing:
        future = pd.date_range(last + spacing, periods=n, freq=spacing)
    else:
        local = in_zone(dates, zone := session_zone(dates))
        times = _times_of_day(local, spacing)
        days = _open_days(local.normalize().unique()[-_RECENT:], n // len(times) + 3)
        future = in_utc(_each_time(days, times), zone).unique()
        future = future[future > last][:n]
    return pd.DatetimeIndex(future, freq=None, name=dates.name).as_unit(dates.unit)


def season_of(dates: pd.DatetimeIndex, task: TaskConfig) -> int:
    """The rows in a season: a day of hours, a week of days, or a year of weeks or months. 1 if there is none."""
    if task.season or len(dates) < 2 or are_steps(dates):
        return task.season or 1
    spacing = spacing_of(dates)
    if months := _months(spacing):
        return 12 // months if 12 % months == 0 else 1
    if spacing < DAY:
        return len(_times_of_day(in_zone(dates, session_zone(dates)), spacing))
    if spacing == DAY:
        return len(_weekdays(dates))
    return 52 if spacing == 7 * DAY else 1


def session_zone(dates: pd.DatetimeIndex) -> str | None:
    """In UTC, a market's hours move with daylight saving. This is a zone in which they stay, if they move."""
    if (spacing := spacing_of(dates)) >= DAY:
        return None
    opens = dates[1:][np.diff(dates) > spacing + 2 * HOUR]
    if len(opens) <= max(2, (dates[-1] - dates[0]).days / 3):  # It does not close each night.
        return None
    steady = {zone: pd.Index(in_zone(opens, zone).time).value_counts().max() for zone in (None, *_SUMMER_TIMES)}
    best = max(steady, key=steady.__getitem__)
    return best if 3 * steady[best] > len(opens) else None


def in_zone(dates: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    return dates.tz_localize("UTC").tz_convert(zone).tz_localize(None)


def in_utc(dates: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    return dates.tz_localize(zone or "UTC", ambiguous=True, nonexistent="shift_forward").tz_convert(None)


def _each_time(days: pd.DatetimeIndex, times: pd.TimedeltaIndex) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.add.outer(days.to_numpy(), times.to_numpy()).ravel())


def spacing_of(dates: pd.DatetimeIndex) -> pd.Timedelta:
    return pd.Series(dates[-_RECENT:]).diff().quantile(0.5, interpolation="lower")


def _months(spacing: pd.Timedelta) -> int:
    """The spacing in whole months, or 0 if it is none. Four weeks are not a month."""
    months = round(spacing.days / 30.44)
    return months if spacing.days > 28 and abs(spacing.days - 30.44 * months) < 4 else 0


def _commonest(values: pd.Index) -> int:
    return int(np.bincount(values).argmax())


def _months_ahead(dates: pd.DatetimeIndex, months: int, n: int) -> pd.DatetimeIndex:
    """Keeps the day of the month, or its end, or its first or last weekday."""
    day = 31 if dates.is_month_end.all() else _commonest(dates.day)
    starts = [dates[-1].replace(day=1) + pd.DateOffset(months=months * step) for step in range(1, n + 1)]
    if dates.day.nunique() > 1 and dates.day_of_week.max() < 5 and not 4 < day < 26:
        roll = pd.offsets.BMonthBegin(0) if day < 15 else pd.offsets.BMonthEnd(0)
        return pd.DatetimeIndex([start + roll for start in starts])
    return pd.DatetimeIndex([start + pd.DateOffset(day=day) for start in starts])


def _usual(values: pd.Index) -> pd.Index:
    """The values that are not strays, in order."""
    counts = values.value_counts()
    return counts.index[counts >= counts.max() / 3].sort_values()


def _weekdays(days: pd.DatetimeIndex) -> pd.Index:
    return _usual(days[-7 * WEEKS :].day_of_week)


def _times_of_day(dates: pd.DatetimeIndex, spacing: pd.Timedelta) -> pd.TimedeltaIndex:
    recent = dates[dates > dates[-1] - max(30 * DAY, spacing)]
    return _usual(recent - recent.normalize())


def _open_days(days: pd.DatetimeIndex, n: int) -> pd.DatetimeIndex:
    """At least `n` days with rows, from the last of `days` on."""
    ahead = pd.date_range(days[-1], periods=8 * n + 14)
    ahead = ahead[ahead.day_of_week.isin(_weekdays(days))]
    closed = pd.DatetimeIndex(list(holidays.financial_holidays("NYSE", years=range(days[0].year, ahead[-1].year + 1))))
    past = closed[(days[0] <= closed) & (closed <= days[-1])]
    # Other exchanges share up to four of the ten, so nearly all must have been kept.
    keeps_holidays = len(past) > 0 and past.isin(days).mean() < 0.1
    return ahead.difference(closed) if keeps_holidays else ahead
