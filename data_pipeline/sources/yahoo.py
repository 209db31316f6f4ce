"""Daily closes from Yahoo Finance, through yfinance: all of them or none, and cached on disk."""

import datetime
import hashlib
import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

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
_DAY = datetime.timedelta(days=1)

log = logging.getLogger(__name__)


def spelled(tickers: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(" ".join(tickers).replace(",", " ").upper().split()))


def download(config: DataConfig) -> pd.DataFrame:
    """A column for each ticker, in the order asked for."""
    names = spelled(config.tickers)
    tickers = [*(names or PAPER_TICKERS), *spelled(config.covariates)]
    limits.check_table(series=len(tickers))
    field = {"close": "Close", "adjclose": "Adj Close"}.get(key_of(config.column or "Close"))
    require(field, f"From Yahoo, --data.column is Close or 'Adj Close', not {config.column}.")
    start = config.start or (EARLIEST if names else PAPER_START)
    finished = datetime.datetime.now(datetime.UTC).date() - _DAY  # The Americas close before midnight in UTC.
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


def _fetch(tickers: list[str], field: str, start: datetime.date, end: datetime.date) -> pd.DataFrame:
    """A rate limit or an unknown ticker comes back as an empty column, so ask again for whatever is empty."""
    import yfinance

    found: dict[str, pd.Series] = {}
    missing, span = tickers, {"start": str(start), "end": str(end + _DAY)}  # yfinance's end is exclusive.
    with _raising():
        for pause in PAUSES:
            time.sleep(pause)
            with suppress(Exception):  # yfinance passes on whatever its HTTP client raises.
                frame = yfinance.download(missing, **span, auto_adjust=False, progress=False, timeout=_timeout())
                found |= dict(frame[field].loc[: str(end)].dropna(axis=1, how="all").items())
            if not (missing := [ticker for ticker in tickers if ticker not in found]):
                return pd.DataFrame(found)[tickers].dropna(how="all")
        try:  # `download` hides the cause. Given dates, `history` takes a server's error for an unknown ticker.
            for request in {"period": "5d"}, span:
                yfinance.Ticker(missing[0]).history(**request, timeout=_timeout())
            cause = "no price data found"
        except Exception as error:
            cause = str(error)
    require(
        "No data found, symbol" not in cause, f"Yahoo knows no ticker {missing[0]}. Check its spelling, as in BRK-B."
    )
    if "Data doesn't exist" in cause or "no price data found" in cause:
        raise UserError(f"Yahoo has no prices for {missing[0]} from {start} to {end}. Give other dates.")
    raise UserError(
        f"Yahoo gave no prices for {listed(missing, 9)} in {len(PAUSES)} attempts: it is out of reach, failing or "
        f"limiting requests. Try later, or give --data a file or `sample`. yfinance said: {cause[:300]}"
    )


def _timeout() -> float:
    """yfinance remembers even a server's error, and does not repeat a request with the same arguments."""
    return 10 + random.SystemRandom().random()


@contextmanager
def _raising() -> Iterator[None]:
    """By default yfinance logs its failures instead of raising them."""
    from yfinance import config

    logger = logging.getLogger("yfinance")
    before = config.debug.hide_exceptions, logger.disabled
    config.debug.hide_exceptions, logger.disabled = False, True
    try:
        yield
    finally:
        config.debug.hide_exceptions, logger.disabled = before
