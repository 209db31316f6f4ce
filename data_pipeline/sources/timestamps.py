"""Dates as people write them, and the instants that they stand for."""

import re
import zoneinfo
from functools import cache

import numpy as np
import pandas as pd

from data_pipeline.errors import WrongSetting
from data_pipeline.sources.numbers import TEXT
from data_pipeline.wording import STEP, STEP_ZERO

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
_ZONE = r" ?(z|utc|[a-z]{2,3}t|[a-z]+(/[a-z_]+)+)? ?([+-]\d\d(:?\d\d)?)?"
_PACKED_DAY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d"
_PACKED = rf"({_PACKED_DAY})[t _-]?([0-2]\d)([0-5]\d)?([0-5]\d)?({_ZONE})"  # as in 202401310930
_DAYS = (
    r"\d{4}[-/. ]+\d{1,2}[-/. ]+\d{1,2}\.?|\d{1,2}[-/. ]+\d{1,2}[-/. ]+(\d\d|\d{4})|(19|20)\d\d[01]\d[0-3]\d"
    r"|\d{4}[-/m]\d{1,2}|\d{1,2}[-/]\d{4}|\d{4}[- ]?q[1-4]|q[1-4][- ]?\d{4}|\d{4}年\d{1,2}月\d{1,2}日"
    rf"|(\d{{1,4}}(st|nd|rd|th)?[-/. ]*)?{_MONTH}[-/., ]*\d{{1,4}}(st|nd|rd|th)?([-/., ]+\d{{2,4}})?"
)
_DATE = re.compile(rf"(?i)'?({_WEEKDAY})?({_DAYS})((t|,? +){_CLOCK}{_ZONE})?|({_PACKED_DAY}|{_PACKED})(\.0+)?")
TIME = re.compile(_CLOCK + _ZONE, re.IGNORECASE)

# Every separator is a hyphen by the time these are tried.
_DAY_FORMATS = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y")
_FORMATS = (*_DAY_FORMATS, "%Y-%m", "%m-%Y", "%b-%Y", "%Y-%b", "%b-%y", "%Y")
_ORDERS = {"dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y"), "ymd": ("%y-%m-%d",)}
_SPELLINGS = (
    (f"^'|{_WEEKDAY}", ""),
    (r"(\d)(st|nd|rd|th)", r"\1"),
    (_MONTH, r"-\1-"),
    (r"^(\d{4})([01]\d)([0-3]\d)$", r"\1-\2-\3"),
    (r"^((?:19|20)\d\d)m?([01]?\d)$", r"\1-\2"),
    (r"^q([1-4])[- ]?(\d{4})$", r"\2q\1"),
    *((rf"[- ]?q{quarter + 1}$", f"-{3 * quarter + 1}") for quarter in range(4)),
    ("[-/., 年月日]+", "-"),
    ("^-|-$", ""),
)
# Counts that stand for dates: the pattern, the unit and the origin. The first is a spreadsheet's.
_COUNTS = ((r"[1-6]\d{4}(\.\d+)?", "D", "1899-12-30"), (r"\d{9,10}", "s", "unix"), (r"\d{12,13}", "ms", "unix"))
_OFFSETS = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "est": -5, "edt": -4, "jst": 9}  # in hours
UTC = "utc"
# Numbers that can only be dates if they keep rising or falling: years, months such as 202401, and Unix times.
_DATE_NUMBER = re.compile(r"(1[5-9]|2[01])\d\d|(19|20)\d\d(0[1-9]|1[0-2])|[12]\d{9}|[12]\d{12}")
NO_DATES = (
    "Found no column of dates. A row needs a date, such as 2024-01-31, then a comma, semicolon or tab, and a number."
)


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell.strip()))


