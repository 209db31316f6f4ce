"""`srvp evaluate`: score runs and baselines, and write a report."""

import dataclasses
import datetime
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig, TaskConfig
from srvp_jax.commands.flags import parse
from srvp_jax.commands.process import tune_process

if TYPE_CHECKING:
    import pandas as pd

    from srvp_jax.evaluation.results import Evaluation

STORED = DataConfig(source="")


@dataclass(frozen=True)
class Flags:
    """Score runs and baselines on the same days, and write scores.csv, forecasts.parquet and report.html."""

    runs: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="RUN")] = ()
    """Run folders. Without any, the baselines are scored alone."""
    start: datetime.date | None = None
    """The first day to score. Default: the first that no run has seen, or else the first of the test span."""
    end: datetime.date | None = None
    """The last day to score. Default: the last of the data."""
    baselines: str = "default"
    """Names with commas between them, `default`, `all` or `none`. The names: up, persistence, seasonal_naive,
    random_walk, garch, har, sma, ewma, ets, arima, var, prophet, ridge, boosting, lstm."""
    arima_order: Annotated[tuple[int, int, int] | None, tyro.conf.arg(metavar="P D Q")] = None
    """Fix the order of arima, which otherwise chooses its own."""
    lambdas: tuple[float, ...] = (10.0, 0.5)
    """Sign accuracy weights step h by exp(-λ (h - 1)). Each value gives a column; the first ranks the methods."""
    refit_every: int | None = None
    """Walk forward: fit every method again after this many origins. Runs are trained again from their configs."""
    window: int | None = None
    """In a walk forward, fit on this many of the latest rows, not on all earlier ones."""
    out: Path = Path("evaluation")
    """The folder to write to."""
    data: DataConfig = STORED
    """What to score on. Default: the data that the runs store."""
    task: TaskConfig = dataclasses.field(default_factory=TaskConfig)
    """What to forecast. Runs bring their own."""


def main(args: Sequence[str]) -> None:
    flags = parse(Flags, "evaluate", args)
    require(flags.data.source or flags.data == STORED, "The --data.* flags need a source: give --data too.")
    require_folder(flags.out)
    if not (flags.refit_every and flags.runs):
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
    tune_process()

    from srvp_jax.evaluation.evaluate import evaluate

    evaluation = evaluate(
        flags.runs,
        flags.data if flags.data.source else None,
        flags.start,
        flags.end,
        flags.baselines,
        task=flags.task if any(arg.startswith("--task.") for arg in args) else None,
        lambdas=flags.lambdas,
        arima_order=flags.arima_order,
        refit_every=flags.refit_every,
        window=flags.window,
        workdir=flags.out / "folds",
    )
    show_and_save(evaluation, flags.out)


def require_folder(out: Path) -> None:
    require(out.is_dir() or not out.exists(), f"--out must be a folder, and {out} is a file.")


def show_and_save(evaluation: "Evaluation", out: Path, **report: Any) -> None:
    """Print the results and write an evaluation folder. `report` holds the options of `write_report`."""
    from srvp_jax.console import console
    from srvp_jax.report.html import write_report

    evaluation.save(out)
    write_report(evaluation, out / "report.html", **report)
    console.print(f"Wrote scores.csv, forecasts.parquet and report.html to {out}")
    show(evaluation)  # Last, so that a closed pipe costs no file.


def show(evaluation: "Evaluation") -> None:
    """Print the tables and the verdicts to standard output."""
    from srvp_jax.evaluation.summary import failure_lines, ranked_table, series_tables

    def table(title: str, cells: "pd.DataFrame") -> None:
        print(title, cells.rename_axis(index=None, columns=None).to_string(col_space=6), sep="\n", end="\n\n")

    table(f"{evaluation}. In brackets: 95% intervals.", ranked_table(evaluation))
    for title, cells in series_tables(evaluation).items():
        table(f"{title}, by series", cells)
    print(*failure_lines(evaluation), *evaluation.verdicts, sep="\n")
