"""Score runs, baselines and the user's own methods on the same origins."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from data_pipeline.cache import cache_folder
from data_pipeline.errors import UserError, require
from data_pipeline.loading import Data, load_as_fitted, load_panel
from data_pipeline.panel import Origins, Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.splits import first_test_row, origins_of
from data_pipeline.weights import Weights, load_weights
from data_pipeline.wording import moment
from srvp_jax.evaluation.metrics import LAMBDAS, Metric, choose_metrics
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.risk import FHS, Portfolio
from srvp_jax.evaluation.runner import folds_of, run_methods
from srvp_jax.evaluation.runs import (
    Runs,
    common_task,
    covariates_of,
    fullest,
    name_runs,
    open_runs,
    refuse_seen_dates,
    stored_panel,
)
from srvp_jax.evaluation.scores import Scoreboard
from srvp_jax.forecasting.forecast import Method, quantile_names
from srvp_jax.methods.baselines import BASELINES, choose_baselines
from srvp_jax.methods.video.run import Run

Date = str | datetime.date | None


def evaluate(
    runs: Runs = (),
    data: str | Path | Data | None = None,
    start: Date = None,
    end: Date = None,
    baselines: str | Sequence[str] = "default",
    methods: Mapping[str, Method] | None = None,
    *,
    task: TaskConfig | None = None,
    metrics: Sequence[Metric] = (),
    quantiles: Sequence[float] = (),
    weights: Weights | None = None,
    lambdas: Sequence[float] = LAMBDAS,
    arima_order: tuple[int, int, int] | None = None,
    refit_every: int | None = None,
    window: int | None = None,
    workdir: str | Path | None = None,
) -> Evaluation:
    """Forecast from every origin whose targets lie from `start` to `end`, both included.

    `data` defaults to what the runs store, and `start` to the first row that no run has seen or, without runs, to the
    default test span. Runs keep their weights; baselines and `methods` are fitted on all rows before `start`.
    With `refit_every`, everything is fitted again after that many origins, on all earlier rows or the last `window`,
    and runs are trained again from their configs under `workdir`. `weights` add a portfolio and its risk.
    """
    methods, metrics = dict(methods or {}), choose_metrics(lambdas, metrics)
    quantile_names(quantiles)  # Refuses bad ones before the work.
    reserved = {*BASELINES, *([] if weights is None else [FHS])}
    for name in methods:
        require(name not in reserved, f"The name {name} belongs to a baseline. Give your method another.")
    named = name_runs(open_runs(runs), taken={*reserved, *methods})
    task = common_task(named, task) if named else task or TaskConfig()
    methods = {**named, **methods, **choose_baselines(baselines, task, arima_order)}
    require(methods, "There is nothing to score: give a run or a baseline.")

    data = DataConfig(str(data)) if isinstance(data, str | Path) else data
    panel = replace(_load(data, named, task, end), task=task)
    origins = _origins(panel, named, data if isinstance(data, DataConfig) else DataConfig(), start)
    folds = folds_of(panel, origins, refit_every, window)
    held = None if weights is None else load_weights(weights, panel)
    if named and refit_every:
        from srvp_jax.methods.video.train import VideoMethod

        require(
            len({frozenset(covariates_of(run)) for run in named.values()}) == 1,
            "Runs with different covariates cannot share a backtest, as each would be trained with all of them.",
        )
        methods |= {name: VideoMethod(run.config, Path(workdir or cache_folder())) for name, run in named.items()}
    else:
        refuse_seen_dates(named, panel.dates[origins[0] + 1])
    # A baseline may fail on a series, but a run is what the command is for.
    made = run_methods(methods, folds, strict=named)
    portfolio = None if held is None else Portfolio.of(Scoreboard(panel, origins, made, metrics), held)
    return Evaluation(panel, origins, made, metrics, named, len(folds), tuple(quantiles), portfolio)


def compare(
    *runs: Runs, steps: Sequence[int] | None = None, baselines: str | Sequence[str] = "none", **options: Any
) -> Evaluation:
    """Score several runs, or every checkpoint of one. `steps` picks checkpoints; `options` go to `evaluate`."""
    opened = [run for some in runs for run in open_runs(some)]
    require(opened, "There is nothing to compare: give a run or several.")
    if steps is not None or len(opened) == 1:
        opened = [run.at(step) for run in opened for step in (run.steps if steps is None else steps)]
    return evaluate(opened, baselines=baselines, **options)


def _load(data: Data | None, runs: Mapping[str, Run], task: TaskConfig, end: Date) -> Panel:
    if data is not None:
        run = fullest(runs) if runs else None
        return load_as_fitted(run.panel, run.config.data, data, end=end) if run else load_panel(data, task, end=end)
    require(runs, "Give a run, or --data to score baselines alone.")
    panel = stored_panel(runs)
    _, stop = _rows(panel.dates, None, end)
    require(stop, f"The span to evaluate holds 0 rows. The data start on {moment(panel.dates[0])}.")
    return panel.rows(0, stop)


def _rows(dates: pd.DatetimeIndex, start: Date, end: Date) -> tuple[int, int]:
    try:
        return dates.slice_locs(start and str(start), end and str(end))  # As text, a day stands for all of its rows.
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"--start and --end must be dates such as 2019-01-31, not {start or end}.") from error


def _origins(panel: Panel, runs: Mapping[str, Run], data: DataConfig, start: Date) -> Origins:
    if start is not None:
        first, _ = _rows(panel.dates, start, None)
    elif runs and data.test_start is None and data.test_rows is None:
        first = int(panel.dates.searchsorted(max(run.history.dates[-1] for run in runs.values()), side="right"))
        require(
            first < len(panel),
            f"There are no test rows up to {moment(panel.dates[-1])}: a run was fitted or selected on those dates. "
            "Give later rows with --data or --end, or run a backtest with --start and --refit_every.",
        )
    else:
        first = max(first_test_row(panel.dates, data), 0)
    require(
        len(panel) - first >= panel.task.horizon,
        f"The span to evaluate holds {max(len(panel) - first, 0)} rows, and a forecast needs {panel.task.horizon}. "
        f"The rows at hand run from {moment(panel.dates[0])} to {moment(panel.dates[-1])}.",
    )
    return origins_of(first, len(panel), panel.task)