def are_dates(cells: list[str]) -> bool:
    """Whether a header's cells, or the first of a column, are dates, though they may look like numbers."""
    if all(map(_DATE_NUMBER.fullmatch, cells)) and len(cells) > 2:
        steps = np.diff([int(cell) for cell in cells])
        return bool((steps > 0).all() or (steps < 0).all()) and 2 * pd.Series(steps).value_counts().max() > len(steps)
    return len(cells) > 2 and all(map(is_date, cells))


def dates_across(names: list[str]) -> list[str]:
    """The names of the columns that are dates, as in a table with a row for each series and a column for each year."""
    found = [name for name in names if _DATE_NUMBER.fullmatch(name) or is_date(name)]
    return found if are_dates(found) else []


def as_steps(steps: np.ndarray) -> pd.MultiIndex:
    times = STEP_ZERO + pd.to_timedelta(steps * STEP.total_seconds(), "s")
    return stamps(times, times, "")


def stamps(written: pd.DatetimeIndex, instants: pd.DatetimeIndex, zones: str | np.ndarray) -> pd.MultiIndex:
    """Each time as written, NaT if it is none; its instant; and the zone of that: `UTC` where the offset is known."""
    zones = pd.Categorical.from_codes(np.zeros(len(written), int), [zones]) if isinstance(zones, str) else zones
    levels = written.as_unit("us"), instants.as_unit("us"), zones
    return pd.MultiIndex.from_arrays(levels, names=["written", "instant", "zone"])


