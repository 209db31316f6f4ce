"""From times with offsets to one clock without any. Daily rows keep their local dates; others align by instant."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from data_pipeline.dates import DAY, HOUR
from data_pipeline.errors import require
from data_pipeline.sources.series import Found, merge_repeats
from data_pipeline.sources.timestamps import UTC, all_zones
from data_pipeline.wording import Notes, counted, listed


def on_one_clock(sheets: Sequence[Found], notes: Notes) -> list[pd.DataFrame]:
    """Each sheet's table, by date or by a time that means the same in all of them."""
    daily = [_is_daily(sheet) for sheet in sheets]
    within_days = [sheet.stamps for sheet, is_daily in zip(sheets, daily, strict=True) if not is_daily]
    clock = _common_clock(pd.concat(within_days), notes) if within_days else None
    doubts: list[str] = []
    tables = []
    for sheet, is_daily in zip(sheets, daily, strict=True):
        if is_daily:
            tables.append(_by_date(sheet, doubts, notes))
        else:
            times = pd.DatetimeIndex(clock.reindex(_stamps_of(sheet)["instant"]))  # type: ignore[union-attr]
            tables.append(sheet.table.set_axis(times)[times.notna()])
    if doubts:
        doubt = f"The times of {listed(doubts)} may be the next day's midnights in another zone"
        # One shift for all series would only rename the days. A shift of some would let them run ahead.
        hours = {hour for sheet in sheets for hour in _stamps_of(sheet)["instant"].dt.hour.unique()}
        require(len(hours) == 1, f"{doubt}. Write the dates without times, or with their local offsets.")
        notes.append(f"{doubt}. Their dates were taken as written.")
    return tables


def _stamps_of(sheet: Found) -> pd.DataFrame:
    """One for each row of its table."""
    return sheet.stamps[~sheet.stamps.index.duplicated()].loc[sheet.table.index]


def _is_daily(sheet: Found) -> bool:
    """Whether each series has a value a day at most, whatever the hour at which its market closes."""
    written = pd.DatetimeIndex(_stamps_of(sheet)["written"])
    if written.normalize().is_unique:
        return True
    own = (written[seen] for seen in sheet.table.notna().to_numpy().T)
    # In UTC, two of London's midnights fall on the day when its clocks go forward.
    return all(times.normalize().is_unique or (np.diff(times) >= DAY - HOUR).all() for times in own)


def _common_clock(stamps: pd.DataFrame, notes: Notes) -> pd.Series:
    """The time of each instant: as written if all are of one zone, and otherwise in UTC."""
    zones = [zone.upper() or "none" for zone in stamps["zone"].unique()]
    require(
        len(zones) == 1,
        f"The times cannot be aligned, because they are marked with different zones: {listed(zones)}. "
        "Give every time an offset such as -05:00, or a zone such as America/New_York.",
    )
    stamps = stamps.drop_duplicates(["instant", "written"]).sort_values("instant")
    written = stamps.set_index("instant")["written"]
    offsets = written - written.index
    changes = offsets.index[offsets != offsets.shift()][1:]
    # Daylight saving moves a zone's offset by an hour, and seldom.
    if written.index.has_duplicates or np.ptp(offsets.to_numpy()) > HOUR or (np.diff(changes) < 7 * DAY).any():
        notes.append("The times have different offsets, so all are given in UTC.")
        return written.index.unique().to_series()
    if (repeated := written <= written.cummax().shift()).any():
        notes.append(f"Left out {counted(repeated.sum(), 'row')} in the hour that repeats when daylight saving ends.")
    return written[~repeated]


def _by_date(sheet: Found, doubts: list[str], notes: Notes) -> pd.DataFrame:
    stamps = _stamps_of(sheet)
    written, instants = pd.DatetimeIndex(stamps["written"]), pd.DatetimeIndex(stamps["instant"])
    if not ((stamps["zone"] == UTC) & (written.hour > 8)).any():
        return merge_repeats(sheet.table.set_axis(written.normalize()))
    columns, moved = [], []
    for name, column in sheet.table.items():
        seen = column.notna().to_numpy()
        days, sure = _local_days(written[seen], instants[seen])
        if not sure:
            doubts.append(str(name))
        elif not days.equals(written[seen].normalize()):
            moved.append(name)
        columns.append(merge_repeats(column[seen].to_frame().set_axis(days)))
    if moved:
        notes.append(f"The times of {listed(moved)} are midnights in another zone, and were given its dates.")
    return pd.concat(columns or [sheet.table], axis=1, sort=True)


def _local_days(written: pd.DatetimeIndex, instants: pd.DatetimeIndex) -> tuple[pd.DatetimeIndex, bool]:
    """One series' dates, and whether they are beyond doubt. In UTC, Frankfurt's midnight is on the day before."""
    days, later = written.normalize(), written.ceil("D")
    weekends, weekends_later = (days.day_of_week >= 5).sum(), (later.day_of_week >= 5).sum()
    month_starts = (later.day == 1).all()
    shifting = len(set(written.time)) > 1  # with the daylight saving of another zone
    # A close at 21:00 is Moscow's midnight too, but Friday's would move to Saturday.
    closes = weekends < 0.6 * weekends_later and not month_starts
    if (
        closes
        or len(days) < 3
        or not (written.hour > 8).any()
        or not (shifting or (later - instants).max() < 12 * HOUR)
    ):
        return days, True
    utc = instants.tz_localize("UTC")
    middle = utc[len(utc) // 2].to_pydatetime()
    for zone in all_zones().values():
        # The last row may be a live quote.
        if (
            middle.astimezone(zone).hour == 0
            and ((local := utc.tz_convert(zone).tz_localize(None)) == later)[:-1].all()
        ):
            if shifting or month_starts or weekends_later < 0.6 * weekends:
                return local.normalize(), True
            return days, not written.equals(instants)  # A local offset says that this is the local time.
    return days, True
