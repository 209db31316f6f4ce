"""Times with offsets: rows within a day align by instant, and daily rows by their local dates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.dates import future_dates, season_of
from data_pipeline.errors import UserError
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import as_table, load_table

ZONES = ["America/New_York", "Europe/London", "Europe/Berlin", "Asia/Kolkata", "Asia/Tokyo", "Pacific/Auckland"]
HOURS = pd.date_range("2019-10-25", "2019-11-05", freq="h", tz="UTC")  # Europe's and America's summer times end
WEEKDAYS, EVERY_DAY = pd.bdate_range("2018-01-02", "2019-06-28"), pd.date_range("2018-01-02", "2019-06-28")


def counting(times):
    return pd.Series(1000.0 + np.arange(len(times)), times)


def long_table(series):
    parts = [pd.DataFrame({"date": s.index.astype(object), "ticker": n, "close": s.array}) for n, s in series.items()]
    return pd.concat(parts, ignore_index=True)


def assert_counts(table, dates):
    assert list(table.index) == list(dates)
    assert (table.to_numpy() == counting(dates).to_numpy()[:, None]).all()


@pytest.fixture(params=["long file", "wide file", "folder", "DataFrame"])
def read(request, tmp_path):
    def read(**series):
        if request.param == "DataFrame":
            return as_table(long_table(series))
        if request.param == "folder":
            for name, values in series.items():
                values.rename("Close").to_csv(tmp_path / f"{name}.csv", index_label="Date")
        elif request.param == "long file":
            long_table(series).to_csv(tmp_path / "all.csv", index=False)
        else:
            rows = [values.set_axis(values.index.map(str)).to_frame(name) for name, values in series.items()]
            pd.concat(rows).to_csv(tmp_path / "all.csv", index_label="Date")
        table = load_table(DataConfig(str(tmp_path if request.param == "folder" else tmp_path / "all.csv")))
        assert list(table) == list(series)
        return table

    return read


@pytest.mark.parametrize("zones", [ZONES[:2], ("Europe/London", "UTC"), ("Asia/Kolkata", "Asia/Karachi")], ids=str)
def test_hours_in_two_zones_align_by_instant(read, zones):
    one, other = (counting(HOURS.tz_convert(zone)) for zone in zones)
    assert_counts(read(A=one, B=other), HOURS.tz_localize(None))


@given(zones=st.lists(st.sampled_from(ZONES), min_size=2, max_size=3), seed=st.integers(0, 99))
def test_no_series_runs_ahead_of_another(zones, seed):
    rng = np.random.default_rng(seed)
    series = {f"S{i}": counting(HOURS.tz_convert(z)).sample(frac=0.8, random_state=rng) for i, z in enumerate(zones)}
    table = as_table(long_table(series))[1:]
    assert len(table) > 200 and (table.nunique(axis=1) == 1).all() and table.max(axis=1).is_monotonic_increasing


def test_one_zone_keeps_its_clock_whatever_the_series_that_are_not_asked_for(read):
    local = counting(HOURS[:40].tz_convert("Asia/Tokyo"))
    assert_counts(read(A=local, B=local), local.index.tz_localize(None))
    both = long_table({"A": local, "B": counting(HOURS)})
    assert_counts(as_table(both, DataConfig(tickers=("a",))), local.index.tz_localize(None))


@pytest.mark.parametrize("spelling", ["%Z", "{zone}", "GMT%z"])
def test_named_zones_align_too(spelling):
    hours = HOURS[:40]
    series = {
        zone: counting(hours.tz_convert(zone).strftime("%Y-%m-%d %H:%M " + spelling.format(zone=zone)))
        for zone in ZONES[:3]
    }
    assert_counts(as_table(long_table(series)), hours.tz_localize(None))


@pytest.mark.parametrize("mark", ["", " IST"])
def test_an_unknown_offset_beside_a_known_one_is_refused(read, mark):
    with pytest.raises(UserError, match="marked with different zones: UTC, " + (mark and "I")):
        read(A=counting(HOURS), B=counting(HOURS.strftime("%Y-%m-%d %H:%M" + mark)))


@pytest.mark.parametrize("zone", ZONES[1:])
def test_local_midnights_in_utc_keep_their_dates(read, zone):
    one, other = (counting(WEEKDAYS.tz_localize(z).tz_convert("UTC")) for z in (zone, "America/New_York"))
    assert_counts(read(A=one, B=other), WEEKDAYS)


@pytest.mark.parametrize(
    ("days", "zone"),
    [
        (EVERY_DAY, "Europe/London"),
        (EVERY_DAY, "Australia/Sydney"),
        (WEEKDAYS[:20], "Europe/Berlin"),
        (pd.date_range("2015", periods=30, freq="MS"), "Asia/Tokyo"),
        (pd.date_range("2015", periods=60, freq="W-FRI"), "Europe/Berlin"),
    ],
)
def test_other_calendars_of_midnights_in_utc(days, zone):
    assert_counts(as_table(counting(days.tz_localize(zone).tz_convert("UTC")).to_frame("A")), days)


@pytest.mark.parametrize("in_utc", [False, True])
def test_closing_times_keep_their_dates(read, in_utc):
    def closes(hour, zone):
        times = (WEEKDAYS + pd.Timedelta(hours=hour)).tz_localize(zone)
        return counting(times.tz_convert("UTC") if in_utc else times)

    assert_counts(read(A=closes(16, ZONES[0]), B=closes(15, "Asia/Tokyo"), C=closes(17.5, "Europe/Berlin")), WEEKDAYS)


def test_times_that_may_or_may_not_be_midnights_are_refused_where_it_matters(read):
    tokyo, new_york = (counting(EVERY_DAY.tz_localize(z).tz_convert("UTC")) for z in ("Asia/Tokyo", ZONES[0]))
    assert_counts(read(A=tokyo), tokyo.index.tz_localize(None).normalize())
    with pytest.raises(UserError, match="times of A may be the next day's midnights"):
        read(A=tokyo, B=new_york)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "Australia/Sydney"])
def test_a_markets_hours_in_utc_follow_its_daylight_saving(zone):
    days = pd.bdate_range("2018-09-03", "2019-04-30")
    local = pd.DatetimeIndex([day + pd.Timedelta(hours=9.5 + hour) for day in days for hour in range(7)])
    bars, levels = local.tz_localize(zone).tz_convert(None), TaskConfig(target="level")
    for cut in range(len(bars) - 280, len(bars) - 20, 11):
        assert list(future_dates(bars[:cut], 20)) == list(bars[cut : cut + 20])
        assert season_of(bars[:cut], levels) == 7
    table = counting(bars).to_frame("A")
    assert list(as_table(table.drop(bars[[30, 500]]), task=levels).index) == list(bars)


def test_files_of_users(shared):
    def read(name):
        return load_table(DataConfig(str(shared / f"cases/{name}.csv")))

    two = read("two_zones")
    assert len(two) == 1500 and two["london"].equals(two["newyork"])
    pd.testing.assert_frame_equal(read("daily_in_utc"), read("daily_true_dates"))
    assert future_dates(read("intraday_in_utc").index, 1)[0] == pd.Timestamp("2024-03-18 13:30")
    assert read("numbered_series").shape == (60, 2)