def as_dates(column: pd.Series, order: str) -> tuple[pd.MultiIndex, str]:
    """The `stamps` of the cells, and the order of day and month: `auto` unless the cells show one."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        dates = pd.DatetimeIndex(column)
        return stamps(
            dates.tz_localize(None), dates.tz_convert(None) if dates.tz else dates, UTC * bool(dates.tz)
        ), "auto"
    codes, cells = pd.factorize(column.astype(TEXT).fillna(""))
    text = pd.Series(cells, dtype=TEXT).str.strip().str.lower().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    if text.str.fullmatch(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?").all():  # A clean file needs no more than this.
        dates = pd.to_datetime(text.array, format="ISO8601", errors="coerce", cache=False)
        return stamps(dates, dates, "")[codes], "auto"
    if text.str.fullmatch(_PACKED).mean() > 0.5:  # As Unix times, these would all lie in 1976 or after 2030.
        text = text.str.replace(
            f"^{_PACKED}$", lambda m: f"{m[1]} {m[2]}:{m[3] or '00'}:{m[4] or '00'}{m[5]}", regex=True
        )
    if (whole := text.str.fullmatch(r"\d{1,9}")).mean() > 0.5:
        steps = text.where(whole).astype(float)
        if (
            steps.min() < 10_000 and not steps.between(1500, 2199).mean() > 0.9 * whole.mean()
        ):  # neither serials nor years
            return as_steps(steps.to_numpy())[codes], "auto"
    for pattern, unit, origin in _COUNTS:
        if (counts := text.str.fullmatch(pattern)).mean() > 0.5:
            dates = pd.to_datetime(text.where(counts).astype(float).to_numpy(), unit=unit, origin=origin).round("s")
            if origin == "unix":  # In the far future, it is something else, such as 2401310930.
                dates = dates.where(dates.year <= pd.Timestamp.now().year + 1)
            return stamps(dates, dates, UTC * (origin == "unix"))[codes], "auto"
    days = text.str.replace(rf"(t|,? +){_CLOCK}{_ZONE}$", "", regex=True)
    clocks = text.str.replace(rf"^.*?(?:t| )({_CLOCK}{_ZONE})$", r"\1", regex=True).where(days != text, "0:00")
    # Days and clock times both repeat, so each distinct one is parsed once.
    (day_codes, days), (clock_codes, clocks) = pd.factorize(days), pd.factorize(clocks)
    times, offsets, zones = (np.array(part)[clock_codes] for part in zip(*map(_parse_clock, clocks), strict=True))
    midnights, order = _parse_days(pd.Series(days, dtype=TEXT), order)
    dates = midnights.to_numpy()[day_codes] + times
    instants, zones = dates - offsets, zones.astype(object)
    for name in {name for name in set(zones) if "/" in name and name in all_zones()}:
        local = pd.Index(dates[rows := zones == name]).tz_localize(all_zones()[name], True, "shift_forward")
        instants[rows], zones[rows] = local.tz_convert(None), UTC
    return stamps(pd.Index(dates), pd.Index(instants), zones)[codes], order


@cache
def all_zones() -> dict[str, zoneinfo.ZoneInfo]:
    return {name.lower(): zoneinfo.ZoneInfo(name) for name in sorted(zoneinfo.available_timezones())}


def _parse_clock(clock: str) -> tuple[np.timedelta64, np.timedelta64, str]:
    """The time of day, its offset, and the zone that is left once that is taken off."""
    pattern = r"(\d+):(\d+)(?::([\d.]+))? ?([ap]m(?![a-z]+/))? ?([a-z/_]*) ?(?:([+-])(\d\d):?(\d\d)?)?"
    hours, minutes, seconds, half, zone, sign, offset_hours, offset_minutes = re.findall(pattern, clock)[0]
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    time = np.timedelta64(round(1e6 * (3600 * hour + 60 * int(minutes) + float(seconds or 0))), "us")
    offset = (
        int(sign + "1") * (60 * int(offset_hours) + int(offset_minutes or 0)) if sign else 60 * _OFFSETS.get(zone, 0)
    )
    # CST may be Chicago's or China's, but goes with CDT.
    return time, np.timedelta64(offset, "m"), UTC if sign or zone in _OFFSETS else re.sub("[sd]t$", "t", zone)


def _parse_days(written: pd.Series, order: str) -> tuple[pd.Series, str]:
    """Dates such as 01/02/03 are read in the one order that fits them all."""
    days = written
    for pattern, replacement in _SPELLINGS:
        days = days.str.replace(pattern, replacement, regex=True)
    open_order = days.str.fullmatch(r"\d{1,2}-\d{1,2}-(\d\d|\d{4})").to_numpy(bool)
    dates, days, written = _first_fit(days.mask(open_order), _FORMATS), days[open_order], written[open_order]
    if days.empty:
        return dates, "auto"
    readings = pd.DataFrame({name: _first_fit(days, _ORDERS[name]) for name in _ORDERS if order in ("auto", name)})
    fits, best = readings.dropna(axis=1), readings.count().idxmax()
    if fits.empty:
        problem = f"The date {written[readings[best].isna()].iloc[0]!r} does not fit the order {best}"
        raise WrongSetting(
            f"{problem}, and no other fits every row. Correct it, or set --data.date_order.", "date_order"
        )
    # Most dd/mm/yy dates are valid yy/mm/dd too, but are then scattered over decades; and the reverse.
    if {"ymd", "dmy"} <= set(fits) and np.ptp(fits["ymd"].to_numpy()) > np.ptp(fits["dmy"].to_numpy()):
        fits = fits.drop(columns="ymd")
    for row in fits.index[fits.ne(fits[best], axis=0).any(axis=1)][:1]:
        choices = " or ".join(f"--data.date_order {name} ({date.date()})" for name, date in fits.loc[row].items())
        raise WrongSetting(f"The dates are ambiguous, as {written[row]!r} is. Give {choices}.", "date_order")
    return dates.fillna(fits[best]), best if fits.shape[1] == 1 else "auto"


def _first_fit(days: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    dates = pd.Series(pd.NaT, days.index, dtype="datetime64[us]")
    for spelling in formats:
        if (left := days[dates.isna()].dropna()).empty:
            break
        parsed = pd.to_datetime(left, format=spelling, errors="coerce").dt.as_unit("us")
        if "%y" in spelling:  # a history lies in the past, so 49 is 1949
            parsed = parsed.mask(parsed.dt.year > pd.Timestamp.now().year + 1, parsed - pd.DateOffset(years=100))
        dates = dates.fillna(parsed)
    return dates
