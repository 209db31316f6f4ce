"""All of yfinance runs here. Its HTTP client gets made-up answers, and no request leaves the process."""

import datetime
import hashlib
import json
import struct
from types import SimpleNamespace

import curl_cffi.requests as http
import pandas as pd
import pytest
import yfinance
from made_up import random_prices
from yfinance.data import YfData

from data_pipeline.errors import UserError
from data_pipeline.loading import load_as_fitted
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.sources import load_table, yahoo

FIELDS = "open", "high", "low", "close", "volume"
ZONE = "America/New_York"
DAYS = pd.date_range("2010-01-01", pd.Timestamp.now() + pd.Timedelta(days=2), tz=ZONE)


def failure(code, description=None):
    return json.dumps({"chart": {"result": None, "error": {"code": code, "description": description or code}}})


FAULTS = {
    "error page": (502, "<html>Bad Gateway</html>"),
    "error in JSON": (500, failure("Internal Server Error")),
    "maintenance": (200, "<html>Will be right back...</html>"),
    "rate limit": (429, "Too Many Requests"),
    "no network": None,
}


class Market:
    """A ticker's close is the code of its first letter. NOPE is unknown, and NEW has no prices yet."""

    def __init__(self):
        self.histories, self.pauses = [], 0
        self.faults = {}  # by ticker: the fault, and the number of attempts that it lasts

    def pause(self, seconds):
        self.pauses += 1

    def answer(self, url, params):
        if "/chart/" not in url:
            return 200, "crumb" if "getcrumb" in url else "{}"
        ticker = url.rpartition("/")[2]
        fault, attempts = self.faults.get(ticker, (None, 0))
        if fault and self.pauses <= attempts:
            if FAULTS[fault] is None:
                raise http.exceptions.ConnectionError("Could not connect")
            return FAULTS[fault]
        if ticker == "NOPE":
            return 404, failure("Not Found", "No data found, symbol may be delisted")
        meta = {"exchangeTimezoneName": ZONE, "instrumentType": "EQUITY", "currency": "USD", "validRanges": ["1d"]}
        result = {"meta": meta, "timestamp": [1546439400], "indicators": {"quote": [{f: [1.0] for f in FIELDS}]}}
        if "period1" in params:
            if ticker == "NEW":
                return 400, failure(
                    "Bad Request", "Data doesn't exist for startDate = 1546318800, endDate = 1548997200"
                )
            self.histories.append(ticker)
            opens = DAYS.as_unit("s").asi8 + 34_200
            opens = opens[(params["period1"] <= opens) & (opens < params["period2"])].tolist()
            close = [float(ord(ticker[0]))] * len(opens)
            quote = dict.fromkeys(FIELDS, close)
            adjusted = {"adjclose": [price / 2 for price in close]}
            result |= {"timestamp": opens, "indicators": {"quote": [quote], "adjclose": [adjusted]}}
        return 200, json.dumps({"chart": {"result": [result], "error": None}})


@pytest.fixture(autouse=True)
def market(monkeypatch, tmp_path):
    market = Market()

    def request(session, method, url, params=None, **_):
        response = http.Response()
        response.status_code, text = market.answer(url, params)
        response.url, response.content = url, text.encode()
        return response

    monkeypatch.setattr(http.Session, "request", request)
    monkeypatch.setattr("requests.Session.request", request)  # yfinance's other client
    monkeypatch.setattr(yahoo, "time", SimpleNamespace(sleep=market.pause))
    monkeypatch.setenv("SRVP_CACHE", str(tmp_path))
    yfinance.set_tz_cache_location(str(tmp_path / "yfinance"))
    YfData.cache_get.cache_clear()
    return market


def of(*tickers):
    return DataConfig(tickers=tickers, start=datetime.date(2019, 1, 1), end=datetime.date(2019, 1, 31))


def test_the_default_is_the_papers_unadjusted_closes_and_is_cached(market):
    table = load_table(DataConfig())
    assert list(table) == ["DAL", "SPY", "VNQ", "TSLA", "DIA", "GLD", "USO", "TLT", "AGG"]
    assert list(table.index[[0, -1]]) == [pd.Timestamp("2010-06-29"), pd.Timestamp("2019-12-31")]
    assert table.iloc[0].tolist() == [ord(name[0]) for name in table]
    pd.testing.assert_frame_equal(load_table(DataConfig()), table)
    assert len(market.histories) == 9
    assert load_table(DataConfig(column="adj close")).iat[0, 0] == ord("D") / 2


def test_a_day_that_may_still_be_trading_is_left_out():
    table = load_table(DataConfig(tickers=("msft",), end=datetime.date(2999, 1, 1)))
    assert list(table) == ["MSFT"]
    assert table.index[0] == pd.Timestamp("2010-01-01")
    assert table.index[-1].date() == datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(days=1)


@pytest.mark.parametrize("fault", FAULTS)
def test_only_what_failed_is_asked_for_again(market, fault):
    market.faults["B"] = fault, 2
    assert load_table(of("B", "A")).to_numpy().tolist() == 31 * [[ord("B"), ord("A")]]
    assert market.histories == ["A", "B"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_is_not_blamed_on_the_ticker_nor_remembered(market, tmp_path, capfd, fault):
    market.faults["B"] = fault, 3
    with pytest.raises(UserError, match="no prices for B in 3 attempts: it is out of reach"):
        load_table(of("A", "B"))
    assert not list(tmp_path.rglob("*.parquet"))
    assert "Failed" not in capfd.readouterr().err
    assert load_table(of("A", "B")).shape == (31, 2)


@pytest.mark.parametrize(
    ("ticker", "message"), [("NOPE", "knows no ticker NOPE."), ("NEW", "has no prices for NEW from")]
)
def test_what_yahoo_does_not_have_is_not_blamed_on_the_network(tmp_path, ticker, message):
    with pytest.raises(UserError, match=message):
        load_table(of("A", ticker))
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize("damage", ["empty", "cut short", "another price"])
def test_a_damaged_download_is_replaced(market, tmp_path, damage):
    table = load_table(of("A"))
    (path,) = tmp_path.glob("yahoo/*")
    whole = path.read_bytes()
    altered = whole.replace(struct.pack("d", ord("A")), struct.pack("d", 66), 1)
    path.write_bytes({"empty": b"", "cut short": whole[:-100], "another price": altered}[damage])
    for _ in range(2):
        pd.testing.assert_frame_equal(load_table(of("A")), table)
    assert market.histories == ["A", "A"]


def test_a_download_of_the_first_release_is_found(market, tmp_path):
    request = "(['A', 'B'], 'Close', datetime.date(2019, 1, 1), datetime.date(2019, 1, 31))"
    stored = random_prices(20, 2).set_axis(pd.date_range("2019-01-02", periods=20))
    (tmp_path / "yahoo").mkdir()
    stored.to_parquet(tmp_path / f"yahoo/{hashlib.sha256(request.encode()).hexdigest()[:24]}.parquet")
    assert load_table(of("A", "B")).to_numpy().tolist() == stored.to_numpy().tolist()
    assert not market.histories


def test_a_run_does_not_repeat_a_failed_download(market):
    market.faults["A"] = "rate limit", 3
    with pytest.raises(UserError, match=r"no prices for A .*Rate limited"):
        load_as_fitted(Panel(random_prices(40, 1)), DataConfig(column="Adj Close"), DataConfig())
    assert market.pauses == 3
