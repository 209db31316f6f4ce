"""Columns that help a forecast, from each shape of source."""

import numpy as np
import pandas as pd
import pytest

from data_pipeline.covariates import SHARED, as_numbers, categories_of
from data_pipeline.errors import UserError
from data_pipeline.loading import load_as_fitted, load_panel
from data_pipeline.settings import DataConfig, TaskConfig

TASK = TaskConfig(target="level", horizon=3)
DATES = pd.date_range("2023-01-02", periods=33, name="date")
COUNT = np.arange(33.0)
SALES = pd.DataFrame({"A": COUNT + 10, "B": COUNT + 50}, DATES).where(COUNT[:, None] < [30, 30])
WEATHER = pd.DataFrame({"Temp": COUNT / 2, "day": np.where(COUNT % 7, None, "fair"), "visits": COUNT * 3}, DATES)
WIDE = SALES.join(WEATHER)
LONG = SALES.reset_index().melt("date", var_name="unique_id", value_name="y").assign(price=np.arange(66.0), open=True)
NAMES = {"known": ("temp", "day"), "past": ("visits",)}


@pytest.fixture
def read(tmp_path):
    def read(task=TASK, files=None, **settings):
        for name, frame in files.items():
            frame.to_csv(tmp_path / f"{name}.csv", index=frame.index.name is not None)
        source = tmp_path if len(files) > 1 else tmp_path / f"{name}.csv"
        return load_panel(DataConfig(str(source), **settings), task)

    return read


@pytest.mark.parametrize("shape", ["DataFrame", "file", "folder"])
@pytest.mark.parametrize("tickers", [(), ("B",)])
def test_covariates_for_all_series(read, shape, tickers):
    if shape == "DataFrame":
        panel = load_panel(WIDE, TASK, DataConfig(tickers=tickers, **NAMES))
    else:
        files = {"all": WIDE} if shape == "file" else {"A": SALES[["A"]], "B": SALES[["B"]], "weather": WEATHER}
        panel = read(files=files, tickers=tickers, **NAMES)
    assert panel.series == (tickers or ("A", "B")) and len(panel) == 30
    assert list(panel.known) == [("temp", SHARED), ("day", SHARED)]
    assert panel.known["temp", SHARED].tolist() == list(COUNT / 2)
    assert panel.known["day", SHARED].tolist()[:8] == ["fair", *6 * [""], "fair"]
    assert panel.past["visits", SHARED].tolist() == list(3 * COUNT[:30])
    assert list(panel.extended().dates) == list(DATES)
    panel.require_known()
    features = as_numbers(panel.known, categories_of(panel.known, panel.dates), DATES, panel.series)
    assert features[[7, 32], 0].tolist() == [[3.5, 0, 1], [16, 1, 0]]


@pytest.mark.parametrize("shape", ["long", "folder", "two levels"])
def test_covariates_of_each_series(read, shape):
    own = {name: rows.set_index("date").drop(columns="unique_id") for name, rows in LONG.groupby("unique_id")}
    two = pd.concat(own, axis=1).swaplevel(axis=1).rename(columns={"y": "Close"})
    files = {"long": {"all": LONG}, "folder": own, "two levels": {"all": two}}[shape]
    panel = read(files=files, known=("price", "open"))
    np.testing.assert_array_equal(panel.table, SALES[:30])
    np.testing.assert_array_equal(panel.known["price"][["A", "B"]], np.c_[COUNT, COUNT + 33])
    assert (panel.known["open"] == 1).all(axis=None)
    assert list(read(files=files, known=("price", "open"), tickers=("b",)).known) == [("price", "B"), ("open", "B")]


def test_one_series_can_help_the_others():
    panel = load_panel(LONG, TASK, DataConfig(past=("b",)))
    assert panel.series == ("A",) and panel.past["b", SHARED].tolist() == SALES["B"][:30].tolist()


def test_missing_future_values_are_named():
    with pytest.raises(UserError, match=r"needs temp on 2023-02-02, 2023-02-03\."):
        load_panel(WIDE[:31], TASK, DataConfig(**NAMES)).require_known()
    with pytest.raises(UserError, match=r"needs temp on 2023-02-02\."):
        load_panel(WIDE.drop(DATES[31]), TASK, DataConfig(**NAMES)).require_known()
    with pytest.raises(UserError, match=r"needs price of B on 2023-02-03\."):
        load_panel(LONG[:-1], TASK, DataConfig(known=("price",))).require_known()
    load_panel(LONG[:45], TASK, DataConfig(known=("price",))).require_known()  # B has ended.


def test_future_rows_give_their_dates_unless_they_keep_another_calendar(read):
    weekdays = WIDE[DATES.day_of_week < 5]
    prices = TaskConfig(horizon=2)
    holiday = load_panel(weekdays.drop(DATES[30]), prices, DataConfig(**NAMES))
    assert list(holiday.extended().dates[-2:]) == list(DATES[31:])
    panel = read(files={"sales": weekdays[["A", "B"]][:20], "weather": WEATHER}, **NAMES)
    assert list(panel.extended().dates) == list(weekdays.index[:23])
    panel.require_known()


def test_new_data_are_read_with_the_fitted_covariates():
    fitted = load_panel(LONG.assign(event=33 * ["0", "a"]), TASK, DataConfig(known=("event",), past=("price",)))
    panel = load_as_fitted(fitted, DataConfig(), LONG.assign(event=0).replace({"A": "a"}))
    assert set(panel.past) == {("price", "A"), ("price", "B")}
    assert set(panel.known["event", "A"]) == {"0"}
    with pytest.raises(UserError, match="no covariate event"):
        load_as_fitted(fitted, DataConfig(), LONG)


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (SALES, {"known": ("rain",)}, "no covariate rain beside A, B"),
        (SALES, {"known": ("A",), "past": ("B",)}, "none is left to forecast"),
        (SALES, {"known": ("A",), "past": ("A",)}, "named twice"),
        (SALES.assign(rain=np.nan), {"past": ("rain",)}, "rain has no value"),
        (SALES.assign(rain=["1,5x", *COUNT[1:]]), {"past": ("rain",)}, "rain is '1,5x' on 2023-01-02"),
    ],
)
def test_refusals(frame, settings, message):
    with pytest.raises(UserError, match=message):
        load_panel(frame, TASK, DataConfig(**settings))
