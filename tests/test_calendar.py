import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import random_prices

from data_pipeline.dates import future_dates, season_of
from data_pipeline.errors import UserError
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.skips import with_skipped
from data_pipeline.sources import as_table, load_table
from data_pipeline.splits import load_for_training

WAIT, LEVELS = DataConfig(late="wait"), TaskConfig(target="level")


@pytest.fixture(autouse=True)
def all_messages(caplog):
    caplog.set_level(logging.INFO, "data_pipeline")


def every_day(rows, series):
    return random_prices(rows, series).set_axis(pd.date_range("2021-01-04", periods=rows))


def test_a_late_series_is_named_and_can_be_dropped(caplog):
    prices = random_prices(100)
    prices.iloc[:80, 2] = np.nan
    np.testing.assert_array_equal(as_table(prices), prices)
    assert "start late, and are gaps until then: C (2010-04-26)" in caplog.text
    assert as_table(prices, WAIT).index[0] == prices.index[80]
    assert "most of the history: the first 80 of 100 rows" in caplog.text
    assert "C (2010-04-26)" in caplog.text
    assert as_table(prices, DataConfig(late="drop")).shape == (100, 2)


def test_holidays_and_early_ends_stay_empty(caplog):
    prices = random_prices(100)
    prices.iloc[10, 0] = prices.iloc[11, 1] = prices.iloc[60:, 2] = np.nan
    np.testing.assert_array_equal(as_table(prices), prices)
    assert "end early: C (2010-03-26)" in caplog.text


def test_series_that_never_overlap_cannot_be_waited_for():
    prices = random_prices(100, 2)
    prices.iloc[40:, 0] = prices.iloc[:50, 1] = np.nan
    with pytest.raises(UserError, match="share no dates: A"):
        as_table(prices, WAIT)
    assert len(as_table(prices)) == 90


def test_weekends_are_kept_only_if_every_series_has_them():
    prices = every_day(70, 3)
    prices.iloc[12, 0] = np.nan
    assert len(as_table(prices)) == 70
    weekend = prices.index.day_of_week >= 5
    prices.loc[weekend & (prices.index != "2021-01-24"), "C"] = np.nan  # a stock, with one stray print
    np.testing.assert_array_equal(as_table(prices), prices[~weekend])


@given(seed=st.integers(0, 999), gaps=st.sampled_from([0.02, 0.3]), cut=st.integers(40, 79))
def test_later_rows_never_change_earlier_ones(seed, gaps, cut):
    rng, prices = np.random.default_rng(seed), every_day(80, 5)
    prices = prices.mask(rng.random(prices.shape) < gaps)
    prices.iloc[: rng.integers(20), 0] = prices.iloc[rng.integers(40, 80) :, 1] = np.nan
    prices.loc[(prices.index.day_of_week >= 5) & (np.arange(80) < rng.integers(80)), "C"] = np.nan
    for config in DataConfig(), WAIT:
        table = as_table(prices, config)
        pd.testing.assert_frame_equal(as_table(prices[:cut], config), table[: prices.index[cut - 1]])
    assert table.iloc[0].notna().all()
    np.testing.assert_array_equal(table.iloc[0], prices.ffill().loc[table.index[0]])
    np.testing.assert_array_equal(table[1:], prices.loc[table.index[1:]])


def test_a_split_and_a_hole_are_named(caplog):
    prices = random_prices(100)
    prices.iloc[50:, 1] /= 4
    as_table(prices.drop(prices.index[70:90]))
    assert "unadjusted splits, and are kept as they are: B on 2010-03-15 (x0.25)" in caplog.text
    assert "jump from 2010-04-09 to 2010-05-10" in caplog.text


def test_only_prices_split(caplog):
    rng = np.random.default_rng(0)
    sales = pd.DataFrame({"A": rng.normal(100, 2, 120)}, pd.date_range("2010", periods=120, freq="MS"))
    sales[sales.index.month == 12] *= 2
    as_table(sales)
    assert "split" not in caplog.text
    walk = random_prices(100)
    walk.iloc[50:, 1] /= 4
    as_table(walk, task=TaskConfig(target="level"))
    assert "split" not in caplog.text
    as_table(sales, task=TaskConfig())
    assert "unadjusted splits" in caplog.text


