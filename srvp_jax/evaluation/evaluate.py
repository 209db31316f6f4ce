"""Score runs, baselines and the user's own methods on the same origins."""

import datetime
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from data_pipeline.cache import cache_folder
from data_pipeline.errors import UserError, require
from data_pipeline.loading import Data, load_like, load_panel
from data_pipeline.panel import Origins, Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.splits import first_test_row, origins_of
from srvp_jax.evaluation.backtest import folds_of
from srvp_jax.evaluation.metrics import LAMBDAS, Metric, choose_metrics
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.runner import run_methods
from srvp_jax.evaluation.runs import (
    common_task,
    first_unseen_row,
    name_runs,
    refuse_seen_dates,
    stored_table,
)
from srvp_jax.forecasting.forecast import Method
from srvp_jax.methods.baselines import BASELINES, choose_baselines

if TYPE_CHECKING:
    from srvp_jax.methods.video.run import Run

Date = str | datetime.date


def evaluate(
    runs: "str | Path | Run | Sequence[str | Path | Run]" = (),
    data: str | Path | DataConfig | pd.DataFrame | None = None,
    start: Date | None = None,
    end: Date | None = None,
    baselines: str | Sequence[str] = "default",
    methods: Mapping[str, Method] | None = None,
    *,
    task: TaskConfig | None = None,
    metrics: Sequence[Metric] = (),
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
    and runs are trained again from their configs under `workdir`.
    """
    methods, metrics = dict(methods or {}), choose_metrics(lambdas, metrics)
    for name in methods:
        require(name not in BASELINES, f"The name {name} belongs to a baseline. Give your method another.")
    opened = [_open(run) for run in (runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs])]
    named = name_runs(opened, taken={*BASELINES, *methods})
    task = common_task(named, task) if named else task or TaskConfig()
    chosen = choose_baselines(baselines, task, arima_order)
    require(named or chosen or methods, "There is nothing to score: give a run or a baseline.")

    config = DataConfig(str(data)) if isinstance(data, str | Path) else data
    panel = _load(config, named, task, end)
    first, _ = _span(panel.dates, start, end)
    origins = _origins(panel, named, config if isinstance(config, DataConfig) else DataConfig(), first)
    folds = folds_of(panel, origins, refit_every, window)

    fitted: Mapping[str, Method] = named
    if named and refit_every:
        from srvp_jax.methods.video.method import VideoMethod

        fitted = {name: VideoMethod(run.config, Path(workdir or cache_folder())) for name, run in named.items()}
    else:
        refuse_seen_dates(named, panel.dates[origins[0] + 1])
    # A baseline may fail on a series, but a run is what the command is for.
    made = run_methods({**fitted, **methods, **chosen}, folds, strict=named)
    return Evaluation(panel, origins, made, metrics, named, len(folds))


def _open(run: "str | Path | Run") -> "Run":
    if not isinstance(run, str | Path):
        return run
    from srvp_jax.methods.video.run import Run

    return Run(Path(run))


def _load(data: Data | None, runs: Mapping[str, "Run"], task: TaskConfig, end: Date | None) -> Panel:
    if not runs:
        require(data is not None, "Give a run, or --data to score baselines alone.")
        return load_panel(data, task, end=end)
    run = next(iter(runs.values()))
    if data is not None:
        return load_like(run.panel, run.config.data, data, end=end)
    table = stored_table(runs)[list(run.panel.series)]
    return Panel(table.iloc[: _span(table.index, None, end)[1]], task)


def _span(dates: pd.DatetimeIndex, start: Date | None, end: Date | None) -> tuple[int | None, int]:
    """The row of `start`, if it is given, and the row after `end`."""
    try:
        # As text, a day stands for all of its rows.
        first, stop = dates.slice_locs(start and str(start), end and str(end))
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"--start and --end must be dates such as 2019-01-31, not {start} and {end}.") from error
    require(stop, f"The span to evaluate holds 0 rows. The data run from {dates[0].date()} to {dates[-1].date()}.")
    return None if start is None else first, stop


def _origins(panel: Panel, runs: Mapping[str, "Run"], data: DataConfig, first: int | None) -> Origins:
    if first is None and runs and data.test_start is None and data.test_rows is None:
        first = first_unseen_row(runs, panel)
        require(
            first < len(panel),
            f"There are no test rows up to {panel.dates[-1].date()}: a run was fitted or selected on those dates. "
            "Give later rows with --data or --end, or run a backtest with --start and --refit_every.",
        )
    elif first is None:
        first = max(first_test_row(panel.dates, data), 0)
    origins = origins_of(first, len(panel), panel.task)
    require(
        len(origins),
        f"The span to evaluate holds {max(len(panel) - first, 0)} rows, and a forecast needs {panel.task.horizon}. "
        f"The rows at hand run from {panel.dates[0].date()} to {panel.dates[-1].date()}.",
    )
    return origins
