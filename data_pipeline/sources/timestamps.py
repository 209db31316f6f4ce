"""Dates as people write them, and the instants that they stand for."""

import re
import zoneinfo
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.errors import WrongSetting
from data_pipeline.sources.numbers import TEXT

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
DATE = re.compile(
    rf"'?({_WEEKDAY})?({_DAYS})((t|,? +){_CLOCK}{_ZONE})?|({_PACKED_DAY}|{_PACKED})(\.0+)?", re.IGNORECASE
)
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


class Dates(NamedTuple):
    stamps: pd.DataFrame
    """For each cell: the time as `written`, NaT if it is none; its `instant`; and the `zone` that this is given in,
    which is `UTC` where the offset is known, and otherwise an abbreviation or empty."""
    order: str | None = None
    """The order of day and month, where the dates are like 01/02/2024 and only one fits."""


def share_matching(column: pd.Series, pattern: re.Pattern[str]) -> float:
    """The share of a column's first cells that match."""
    cells = [str(cell).strip() for cell in column.array[:30].tolist() if pd.isna(cell) is not True]
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) / max(len(cells), 1)


def as_dates(column: pd.Series, order: str) -> Dates:
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        dates = pd.DatetimeIndex(column)
        return Dates(
            _stamps(dates.tz_localize(None), dates.tz_convert(None), UTC) if dates.tz else _stamps(dates, dates)
        )
    if isinstance(column.dtype, pd.PeriodDtype):
        return as_dates(column.dt.to_timestamp(), order)
    codes, cells = pd.factorize(column.astype(TEXT).fillna(""))
    text = pd.Series(cells, dtype=TEXT).str.strip().str.lower().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    if text.str.fullmatch(_PACKED).mean() > 0.5:  # As Unix times, these would all lie in 1976 or after 2030.
        text = text.str.replace(f"^{_PACKED}$", _unpacked, regex=True)
    for pattern, unit, origin in _COUNTS:
        if (counts := text.str.fullmatch(pattern)).mean() > 0.5:
            dates = pd.to_datetime(text.where(counts).astype(float).to_numpy(), unit=unit, origin=origin)
            if origin == "unix":  # In the far future, it is something else, such as 2401310930.
                dates = dates.where(dates.year <= pd.Timestamp.now().year + 1)
            dates = dates.round("s")[codes]
            return Dates(_stamps(dates, dates, UTC if origin == "unix" else ""))
    days = text.str.replace(rf"(t|,? +){_CLOCK}{_ZONE}$", "", regex=True)
    clocks = text.str.replace(rf"^.*?(?:t| )({_CLOCK}{_ZONE})$", r"\1", regex=True).where(days != text, "0:00")
    # Days and clock times both repeat, so each distinct one is parsed once.
    day_codes, days = pd.factorize(days)
    clock_codes, clocks = pd.factorize(clocks)
    times, offsets, names = zip(*map(_parse_clock, clocks), strict=True)
    midnights, found = _parse_days(pd.Series(days, dtype=TEXT), order)
    dates = midnights[day_codes] + pd.to_timedelta(list(times))[clock_codes]
    instants, zones = (
        pd.Series(dates - pd.to_timedelta(list(offsets))[clock_codes]),
        np.array(names, object)[clock_codes],
    )
    for name in {name for name in names if "/" in name and name in all_zones()}:
        local = dates[rows := zones == name].tz_localize(all_zones()[name], ambiguous=True, nonexistent="shift_forward")
        instants[rows], zones[rows] = local.tz_convert(None), UTC
    return Dates(_stamps(dates[codes], pd.DatetimeIndex(instants)[codes], pd.Categorical(zones)[codes]), found)


@cache
def all_zones() -> dict[str, zoneinfo.ZoneInfo]:
    return {name.lower(): zoneinfo.ZoneInfo(name) for name in sorted(zoneinfo.available_timezones())}


def _stamps(written: pd.DatetimeIndex, instants: pd.DatetimeIndex, zones: str | pd.Categorical = "") -> pd.DataFrame:
    return pd.DataFrame({"written": written.as_unit("us"), "instant": instants.as_unit("us"), "zone": zones})


def _unpacked(match: re.Match[str]) -> str:
    return f"{match[1]} {match[2]}:{match[3] or '00'}:{match[4] or '00'}{match[5]}"


def _parse_clock(clock: str) -> tuple[pd.Timedelta, pd.Timedelta, str]:
    """The time of day, its offset, and the zone that is left once that is taken off."""
    pattern = r"(\d+):(\d+)(?::([\d.]+))? ?([ap]m(?![a-z]+/))? ?([a-z/_]*) ?(?:([+-])(\d\d):?(\d\d)?)?"
    hours, minutes, seconds, half, zone, sign, offset_hours, offset_minutes = re.findall(pattern, clock)[0]
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    time = pd.Timedelta(hours=hour, minutes=int(minutes), seconds=float(seconds or 0))
    if sign:
        return time, pd.Timedelta(f"{sign}{offset_hours}:{offset_minutes or '00'}:00"), UTC
    if zone in _OFFSETS:
        return time, pd.Timedelta(hours=_OFFSETS[zone]), UTC
    return time, pd.Timedelta(0), re.sub("[sd]t$", "t", zone)  # CST may be Chicago's or China's, but goes with CDT.


def _parse_days(written: pd.Series, order: str) -> tuple[pd.DatetimeIndex, str | None]:
    days = written
    if not written.str.fullmatch(r"\d{4}-\d\d-\d\d").all():
        for pattern, replacement in _SPELLINGS:
            days = days.str.replace(pattern, replacement, regex=True)
    open_order = days.str.fullmatch(r"\d{1,2}-\d{1,2}-(\d\d|\d{4})").to_numpy(bool)
    dates = _first_fit(days.mask(open_order), _FORMATS)
    found = None
    if open_order.any():
        dates[open_order], found = _in_one_order(days[open_order], written[open_order], order)
    return pd.DatetimeIndex(dates), found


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


def _in_one_order(days: pd.Series, written: pd.Series, order: str) -> tuple[pd.Series, str | None]:
    """Dates such as 01/02/03, in the one order that fits them all; and its name, unless several read the same."""
    readings = {name: _first_fit(days, formats) for name, formats in _ORDERS.items() if order in ("auto", name)}
    fits = {name: dates for name, dates in readings.items() if dates.notna().all()}
    if not fits:
        best = min(readings, key=lambda name: readings[name].isna().sum())
        raise WrongSetting(
            f"The date {written[readings[best].isna()].iloc[0]!r} does not fit the order {best}, and no other order "
            "was given or fits every row. Correct it, or set --data.date_order.",
            "date_order",
        )
    # Most dd/mm/yy dates are valid yy/mm/dd too, but are then scattered over decades; and the reverse.
    if {"ymd", "dmy"} <= fits.keys() and np.ptp(fits["ymd"].to_numpy()) > np.ptp(fits["dmy"].to_numpy()):
        del fits["ymd"]
    first, *others = fits.values()
    differs = np.any([other != first for other in others], axis=0)
    row = int(np.argmax(differs))
    choices = " or ".join(f"--data.date_order {name} ({dates.iloc[row].date()})" for name, dates in fits.items())
    if differs.any():
        raise WrongSetting(
            f"The dates are ambiguous: {written.iloc[row]!r} and the others fit more than one order of day and month. "
            f"Give {choices}.",
            "date_order",
        )
    return first, None if others else next(iter(fits))
