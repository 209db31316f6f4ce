"""yfinance's own `download` runs here. Only the request for one ticker's history is made up."""

import datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yfinance
from made_up import random_prices
from yfinance.exceptions import YFRateLimitError

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.sources import load_table, yahoo
from srvp_jax.config import Config
from srvp_jax.forecasting.reading import read_for

DAYS = pd.date_range("2010-01-01", pd.Timestamp.now() + pd.Timedelta(days=2), tz="America/New_York")


class Market:
    def __init__(self):
        self.requests, self.refusals = [], {}

    def history(self, ticker, start, end, auto_adjust):
        self.requests.append(ticker)
        if self.requests.count(ticker) <= self.refusals.get(ticker, 0):
            raise YFRateLimitError
        if ticker == "NOPE":
            return yfinance.utils.empty_df()
        days = DAYS[(start <= DAYS) & (end > DAYS)]
        close = np.full(len(days), float(ord(ticker[0])))
        fields = {"Close": close / 2} if auto_adjust else {"Close": close, "Adj Close": close / 2}
        return pd.DataFrame(fields | {"Open": 1.0, "Volume": 9}, days)


@pytest.fixture(autouse=True)
def market(monkeypatch, tmp_path):
    market = Market()

    def history(self, start, end, auto_adjust, **_):
        return market.history(self.ticker, start, end, auto_adjust)

    monkeypatch.setattr(yfinance.Ticker, "history", history)
    monkeypatch.setattr(yahoo, "PAUSES", (0, 0, 0))
    monkeypatch.setenv("SRVP_CACHE", str(tmp_path))
    return market


def test_the_default_is_the_papers_unadjusted_closes_and_is_cached(market):
    table = load_table(DataConfig())
    assert list(table) == ["DAL", "SPY", "VNQ", "TSLA", "DIA", "GLD", "USO", "TLT", "AGG"]
    assert list(table.index[[0, -1]]) == [pd.Timestamp("2010-06-29"), pd.Timestamp("2019-12-31")]
    assert table.iloc[0].tolist() == [ord(name[0]) for name in table]
    pd.testing.assert_frame_equal(load_table(DataConfig()), table)
    assert len(market.requests) == 9
    assert load_table(DataConfig(column="adj close")).iat[0, 0] == ord("D") / 2


def test_a_day_that_may_still_be_trading_is_left_out():
    table = load_table(DataConfig(tickers=("msft",), end=datetime.date(2999, 1, 1)))
    assert list(table) == ["MSFT"]
    assert table.index[0] == pd.Timestamp("2010-01-01")
    assert table.index[-1].date() == datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(days=1)


def test_only_what_failed_is_asked_for_again(market):
    market.refusals["B"] = 2
    assert load_table(DataConfig(tickers=("B", "A"))).notna().all(axis=None)
    assert sorted(market.requests) == ["A", "B", "B", "B"]


@pytest.mark.parametrize(("ticker", "message"), [("NOPE", "no prices for NOPE "), ("B", "for B .*Rate limited")])
def test_a_partial_download_is_refused_and_not_cached(market, tmp_path, capfd, ticker, message):
    market.refusals["B"] = 99
    with pytest.raises(UserError, match=message):
        load_table(DataConfig(tickers=("A", ticker)))
    assert market.requests.count(ticker) == 3
    assert not list(tmp_path.rglob("*.parquet"))
    assert "Failed" not in capfd.readouterr().err


def test_a_run_does_not_repeat_a_failed_download(market):
    market.refusals["A"] = 3
    run = SimpleNamespace(panel=Panel(random_prices(40, 1)), config=Config(data=DataConfig(column="Adj Close")))
    with pytest.raises(UserError, match="no prices for A"):
        read_for(run, DataConfig())
    assert market.requests == ["A"] * 3
