"""Settings of the data pipeline. Imports nothing heavy, so that `--help` is quick."""

import datetime
from dataclasses import dataclass
from typing import Literal

from data_pipeline.errors import require


def require_positive(section: str, settings: object, *fields: str) -> None:
    for field in fields:
        value = getattr(settings, field)
        require(0 < value < float("inf"), f"--{section}.{field} must be above zero and finite, not {value}.")


@dataclass(frozen=True)
class DataConfig:
    """Where the series come from, and which rows are kept back."""

    source: str = "yahoo"
    """A file, a folder with a file for each series, `yahoo` or `sample`. `--data` is short for this."""
    column: str | None = None
    """The column that holds the price, where a file has several for each series."""
    tickers: tuple[str, ...] = ()
    """The series to download or keep. Default: the paper's nine assets, a run's own, or else `all` of the file."""
    known: tuple[str, ...] = ()
    """Covariates that are known ahead, such as holidays. Their future values go in rows whose series are empty."""
    past: tuple[str, ...] = ()
    """Covariates that are known only up to the origin."""
    wide: bool = False
    """Read every column of numbers as a series, even where they look like one asset's open, high, low and close."""
    date_order: Literal["auto", "dmy", "mdy", "ymd"] = "auto"
    """How to read a date such as 01/02/03. `auto` refuses a file that fits more than one order."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark. `auto` refuses a file that leaves it open, as 1,234 does."""
    encoding: str = "utf-8"
    """The encoding of a text file, such as cp1252."""
    missing: tuple[float, ...] | None = None
    """The numbers that stand for a missing value. Default: codes such as -99.99, where they lie far from the rest."""
    gaps: Literal["keep", "zero"] = "keep"
    """`zero`: once a series has started, an absent row or an empty cell is a zero, as in a list of sales."""
    late: Literal["keep", "wait", "drop"] = "keep"
    """A series that starts late. `keep`: it is a gap until then. `wait`: begin once all have started. `drop` it."""
    start: datetime.date | None = None
    """Rows before this date are left out."""
    end: datetime.date | None = None
    """Rows after this date are left out."""
    test_start: datetime.date | None = None
    """The first day of the test span."""
    test_rows: int | None = None
    """The length of the test span; 0 keeps no row back. Default: 252, or a fifth of the rows if that is fewer."""
    validation_share: float = 0.05
    """The share of the rows before the test span that choose the best checkpoint."""
    loader: Literal["tfdata", "memory"] = "tfdata"
    """Both give the same batches; `memory` needs no TensorFlow. The pinball objective always reads from memory."""

    def __post_init__(self) -> None:
        require(self.test_rows is None or self.test_rows >= 0, "--data.test_rows cannot be negative.")
        require(None in (self.test_start, self.test_rows), "Give --data.test_start or --data.test_rows, not both.")
        require(not (self.start and self.end and self.start > self.end), "--data.start must not be after --data.end.")
        require(not (self.wide and self.column), "Give --data.wide or --data.column, not both.")
        require(0 < self.validation_share < 1, "--data.validation_share must lie between 0 and 1.")
        for name in self.covariates:
            twice = self.covariates.count(name) > 1 or name in (*self.tickers, self.column)
            require(not twice, f"{name} is named twice. A column is forecast, or known ahead, or past.")

    @property
    def covariates(self) -> tuple[str, ...]:
        return (*self.known, *self.past)


@dataclass(frozen=True)
class TaskConfig:
    """What is forecast and scored."""

    target: Literal["change", "level"] = "change"
    """`change`: the series are prices, and their change in percent is forecast. `level`: the series themselves."""
    period: int = 5
    """The number of rows that a change spans."""
    season: int | None = None
    """The number of rows in a season, for levels. Default: from the dates, such as 24 for hours or 12 for months."""
    context: int = 5
    """The number of frames that a video model sees at an origin. A frame of the `profiles` encoding has eight rows."""
    horizon: int = 10
    """The number of steps forecast from an origin."""

    def __post_init__(self) -> None:
        require_positive("task", self, "period", "context", "horizon")
        require(self.season is None or self.season > 0, "--task.season must be above zero.")

    @property
    def first_value(self) -> int:
        """The first row that has a value to forecast."""
        return self.period if self.target == "change" else 0


@dataclass(frozen=True)
class LayoutConfig:
    """Which series sits where in a frame."""

    kind: Literal["grid", "shuffled", "deepinsight"] = "grid"
    """`grid`: related series are neighbours. `shuffled`: they are far apart. `deepinsight`: a pixel each, by t-SNE."""
    grid: tuple[str, ...] = ()
    """Rows of comma-separated names, as in `A,B C,D`. Where it does not name the series, the grid is learned."""
    groups: tuple[str, ...] = ()
    """Groups of comma-separated names, such as sectors, to be kept together in a learned grid."""
    patch: int = 3
    """The most tiles along a frame's side. More series are cut into several frames, which share one model. See also
    `split_patch`."""
    split_patch: int | None = None
    """Where a learned grid has to be cut into several frames, these have at most this many tiles along a side."""

    def __post_init__(self) -> None:
        require_positive("layout", self, "patch")
        require(self.split_patch is None or self.split_patch > 0, "--layout.split_patch must be above zero.")
