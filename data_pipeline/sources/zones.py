"""From times with offsets to one clock without any. Daily rows keep their local dates; others align by instant."""

import numpy as np
import pandas as pd

from data_pipeline.dates import DAY, HOUR
from data_pipeline.errors import require
from data_pipeline.sources.timestamps import UTC, all_zones
from data_pipeline.wording import counted, listed, tell


def on_one_clock(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """From `timestamps.stamps` to dates, or to times that mean the same in all tables."""
    if not all(map(_is_daily, tables)):
        clock = _common_clock(pd.concat(table.index.to_frame(index=False) for table in tables))
        tables = [table.set_axis(pd.Index(clock.reindex(table.index.get_level_values("instant")))) for table in tables]
        return [table[table.index.notna()] for table in tables]
    dated, moved, doubts = [], [], []
    for table in tables:
        written, instants, zones = map(table.index.get_level_values, range(3))
        if not ((zones == UTC) & (written.hour > 8)).any():
            dated.append(table.set_axis(written.normalize()))
            continue
        for name, column in table.items():
            days, sure = _local_days(written[seen := column.notna().to_numpy()], instants[seen])
            moved += [name] * (not days.equals(written[seen].normalize()))
            doubts += [name] * (not sure)
            dated.append(column[seen].to_frame().set_axis(days))
    if moved:
        tell(f"The times of {listed(moved)} are midnights in another zone, and were given its dates.")
    if doubts:
        doubt = f"The times of {listed(doubts)} may be the next day's midnights in another zone"
        # One shift for all series would only rename the days. A shift of some would let them run ahead.
        hours = {hour for table in tables for hour in table.index.unique("instant").hour}
        require(len(hours) == 1, f"{doubt}. Write the dates without times, or with their local offsets.")
        tell(f"{doubt}. Their dates were taken as written.")
    return dated


def _is_daily(table: pd.DataFrame) -> bool:
    """Whether each series has a value a day at most, whatever the hour at which its market closes."""
    written = table.index.get_level_values("written")
    own = (written[seen].unique() for seen in table.notna().to_numpy().T)
    # In UTC, two of London's midnights fall on the day when its clocks go forward.
    daily = (times.normalize().is_unique or (np.diff(times) >= DAY - HOUR).all() for times in own)
    return written.normalize().is_unique or all(daily)


def _common_clock(stamps: pd.DataFrame) -> pd.Series:
    """The time of each instant: as written if all are of one zone, and otherwise in UTC."""
    zones = [zone.upper() or "none" for zone in sorted(stamps["zone"].unique(), reverse=True)]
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
        tell("The times have different offsets, so all are given in UTC.")
        return written.index.unique().to_series()
    if (repeated := written <= written.cummax().shift()).any():
        tell(f"Left out {counted(repeated.sum(), 'row')} in the hour that repeats when daylight saving ends.")
    return written[~repeated]


def _local_days(written: pd.DatetimeIndex, instants: pd.DatetimeIndex) -> tuple[pd.DatetimeIndex, bool]:
    """One series' dates, and whether they are beyond doubt. In UTC, Frankfurt's midnight is on the day before."""
    days, later = written.normalize(), written.ceil("D")
    weekends, weekends_later = (days.day_of_week >= 5).sum(), (later.day_of_week >= 5).sum()
    month_starts = (later.day == 1).all()
    shifting = len(set(written.time)) > 1  # with the daylight saving of another zone
    # A close at 21:00 is Moscow's midnight too, but Friday's would move to Saturday.
    closes = weekends < 0.6 * weekends_later and not month_starts
    may_be_midnights = (written.hour > 8).any() and (shifting or (later - instants).max() < 12 * HOUR)
    if closes or len(days) < 3 or not may_be_midnights:
        return days, True
    utc = instants.tz_localize("UTC")
    middle = utc[len(utc) // 2].to_pydatetime()
    for zone in (zone for zone in all_zones().values() if middle.astimezone(zone).hour == 0):
        if ((local := utc.tz_convert(zone).tz_localize(None)) == later)[:-1].all():  # The last row may be a live quote.
            if shifting or month_starts or weekends_later < 0.6 * weekends:
                return local.normalize(), True
            return days, not written.equals(instants)  # A local offset says that this is the local time.
    return days, True
