"""Runs baselines: from the cache where it can, in parallel where that pays, and without the libraries' noise."""

import contextlib
import json
import multiprocessing
import os
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from data_pipeline.cache import cache_folder, mark_used, replacing, trim
from data_pipeline.panel import Origins, Panel
from srvp_jax.console import progress_bar
from srvp_jax.forecasting.forecast import Forecast, Method
from srvp_jax.methods.baselines.base import Baseline, cause_of, concatenate, failed
from srvp_jax.versions import BASELINE_LIBRARIES, code_key

WORKERS_PAY_FROM = 8.0
"""The seconds of work below which starting workers, and importing the libraries in each, costs more than it saves."""
JOB_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Fold:
    """One fit and its forecasts. A method is fitted on the rows of `panel` up to the first origin."""

    panel: Panel
    origins: Origins

    def forecast(self, method: Method) -> Forecast:
        return method.fit(self.panel.rows(0, self.origins[0] + 1)).forecast(self.panel, self.origins)


def run_baselines(baselines: Mapping[str, Baseline], folds: Sequence[Fold]) -> dict[str, Forecast]:
    """Each baseline's forecasts, fold after fold."""
    paths = {(name, fold): _cache_path(baseline, fold) for name, baseline in baselines.items() for fold in folds}
    done = {key: stored for key, path in paths.items() if (stored := _load(path))}
    shares = {(name, fold): _share_out(baselines[name], fold) for name, fold in paths if (name, fold) not in done}
    jobs = [(key, share) for key in shares for share in shares[key]]
    costs = [baselines[name].seconds(len(share.panel.series), len(share.origins)) for (name, _), share in jobs]
    workers = min(joblib.cpu_count(), len(jobs), int(sum(costs) / JOB_SECONDS)) if sum(costs) > WORKERS_PAY_FROM else 1

    parts = defaultdict(list)
    with joblib.parallel_config("loky", inner_max_num_threads=1), progress_bar() as progress:
        bar = progress.add_task("baselines", total=len(jobs))
        parallel = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
        results = parallel(joblib.delayed(_work)(baselines[name], share) for (name, _), share in jobs)
        for (key, _), result in zip(jobs, results, strict=True):
            parts[key].append(result)
            if len(parts[key]) == len(shares[key]):
                forecasts, finished = zip(*parts.pop(key), strict=True)
                done[key] = concatenate(forecasts, axis=2)
                if all(finished):
                    _store(done[key], paths[key])
            progress.update(bar, advance=1, description=f"baselines, {key[0]}")
    if jobs:
        trim(cache_folder("baselines"))
    return {name: concatenate([done.pop((name, fold)) for fold in folds], axis=0) for name in baselines}


def _share_out(baseline: Baseline, fold: Fold) -> list[Fold]:
    series = fold.panel.series
    count = min(int(baseline.seconds(len(series), len(fold.origins)) / JOB_SECONDS), len(series))
    if count < 2 or not baseline.separable:
        return [fold]
    return [Fold(fold.panel.select(names.tolist()), fold.origins) for names in np.array_split(series, count)]


def _work(baseline: Baseline, fold: Fold) -> tuple[Forecast, bool]:
    """The forecast, and whether the baseline ran to its end. If not, a missing package may be why: do not cache it."""
    if multiprocessing.parent_process():
        os.environ["JAX_PLATFORMS"] = "cpu"  # The parent may be about to train on the accelerator.
    # Recording swallows even the warnings that statsmodels sets to "always" as it is imported.
    with warnings.catch_warnings(record=True, action="ignore"):
        try:
            return fold.forecast(baseline), True
        except Exception as error:
            return failed(fold.panel, fold.origins, cause_of(error)), False


def _cache_path(baseline: Baseline, fold: Fold) -> Path:
    panel = fold.panel
    words = repr((code_key(BASELINE_LIBRARIES), baseline, panel.task, panel.series))
    arrays = panel.table.to_numpy(float).tobytes(), panel.dates.as_unit("us").asi8.tobytes(), fold.origins.tobytes()
    return cache_folder("baselines") / f"{joblib.hash([words, *arrays], 'sha1')}.npz"


def _store(forecast: Forecast, path: Path) -> None:
    arrays = {name: value for name, value in vars(forecast).items() if isinstance(value, np.ndarray)}
    with contextlib.suppress(OSError), replacing(path) as scratch:  # A full cache costs only time.
        np.savez(scratch, allow_pickle=False, failures=json.dumps(forecast.failures), **arrays)


def _load(path: Path) -> Forecast | None:
    mark_used(path)
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            failures = json.loads(stored["failures"].item())
            return Forecast(stored["point"], stored.get("p_up"), stored.get("quantiles"), failures)
    except Exception:  # Absent or damaged, in any of the many ways that a zip file can be: compute it again.
        return None
