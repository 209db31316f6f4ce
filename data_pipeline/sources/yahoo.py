"""Daily closes from Yahoo Finance, through yfinance: all of them or none, and cached on disk."""

import datetime
import hashlib
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler

import pandas as pd

from data_pipeline.cache import cache_folder, replacing
from data_pipeline.errors import UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits
from data_pipeline.sources.names import key_of
from data_pipeline.wording import listed

PAPER_TICKERS = ("DAL", "SPY", "VNQ", "TSLA", "DIA", "GLD", "USO", "TLT", "AGG")
PAPER_START, PAPER_END = datetime.date(2010, 6, 29), datetime.date(2019, 12, 31)
EARLIEST = datetime.date(1970, 1, 2)  # without a start, yfinance gives one month
PAUSES = (0, 2, 6)  # seconds before each attempt
_BATCH = 32  # tickers in a request: with Yahoo out of reach, only the first batch waits for its timeouts
_CHART = "https://query2.finance.yahoo.com/v8/finance/chart/"
_DAY = datetime.timedelta(days=1)

log = logging.getLogger(__name__)


def download(config: DataConfig) -> pd.DataFrame:
    """A column for each ticker, in the order asked for."""
    names = " ".join(config.tickers).replace(",", " ").upper().split()
    tickers = list(dict.fromkeys(names or PAPER_TICKERS))
    limits.check_series(len(tickers))
    field = {"close": "Close", "adjclose": "Adj Close"}.get(key_of(config.column or "Close"))
    require(field, f"From Yahoo, --data.column is Close or 'Adj Close', not {config.column}.")
    start = config.start or (EARLIEST if names else PAPER_START)
    finished = last_finished_day(datetime.datetime.now(datetime.UTC))
    end = min(config.end or (finished if names else PAPER_END), finished)
    require(start <= end, f"The dates from Yahoo would run from {start} to {end}. Set --data.start and --data.end.")

    # One file for the whole request: Yahoo rescales a history after a split, so pieces of different ages do not join.
    key = hashlib.sha256(repr((tickers, field, start, end)).encode()).hexdigest()[:24]
    path = cache_folder("yahoo") / f"{key}.parquet"
    if path.exists():
        try:
            return pd.read_parquet(path, page_checksum_verification=True)[tickers]
        except Exception:  # A damaged file fails in many ways.
            log.warning(f"The download {path} is damaged. A new one may give other prices.")
    log.info(f"Downloading {listed(tickers, 9)} from Yahoo, up to {end}.")
    batches = [tickers[first : first + _BATCH] for first in range(0, len(tickers), _BATCH)]
    table = pd.concat([_fetch(batch, str(field), start, end) for batch in batches], axis=1, sort=True)
    with replacing(path) as scratch:
        table.to_parquet(scratch, write_page_checksum=True)
    return table


def last_finished_day(now: datetime.datetime) -> datetime.date:
    """The last date on which no market is still trading. The Americas close before midnight in UTC."""
    return now.astimezone(datetime.UTC).date() - _DAY


def _fetch(tickers: Sequence[str], field: str, start: datetime.date, end: datetime.date) -> pd.DataFrame:
    """A rate limit or an unknown ticker comes back as an empty column, so ask again for whatever is empty."""
    import yfinance
    from yfinance.data import YfData

    found: dict[str, pd.Series] = {}
    missing = list(tickers)
    for pause in PAUSES:
        time.sleep(pause)
        YfData.cache_get.cache_clear()  # yfinance remembers even a server's error, and would not ask again.
        with _complaints() as complaints:
            try:
                # yfinance's end is exclusive, and by default it adjusts Close for dividends.
                frame = yfinance.download(missing, str(start), str(end + _DAY), auto_adjust=False, progress=False)
                closes = frame[field].loc[: str(end)].dropna(axis=1, how="all")
                found |= {ticker: closes[ticker].dropna() for ticker in closes}
            except Exception as error:  # yfinance passes on whatever its HTTP client raises
                complaints.append(f"{type(error).__name__}: {error}")
        if not (missing := [ticker for ticker in tickers if ticker not in found]):
            return pd.concat({ticker: found[ticker] for ticker in tickers}, axis=1, sort=True)
    with _complaints():
        refusals = _refusals(missing, start, end)
    unknown = [ticker for ticker in refusals if refusals[ticker] == "Not Found"]
    require(not unknown, f"Yahoo knows no ticker {listed(unknown, 9)}. Check the spelling, as in BRK-B or SAP.DE.")
    require(not refusals, f"Yahoo has no prices for {listed(refusals, 9)} from {start} to {end}. Give other dates.")
    cause = f" yfinance said: {complaints[-1].strip()[:300]}" if complaints else ""
    raise UserError(
        f"Yahoo gave no prices for {listed(missing, 9)} in {len(PAUSES)} attempts: it is out of reach, failing or "
        "limiting requests. Try later, or give --data a file or `sample`." + cause
    )


def _refusals(tickers: Sequence[str], start: datetime.date, end: datetime.date) -> dict[str, str | None]:
    """The tickers of which Yahoo itself says it has nothing, with its code. yfinance calls any fault a delisting."""
    from yfinance.data import YfData

    first, last = (int(pd.Timestamp(day).timestamp()) for day in (start, end + _DAY))
    refusals = {}
    with suppress(Exception):  # Without an answer for one, there will be none for the rest.
        for ticker in tickers:
            answer = YfData().get(_CHART + ticker, {"period1": first, "period2": last, "interval": "1d"}, timeout=10)
            chart = answer.json()["chart"]
            code = chart["error"] and chart["error"]["code"]
            if code in ("Not Found", "Bad Request") or not (code or chart["result"][0].get("timestamp")):
                refusals[ticker] = code
    return refusals


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """yfinance logs its failures instead of raising them. Keep them for our own message, and off the screen."""
    logger, handler = logging.getLogger("yfinance"), BufferingHandler(capacity=10_000)
    complaints: list[str] = []
    handler.setLevel(logging.ERROR)
    logger.addHandler(handler)
    propagate, logger.propagate = logger.propagate, False
    try:
        yield complaints
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagate
        complaints[:0] = [record.getMessage() for record in handler.buffer]
