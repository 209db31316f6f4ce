"""What vendors call their columns. Names are compared by their letters alone, so `5. adjusted close` is a close."""

import re
import unicodedata

DATES: tuple[str, ...] = (
    "date",
    "ds",
    "datetime",
    "timestamp",
    "tradedate",
    "observationdate",
    "datum",
    "data",
    "fecha",
)
DATES += ("time", "opentime", "day", "week", "month", "quarter", "period", "year")
IDS = ("uniqueid", "ticker", "symbol", "tic", "itemid", "seriesid", "series", "permno", "code", "id", "name")
COUNTERS = ("", "unnamed", "index", "level", "id", "no", "nr", "row")

ADJUSTED = ("adjclose", "adjustedclose", "adjusted", "closeadj", "closeadjusted", "adjustedcloseprice", "adjprice")
CLOSES: tuple[str, ...] = ("close", "closelast", "closeprice", "closingprice", "pxlast")
CLOSES += ("schlusskurs", "schluss", "zamkniecie", "cloture", "cierre", "chiusura", "fechamento")
# These are also tickers, or names of series in their own right.
MAYBE_PRICES = ("price", "last", "lastprice", "nav", "value")
OTHER_FIELDS: tuple[str, ...] = (
    "open",
    "high",
    "low",
    "volume",
    "vol",
    "change",
    "dividends",
    "stocksplits",
    "openint",
)
OTHER_FIELDS += ("openprice", "highprice", "lowprice", "pxopen", "pxhigh", "pxlow", "pxvolume", "marketcap")
OTHER_FIELDS += ("volumen", "wolumen", "totalvolume", "capitalgains")
PRICES = ADJUSTED + CLOSES + MAYBE_PRICES

_FIELD = re.compile(r"(?<![a-z])(adj(usted)?[ _.]?close|adjusted|close|open|high|low|volume)(?![a-z])", re.IGNORECASE)


def key_of(name: object) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", str(name)).casefold() if letter.isalpha())


def split_field(name: str) -> tuple[str, str]:
    """The field and the ticker in a name such as `AAPL.Close` or `Close_AAPL`. Empty where there is none."""
    # LOW and OPEN are tickers too, and fields are seldom in capitals beside them.
    fields = sorted(_FIELD.finditer(name), key=lambda field: (field[0].isupper(), -field.start()))
    if not fields:
        return "", name
    return fields[0][0], (name[: fields[0].start()] + name[fields[0].end() :]).strip(" _.-,:()'")
