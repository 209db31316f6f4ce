"""What vendors call their columns. Names are compared by their letters alone, so `5. adjusted close` is a close."""

import functools
import re
import unicodedata
from collections.abc import Iterable

from data_pipeline.settings import DataConfig

DATES: tuple[str, ...] = ("date", "dates", "ds", "datetime", "timestamp", "tradedate", "observationdate", "datadate")
DATES += ("datum", "data", "fecha", "time", "opentime", "day", "week", "month", "quarter", "period", "year")
STEPS = ("step", "timestep", "timeidx", "t")
REGISTRY_IDS = ("permno", "gvkey", "permco", "secid", "cusip", "isin", "cik")
IDS = ("uniqueid", "ticker", "symbol", "tic", "itemid", "seriesid", "series", *REGISTRY_IDS, "code", "id", "name")
MAYBE_IDS = ("tic", "series", "code", "id", "name")  # ID is also Idaho and Indonesia
COUNTERS = ("", "unnamed", "index", "level", "id", "no", "nr", "row")

TARGETS = ("y", "target")
ADJUSTED = ("adjclose", "adjustedclose", "adjusted", "closeadj", "closeadjusted", "adjustedcloseprice", "adjprice")
CLOSES: tuple[str, ...] = ("close", "closelast", "closeprice", "closingprice", "pxlast")
CLOSES += ("prc", "dlyprc", "prccd", "prccm")  # CRSP and Compustat
CLOSES += ("schlusskurs", "schluss", "zamkniecie", "cloture", "cierre", "chiusura", "fechamento")
# These are also tickers, or names of series in their own right.
MAYBE_PRICES = ("price", "last", "lastprice", "nav", "value")
OTHER_FIELDS: tuple[str, ...] = ("open", "high", "low", "volume", "vol", "change", "dividends", "stocksplits")
OTHER_FIELDS += ("openprice", "highprice", "lowprice", "pxopen", "pxhigh", "pxlow", "pxvolume", "marketcap")
OTHER_FIELDS += ("volumen", "wolumen", "totalvolume", "capitalgains", "openint", "shrout", "cshtrd")
PRICES = ADJUSTED + CLOSES + MAYBE_PRICES

_CURRENCIES = "USD EUR GBP GBX JPY CHF CAD AUD NZD CNY HKD SGD KRW TWD INR SEK NOK DKK PLN CZK HUF TRY BRL MXN ZAR ILS"

FIELD = re.compile(r"(?<![a-z])(adj(usted)?[ _.]?close|adjusted|close|open|high|low|volume)(?![a-z])", re.IGNORECASE)


@functools.lru_cache(maxsize=4096, typed=True)
def key_of(name: object) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", str(name)).casefold() if letter.isalpha())


def loosely(name: str) -> str:
    return key_of(name) + "".join(filter(str.isdigit, name))


def is_numbered(name: object) -> bool:
    return any(map(str.isdigit, str(name)))


def is_field(name: object) -> bool:
    return key_of(name) in PRICES + OTHER_FIELDS


def is_unit(name: str) -> bool:
    """Whether this is a currency's code, or a sign such as `%` or `US$`."""
    return name.strip("()[]").upper() in _CURRENCIES.split() or bool(re.fullmatch(r"\W+|[A-Z]{1,2}\$", name))


def look_up(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Each wanted name that is among `names`, with its spelling there. Letter case only breaks ties."""
    exact = dict.fromkeys(names)
    folded = {name.casefold(): name for name in exact}
    return {name: name if name in exact else folded[name.casefold()] for name in wanted if name.casefold() in folded}


def matching(wanted: str, names: list[str]) -> list[str]:
    loose = loosely(wanted), f"column{wanted}"  # Without a header, a column goes by its number.
    return [name for name in names if name == wanted] or [name for name in names if loosely(name) in loose]


def covariates(columns: Iterable[str], config: DataConfig) -> dict[str, str]:
    """The columns that are covariates, each with its name in the config."""
    return {there: name for name in config.covariates for there in matching(name, list(columns))[:1]}


def are_tickers(columns: Iterable[str], config: DataConfig) -> bool:
    """Whether each of `config.tickers` is a column, so that the other columns need not be understood."""
    if not config.tickers or (config.column and matching(config.column, list(columns))):
        return False
    found = look_up(config.tickers, columns)
    # Beside Open and Close, the column Low is not the ticker LOW.
    fields = all(map(is_field, found)) and any(map(is_field, set(columns) - set(found.values())))
    return found.keys() == set(config.tickers) and not fields


def split_field(name: str) -> tuple[str, str]:
    """The field and the ticker in a name such as `AAPL.Close` or `Close_AAPL`. Empty where there is none."""
    # LOW and OPEN are tickers too, and fields are seldom in capitals beside them.
    fields = sorted(FIELD.finditer(name), key=lambda field: (field[0].isupper(), -field.start()))
    if not fields:
        return "", name
    return fields[0][0], (name[: fields[0].start()] + name[fields[0].end() :]).strip(" _.-,:()'")


def fields_and_tickers(columns: list[str]) -> list[tuple[str, ...]]:
    """Two levels of names, where some are like `AAPL.Close`; otherwise none. A name such as `VIX` gets no field."""
    pairs = {name: split_field(name) for name in columns}
    # `AAPL_Close` shows that any `AAPL_...` is a field of AAPL.
    prices = {name: pair for name, pair in pairs.items() if key_of(pair[0]) in PRICES}
    shapes = {ticker: "(.+)".join(map(re.escape, name.split(field, 1))) for name, (field, ticker) in prices.items()}
    known = {name: (field, ticker) for name, (field, ticker) in pairs.items() if field and ticker in shapes}

    def split(name: str) -> tuple[str, str]:
        fits = ((fit[1], ticker) for ticker in shapes if ticker in name and (fit := re.fullmatch(shapes[ticker], name)))
        return known.get(name) or next(fits, ("", name))

    fields, tickers = zip(*map(split, columns), strict=True)
    # One such name among plain ones may be a company's, as `Close Brothers` is.
    by_ticker = (len(known) > 1 or all(fields)) and not any(key_of(name) in PRICES for name in columns)
    return [fields, tickers] if by_ticker else []
