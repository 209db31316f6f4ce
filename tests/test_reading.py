"""New data for a run. Only the run's panel and config matter here, so none is trained."""

import pandas as pd
import pytest
from made_up import random_prices

from data_pipeline.errors import UserError
from data_pipeline.loading import load_as_fitted
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from srvp_jax.evaluation.evaluate import evaluate

PRICES = random_prices(60, 3).round(2)
SPY = PRICES[["A"]].set_axis(["SPY"], axis=1)
BARS = pd.DataFrame({"Open": 1.5, "Low": 1.0, "Close": PRICES["A"], "Volume": 7})


def assert_reads(table, data, **settings):
    panel = load_as_fitted(Panel(table), DataConfig(**settings), data)
    pd.testing.assert_frame_equal(panel.table, table, check_freq=False, check_index_type=False)


@pytest.fixture
def saved(tmp_path):
    def saved(frame, name="new.csv", **options):
        frame.to_csv(tmp_path / name, **options)
        return DataConfig(str(tmp_path / name))

    return saved


def test_a_series_without_a_name_is_taken_as_the_runs_one(saved, tmp_path, caplog):
    caplog.set_level("INFO")
    for data in saved(BARS, "SPY (1).csv"), DataConfig(str(tmp_path)), BARS, PRICES["A"].rename(None):
        caplog.clear()
        assert_reads(SPY, data)
        assert "has the same past as the run's SPY" in caplog.text
    assert_reads(SPY.set_axis(["LOW"], axis=1), BARS)


def test_another_ticker_is_not_taken_as_the_runs(saved):
    named = SPY.set_axis(["QQQ"], axis=1)
    for data in (
        named,
        saved(named),
        BARS.assign(ticker="QQQ"),
        BARS.add_prefix("QQQ."),
        pd.concat({"QQQ": BARS}, axis=1),
    ):
        with pytest.raises(UserError, match="The run needs the series SPY, but the data hold QQQ"):
            assert_reads(SPY, data)
    with pytest.raises(UserError, match="whose past is not the same"):
        assert_reads(SPY, saved(BARS.mul(PRICES["B"], axis=0), "QQQ.csv"))
    with pytest.raises(UserError, match="needs the series A, B, C"):
        assert_reads(PRICES, BARS)


def test_letter_case_and_other_columns_change_nothing():
    assert_reads(PRICES, PRICES.rename(columns=str.lower).assign(Volume=5, Z=["oops", *range(59)]))
    with pytest.raises(UserError, match="needs the series a,"):
        assert_reads(PRICES.set_axis(["A", "a", "C"], axis=1), PRICES)


def test_another_price_column_never_stands_in(saved):
    with pytest.raises(UserError, match="no single column 'Adj Close'"):
        assert_reads(SPY, saved(BARS, "SPY.csv"), column="Adj Close")


def test_the_runs_settings_yield_only_where_the_file_contradicts_them(saved):
    prices = PRICES.rename(columns={"A": "Nestlé"})[:5]
    settings = {"encoding": "cp1252", "decimal": "comma", "date_order": "dmy"}
    vendors = saved(prices, sep=";", decimal=",", encoding="cp1252", date_format="%d/%m/%Y")
    assert_reads(prices, vendors, **settings)
    assert_reads(prices, saved(prices), column="Schlusskurs", **settings)
    with pytest.raises(UserError, match="needs the series B"):
        assert_reads(prices, saved(prices.drop(columns="B"), decimal=",", encoding="cp1252"), **settings)


def test_a_run_on_wide_columns_reads_a_long_table():
    assert_reads(PRICES, PRICES.reset_index().melt("date", var_name="ticker"), wide=True)


def test_prices_after_the_end_have_no_say(smoke_run):
    table = smoke_run.panel.table.copy()
    table.iloc[-3, 0] = -37
    for runs in (), smoke_run:
        clean = evaluate(runs, smoke_run.panel.table, end="2019-10-01", baselines="up")
        pd.testing.assert_frame_equal(
            evaluate(runs, table, end="2019-10-01", baselines="up").forecasts, clean.forecasts
        )
        with pytest.raises(UserError, match="-37"):
            evaluate(runs, table, baselines="up")


def test_a_universe_that_changes(caplog):
    caplog.set_level("INFO")
    new = PRICES.rename(columns={"A": "a", "B": "NEW"})
    new.iloc[:30, 1] = None
    panel = load_as_fitted(Panel(PRICES), DataConfig(late="wait"), new, DataConfig(tickers=("all",)))
    assert panel.series == ("A", "NEW", "C") and len(panel) == 60
    assert "Added since the fit: NEW." in caplog.text and "Dropped since the fit: B." in caplog.text
    with pytest.raises(UserError, match=r"needs the series B.*--data\.tickers all"):
        assert_reads(PRICES, new)
