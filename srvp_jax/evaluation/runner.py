"""Runs methods on folds. Baselines come from the cache where they can, and run in parallel where that pays."""

import logging
import multiprocessing
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import joblib
import numpy as np

from data_pipeline import cache
from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.wording import listed
from srvp_jax.console import progress_bar
from srvp_jax.forecasting.forecast import DECILES, QUANTILE_LEVELS, Forecast, Method
from srvp_jax.methods.baselines.base import LIBRARIES, Baseline, attempt
from srvp_jax.versions import key_of, library_versions

log = logging.getLogger(__name__)

WORKERS_PAY_FROM = 8.0
"""The seconds of work below which starting workers, and importing the libraries in each, costs more than it saves."""
JOB_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Fold:
    """One fit and its forecasts. A method is fitted on the rows of `panel` up to the first origin."""

    panel: Panel
    origins: Origins

    @cached_property
    def history(self) -> Panel:
        return self.panel.rows(0, self.origins[0] + 1)

    def forecast(self, method: Method) -> Forecast:
        return method.fit(self.history).forecast(self.panel, self.origins)


def folds_of(panel: Panel, origins: Origins, refit_every: int | None = None, window: int | None = None) -> list[Fold]:
    """A fold for each `refit_every` origins, fitted on the rows up to its first: all of them, or the last `window`."""
    require(refit_every is None or refit_every > 0, "--refit_every must be above zero.")
    require(window is None or refit_every, "--window is for a backtest: give --refit_every too.")
    task, size = panel.task, refit_every or len(origins)
    needed = task.first_value + task.context + task.horizon
    require(window is None or window >= needed, f"--window must be at least {needed} rows.")
    require(
        origins[0] + 1 >= needed,
        f"Too few rows: {origins[0] + 1} come before the evaluated span, and methods need at least {needed} to be "
        "fitted on. Give earlier data, or a later --start.",
    )
    folds = []
    for some in (origins[i : i + size] for i in range(0, len(origins), size)):
        first = max(some[0] + 1 - window, 0) if window else 0
        folds.append(Fold(panel.rows(first, some[-1] + task.horizon + 1), some - first))
    return folds


def run_methods(
    methods: Mapping[str, Method], folds: Sequence[Fold], strict: Collection[str] = ()
) -> dict[str, Forecast]:
    """Each method's forecasts, fold after fold. An error becomes a failure, but the methods in `strict` raise it."""
    baselines = {name: method for name, method in methods.items() if isinstance(method, Baseline)}
    parts = {
        name: [_checked(name, method, fold, name in strict) for fold in folds]
        for name, method in methods.items()
        if name not in baselines
    } | _run_baselines(baselines, folds)
    return {
        name: Forecast.concatenate(
            [_finite(name, *pair, name in strict) for pair in zip(parts.pop(name), folds, strict=True)]
        )
        for name in methods
    }


def _finite(name: str, forecast: Forecast, fold: Fold, strict: bool) -> Forecast:
    """A number that is not finite is a failure too, or a method could better its mean by leaving out hard days."""
    if strict:
        forecast.require_finite(fold.panel, fold.origins, f"{name}'s")
    gaps = dict.fromkeys(forecast.broken(fold.panel, fold.origins), "Its forecasts are not all finite.")
    return replace(forecast, failures=gaps | dict(forecast.failures))


def _checked(name: str, method: Method, fold: Fold, strict: bool) -> Forecast:
    forecast = fold.forecast(method) if strict else attempt(lambda *_: fold.forecast(method), fold.panel, fold.origins)
    require(isinstance(forecast, Forecast), f"The method {name} must return a Forecast.")
    levels = {"quantiles": (len(DECILES),), "tails": (len(QUANTILE_LEVELS) - len(DECILES),)}
    for part, array in forecast.arrays().items():
        wanted = len(fold.origins), fold.panel.task.horizon, len(fold.panel.series), *levels.get(part, ())
        require(np.shape(array) == wanted, f"{name}'s {part} has the shape {np.shape(array)}, not {wanted}.")
    return forecast


def _run_baselines(baselines: Mapping[str, Baseline], folds: Sequence[Fold]) -> dict[str, list[Forecast]]:
    """For each baseline, a forecast of each fold. A job is a baseline on a share of a fold's series."""
    jobs, keys = {}, defaultdict(list)
    for name, baseline in baselines.items():
        if unfitted := baseline.unfitted(folds[0].history):
            log.info(
                f"{name} cannot be fitted to {listed(unfitted)} until there are more moves. A random walk stands in."
            )
    for (name, baseline), fold in product(baselines.items(), folds):
        for share in _share_out(baseline, fold):
            keys[name, fold].append(key_of(share.panel, share.origins.tolist(), baseline, library_versions(LIBRARIES)))
            jobs[keys[name, fold][-1]] = baseline, share
    done = {key: Forecast(**arrays) for key in jobs if (arrays := cache.load(key))}
    jobs = {key: job for key, job in jobs.items() if key not in done}
    seconds = sum(baseline.cost(share.panel) for baseline, share in jobs.values())
    workers = min(joblib.cpu_count(), len(jobs), int(seconds / JOB_SECONDS)) if seconds > WORKERS_PAY_FROM else 1
    with joblib.parallel_config("loky", inner_max_num_threads=1), progress_bar() as progress:
        parallel = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
        results = parallel(joblib.delayed(_work)(*job) for job in jobs.values())
        for key, forecast in zip(jobs, progress.track(results, len(jobs), description="baselines"), strict=True):
            done[key] = forecast
            if not forecast.failures:  # Their cause may pass, as a lack of memory does.
                cache.store(key, forecast.arrays())
    cache.trim()
    return {name: [Forecast.concatenate([done[key] for key in keys[name, f]], 2) for f in folds] for name in baselines}


def _share_out(baseline: Baseline, fold: Fold) -> list[Fold]:
    count = min(int(baseline.cost(fold.panel) / JOB_SECONDS), len(fold.panel.series))
    if count < 2 or not baseline.separable:
        return [fold]
    return [Fold(fold.panel.select(names.tolist()), fold.origins) for names in np.array_split(fold.panel.series, count)]


def _work(baseline: Baseline, fold: Fold) -> Forecast:
    if multiprocessing.parent_process():
        os.environ["JAX_PLATFORMS"] = "cpu"  # The parent may be about to train on the accelerator.
    return attempt(lambda *_: fold.forecast(baseline), fold.panel, fold.origins)