MARKET_HOURS = pd.DatetimeIndex(
    [day + pd.Timedelta(hours=h) for day in pd.bdate_range("2021-03-01", periods=20) for h in range(10, 17)]
)


@pytest.mark.parametrize(
    ("dates", "season"),
    [
        (pd.date_range("2019-11-15", periods=140, freq=freq), season)
        for freq, season in {
            "B": 5,
            "D": 7,
            "h": 24,
            "15min": 96,
            "W-FRI": 52,
            "2W": 1,
            "4W": 1,
            "MS": 12,
            "ME": 12,
            "BME": 12,
            "BMS": 12,
            "QS": 4,
            "QE": 4,
            "YS": 1,
        }.items()
    ]
    + [(MARKET_HOURS, 7)],
)
def test_a_regular_calendar_is_continued(dates, season):
    assert list(future_dates(dates[:-24], 24)) == list(dates[-24:])
    assert season_of(dates, TaskConfig()) == season
    assert season_of(dates, TaskConfig(season=3)) == 3


def test_exchange_holidays_are_skipped_where_the_history_skips_them():
    closed = [
        "2022-11-24",
        "2022-12-26",
        "2023-01-02",
        "2023-01-16",
        "2023-02-20",
        "2023-04-07",
        "2023-05-29",
        "2023-06-19",
    ]
    days = pd.bdate_range("2022-10-03", "2023-06-30").difference(pd.to_datetime(closed))
    assert list(future_dates(days[:50], len(days) - 50)) == list(days[50:])


def test_the_real_calendar_of_2019(shared):
    days = pd.read_csv(shared / "data/paper_close.csv", index_col=0, parse_dates=True).index
    assert list(future_dates(days[:-252], 252)) == list(days[-252:])


def ones(dates):
    return pd.DataFrame({"A": 1.0}, dates)


@pytest.mark.parametrize("freq", ["MS", "ME", "BME", "QS", "QE", "YS", "W-SUN", "2W", "D", "B", "h"])
@pytest.mark.parametrize("empty", [False, True], ids=["absent", "empty"])
def test_skipped_periods_keep_the_season_in_phase(freq, empty):
    dates = pd.date_range("1900-01-01", periods=120, freq=freq)
    table, skipped = ones(dates), dates[[50, 51, 70, 118]]
    table.loc[skipped] = np.nan
    mended = as_table(table if empty else table.dropna(), task=LEVELS)
    assert list(mended.index) == list(dates) and list(mended.index[mended["A"].isna()]) == list(skipped)


def test_a_week_that_grows_keeps_its_earlier_rows():
    dates = pd.bdate_range("2022-01-03", periods=400).append(pd.date_range("2023-07-15", periods=100))
    assert list(as_table(ones(dates), task=LEVELS).index) == list(dates)
    assert [season_of(dates[:rows], LEVELS) for rows in (400, 500)] == [5, 7]


@given(
    seed=st.integers(0, 999), freqs=st.lists(st.sampled_from(["h", "6h", "D", "B", "W", "MS"]), min_size=2, max_size=2)
)
def test_later_rows_never_change_the_dates_that_were_filled_in(seed, freqs):
    rng = np.random.default_rng(seed)
    first = pd.date_range("2001-01-01", periods=150, freq=freqs[0])
    dates = first.union(pd.date_range(first[-1].ceil("D"), periods=150, freq=freqs[1]))
    dates = dates[rng.random(len(dates)) > 0.15]
    whole = with_skipped(dates)
    for cut in rng.integers(2, len(dates), 4):
        assert list(with_skipped(dates[:cut])) == list(whole[whole <= dates[cut - 1]])


