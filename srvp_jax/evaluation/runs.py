"""What runs must have in common to be scored together, and what each is called."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd

from data_pipeline.errors import require
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.wording import listed, moment
from srvp_jax.methods.video.run import Run

Runs = str | Path | Run | Sequence[str | Path | Run]


def open_runs(runs: Runs) -> list[Run]:
    given = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    return [Run(run) if isinstance(run, str | Path) else run for run in given]


def name_runs(runs: Sequence[Run], taken: Collection[str]) -> dict[str, Run]:
    """A run has its folder's name. Where that is taken or shared, parent folders are put before it until it is not."""
    paths = [run.path.resolve().parent / run.name for run in runs]
    for path, count in Counter(paths).items():
        require(count == 1, f"The run {path} is given more than once.")
    named = {}
    for run, path in zip(runs, paths, strict=True):
        endings = (path.parts[-depth:] for depth in range(1, len(path.parts) + 1))
        unique = (end for end in endings if sum(other.parts[-len(end) :] == end for other in paths) == 1)
        named[next(name for name in map("/".join, unique) if name not in taken)] = run
    return named


def common_task(runs: Mapping[str, Run], asked: TaskConfig | None) -> TaskConfig:
    """The runs' task. They may see different contexts, but must forecast the same values of the same series."""
    (first, one), *_ = runs.items()
    task = one.config.task
    others = {name: run.config.task for name, run in runs.items()} | ({"the --task flags": asked} if asked else {})
    for name, other in others.items():
        for field in "target", "period", "horizon":
            ours, theirs = getattr(task, field), getattr(other, field)
            require(ours == theirs, f"The tasks differ: task.{field} is {ours} for {first} and {theirs} for {name}.")
    for name, run in runs.items():
        odd = sorted(set(one.panel.series) ^ set(run.panel.series))
        require(not odd, f"{first} and {name} have different series, so evaluate them apart: {listed(odd)}.")
    return asked or task


def covariates_of(run: Run) -> set[tuple[str, str]]:
    return {(kind, name) for kind in ("known", "past") for name in getattr(run.panel, kind).columns.unique(0)}


def fullest(runs: Mapping[str, Run]) -> Run:
    """The run whose covariates include all the others'. The data are read as it read its own."""
    first = max(runs, key=lambda name: len(covariates_of(runs[name])))
    for name, run in runs.items():
        odd = sorted(column for _, column in covariates_of(run) - covariates_of(runs[first]))
        require(not odd, f"{name} has covariates that {first} lacks, so evaluate them apart: {listed(odd)}.")
    return runs[first]


def stored_panel(runs: Mapping[str, Run]) -> Panel:
    """The data of the run that has all covariates and reaches furthest, provided that the others' agree with it."""
    covariates = covariates_of(fullest(runs))
    able = [name for name in runs if covariates_of(runs[name]) == covariates]
    longest = max(able, key=lambda name: (runs[name].panel.dates[-1], len(runs[name].panel)))
    for name, run in runs.items():
        ours, theirs = runs[longest].panel.table.align(run.panel.table, join="inner")
        require(
            len(ours) and not ((ours - theirs).abs() > 1e-9 * ours.abs()).to_numpy().any(),
            f"{longest} and {name} hold different data. Choose what to score them on with --data.",
        )
    return runs[longest].panel.select(next(iter(runs.values())).panel.series)


def refuse_seen_dates(runs: Mapping[str, Run], first: pd.Timestamp) -> None:
    for name, run in runs.items():
        last = run.history.dates[-1]
        require(
            first > last,
            f"{name} was fitted or selected on dates up to {moment(last)}, so it cannot be scored from "
            f"{moment(first)}. Give a later --start, or fit it again in a backtest with --refit_every.",
        )
