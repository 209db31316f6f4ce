"""`srvp evaluate`: score runs and baselines, and write a report."""

import datetime
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from data_pipeline.settings import DataConfig, TaskConfig
from srvp_jax.commands.flags import STORED, given_data, parse
from srvp_jax.commands.output import EVALUATION, RISK, require_outputs, show_and_save
from srvp_jax.commands.process import FORECAST_DEVICES, split_cpu, tune_process
from srvp_jax.training.memory import share_gpu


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
    random_walk, garch, har, volatility, sma, ewma, ets, arima, var, prophet, ridge, boosting, lstm, chronos."""
    arima_order: Annotated[tuple[int, int, int] | None, tyro.conf.arg(metavar="P D Q")] = None
    """Fix the order of arima, which otherwise chooses its own."""
    lambdas: tuple[float, ...] = (10.0, 0.5)
    """Sign accuracy weights step h by exp(-λ (h - 1)). Each value gives a column."""
    quantiles: tuple[float, ...] = ()
    """Quantiles to write besides the deciles: 0.01 0.025 adds the columns q1 and q2.5."""
    weights: Path | None = None
    """A file with the columns series and weight. It adds the series `portfolio`, and a backtest of its risk."""
    refit_every: int | None = None
    """Walk forward: fit every method again after this many origins. Runs are trained again from their configs."""
    window: int | None = None
    """In a walk forward, fit on this many of the latest rows, not on all earlier ones."""
    out: Path = Path("evaluation")
    """The folder to write to."""
    data: DataConfig = STORED
    """What to score on. Default: the data that the runs store."""
    task: TaskConfig = TaskConfig()  # noqa: RUF009 (frozen)
    """What to forecast. Runs bring their own."""


def main(args: Sequence[str]) -> None:
    flags = parse(Flags, "evaluate", args)
    data = given_data(flags.data)
    require_outputs(flags.out, [*EVALUATION, *[RISK] * bool(flags.weights)], flags.data.source)
    share_gpu()  # A training may be using it.
    if not flags.runs:  # The baselines are small.
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
    tune_process()

    from srvp_jax.evaluation.evaluate import evaluate
    from srvp_jax.evaluation.runs import open_runs

    if runs := open_runs(flags.runs):
        split_cpu(runs[0].config, most=FORECAST_DEVICES)
    evaluation = evaluate(
        runs,
        data,
        flags.start,
        flags.end,
        flags.baselines,
        task=flags.task if any(arg.startswith("--task.") for arg in args) else None,
        quantiles=flags.quantiles,
        weights=flags.weights,
        lambdas=flags.lambdas,
        arima_order=flags.arima_order,
        refit_every=flags.refit_every,
        window=flags.window,
        workdir=flags.out / "folds",
    )
    show_and_save(evaluation, flags.out)