@pytest.mark.parametrize(
    ("freq", "live", "following"),
    [("W-MON", "2024-06-21", "2024-06-24"), ("W-FRI", "2024-06-19", "2024-06-21"), ("MS", "2024-06-28", "2024-07-01")],
)
def test_an_unfinished_week_or_month_is_left_out(freq, live, following):
    dates = pd.date_range(end=live, periods=40, freq=freq)
    table = as_table(ones(dates.append(pd.to_datetime([live]))))
    assert list(table.index) == list(dates) and future_dates(table.index, 1)[0] == pd.Timestamp(following)


def test_a_week_that_a_holiday_ends_early_is_whole():
    dates = pd.date_range(end="2019-04-12", periods=40, freq="W-FRI").append(pd.to_datetime(["2019-04-18"]))
    assert len(as_table(ones(dates))) == 41


@pytest.mark.parametrize("freq", ["D", "W", "MS", "ME"])
@pytest.mark.parametrize("items", [1, 3])
def test_absent_rows_of_sales_may_be_zeros(caplog, freq, items):
    dates = pd.date_range("2023-01-01", periods=200, freq=freq, name="ds")
    sales = pd.DataFrame(np.random.default_rng(0).poisson(0.6, (200, items)), dates).add_prefix("sku")
    sales.iloc[[0, -1]] = 1
    rows = sales.reset_index().melt("ds", var_name="unique_id", value_name="y").query("y > 0")
    for task in None, LEVELS:
        assert as_table(rows, task=task).sum().tolist() == sales.sum().tolist()
        np.testing.assert_array_equal(as_table(rows, DataConfig(gaps="zero"), task), sales)
    assert "absent rows may be zeros. To read them so, give --data.gaps zero" in caplog.text


@pytest.mark.parametrize("code", [-99.99, -999, -9999, 9999.9])
def test_a_code_for_a_missing_value_is_a_gap(caplog, code):
    returns = 100 * random_prices(60).pct_change()[1:]
    returns.iloc[[5, 6, 40], 1] = np.nan
    np.testing.assert_array_equal(as_table(returns.fillna(code)), returns)
    assert f"Read {code} as a missing value" in caplog.text
    np.testing.assert_array_equal(as_table(returns.fillna(code), DataConfig(missing=())), returns.fillna(code))
    np.testing.assert_array_equal(as_table(returns.fillna(7), DataConfig(missing=(7,))), returns)


def test_a_value_among_its_like_is_no_code():
    table = pd.DataFrame({"A": [-120, 40, -99, 3], "B": [9999, 9000, 9999, 10100]}, pd.date_range("2020", periods=4))
    np.testing.assert_array_equal(as_table(table), table)


@pytest.mark.parametrize(
    ("freq", "rows", "history"), [("W", 156, 128), ("W", 90, 82), ("MS", 100, 82), ("D", 500, 400)]
)
def test_a_default_test_span_leaves_enough_rows(freq, rows, history):
    table, task = ones(pd.date_range("2010", periods=rows, freq=freq)), TaskConfig("level", horizon=24)
    assert load_for_training(DataConfig(), task, table)[1] == history


def test_files_of_users(shared, caplog):
    def read(name, task=None, **settings):
        return load_table(DataConfig(str(shared / f"cases/{name}.csv"), **settings), task)

    for name in "months_missing", "months_empty":
        assert list(read(name, LEVELS).index) == list(pd.date_range("2010-01", "2024-09", freq="MS"))
    assert future_dates(read("weekly_live_row").index, 1)[0] == pd.Timestamp("2024-06-24")
    assert len(read("week_grows", LEVELS)) == 700
    assert read("zero_rows_omitted").count().sum() == 623 and "--data.gaps zero" in caplog.text
    assert read("missing_code").min(axis=None) > -10
    assert read("late_listing").count().tolist() == [900, 900, 84]
    assert read("whole_number_steps").shape == (300, 2)
    assert read("years_across").shape == (64, 4)
    assert read("two_blocks").shape == (240, 3) and "Annual Factors" in caplog.text
    with pytest.raises(UserError, match=r"no header.*--data\.column"):
        read("no_header")
    assert read("no_header", column="column 5").shape == (200, 1)
