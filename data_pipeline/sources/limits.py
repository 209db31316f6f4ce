"""The largest sources that are read. A larger one is refused before the work that it would cost."""

from data_pipeline.errors import require

MAX_SERIES = 1024
MAX_ROWS = 5_000_000
MAX_CELLS = 100_000_000
MAX_BYTES = 1_000_000_000


def check_series(count: int) -> None:
    require(
        count <= MAX_SERIES,
        f"There are {count:,} series, and the limit is {MAX_SERIES:,}. Choose some with --data.tickers.",
    )


def check_table(rows: int, series: int) -> None:
    check_series(series)
    require(
        rows <= MAX_ROWS and rows * series <= MAX_CELLS,
        f"There are {rows:,} dates of {series:,} series, and the limits are {MAX_ROWS:,} dates and {MAX_CELLS:,} "
        "values. Save a shorter span, or fewer series.",
    )


def check_bytes(count: int) -> None:
    require(
        count <= MAX_BYTES,
        f"The data take more than the limit of {MAX_BYTES / 1e6:,.0f} MB. Save a shorter span, or fewer columns.",
    )
