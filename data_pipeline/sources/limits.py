"""The largest sources that are read. A larger one is refused before the work that it would cost."""

from data_pipeline.errors import require

MAX_SERIES, MAX_ROWS, MAX_CELLS, MAX_BYTES = 1024, 5_000_000, 100_000_000, 1_000_000_000


def check_table(rows: int = 0, series: int = 0) -> None:
    advice = "Choose some series with --data.tickers"
    require(series <= MAX_SERIES, f"There are {series:,} series, and the limit is {MAX_SERIES:,}. {advice}.")
    require(
        rows <= MAX_ROWS and rows * series <= MAX_CELLS,
        f"There are {rows:,} dates of {series:,} series, and the limits are {MAX_ROWS:,} dates and {MAX_CELLS:,} "
        f"values. {advice}, or save a shorter span.",
    )


def check_bytes(count: int) -> None:
    require(count <= MAX_BYTES, f"The data pass the limit of {MAX_BYTES / 1e6:,.0f} MB. Save fewer rows or columns.")
