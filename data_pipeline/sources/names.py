"""What vendors call their columns. Names are compared by their letters alone, so `5. adjusted close` is a close."""

import functools
import re
import unicodedata
from collections.abc import Iterable

DATES: tuple[str, ...] = ("date", "dates", "ds", "datetime", "timestamp", "tradedate", "observationdate", "datadate")
DATES += ("datum", "data", "fecha", "time", "opentime", "day", "week", "month", "quarter", "period", "year")
REGISTRY_IDS = ("permno", "gvkey", "permco", "secid", "cusip", "isin", "cik")
IDS = ("uniqueid", "ticker", "symbol", "tic", "itemid", "seriesid", "series", *REGISTRY_IDS, "code", "id", "name")
MAYBE_IDS = ("tic", "series", "code", "id", "name")  # ID is also Idaho and Indonesia
COUNTERS = ("", "unnamed", "index", "level", "id", "no", "nr", "row")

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

_FIELD = re.compile(r"(?<![a-z])(adj(usted)?[ _.]?close|adjusted|close|open|high|low|volume)(?![a-z])", re.IGNORECASE)


@functools.lru_cache(maxsize=4096, typed=True)
def key_of(name: object) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", str(name)).casefold() if letter.isalpha())


def is_numbered(name: str) -> bool:
    return any(map(str.isdigit, name))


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


def split_field(name: str) -> tuple[str, str]:
    """The field and the ticker in a name such as `AAPL.Close` or `Close_AAPL`. Empty where there is none."""
    # LOW and OPEN are tickers too, and fields are seldom in capitals beside them.
    fields = sorted(_FIELD.finditer(name), key=lambda field: (field[0].isupper(), -field.start()))
    if not fields:
        return "", name
    return fields[0][0], (name[: fields[0].start()] + name[fields[0].end() :]).strip(" _.-,:()'")
