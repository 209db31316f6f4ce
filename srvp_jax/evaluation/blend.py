"""Blends of methods, and the choice of one by rolling validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from srvp_jax.evaluation.metrics import Truth
from srvp_jax.evaluation.runner import Fold, run_methods
from srvp_jax.forecasting.forecast import DECILES, QUANTILE_LEVELS, Forecast, Method, quantile_loss
from srvp_jax.methods.baselines.base import Baseline

MOST_ORIGINS = 64
LUCK = 0.2
"""A blend gets the benefit of the doubt up to this share of the best loss, over the root of the independent cases."""


@dataclass(frozen=True)
class Blend:
    """A Method whose quantiles are the means of its members'. They are fitted on the rows up to the first origin."""

    members: Mapping[str, Method]

    def __str__(self) -> str:
        return "+".join(self.members)

    def fit(self, history: Panel) -> Self:
        return self

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        strict = [name for name, method in self.members.items() if not isinstance(method, Baseline)]
        return mean_of(list(run_methods(self.members, [Fold(panel, origins)], strict).values()), panel)


def mean_of(forecasts: Sequence[Forecast], panel: Panel) -> Forecast:
    """On each series, the mean of the forecasts that did not fail on it."""
    able = [forecast for forecast in forecasts if len(forecast.failures) < len(panel.series)] or forecasts[:1]
    if len(able) == 1:
        return able[0]
    require(all(one.quantiles is not None for one in able), "Every method of a blend must give a distribution.")
    counts = np.array([~np.isin(panel.series, list(one.failures)) for one in able])[..., None]
    total = sum(np.where(counted, one.at(QUANTILE_LEVELS), 0) for one, counted in zip(able, counts, strict=True))
    failures = {name: cause for name, cause in able[0].failures.items() if all(name in one.failures for one in able)}
    mean = total / np.where(counts.any(axis=0), counts.sum(axis=0), np.nan)
    return replace(Forecast.from_quantiles(mean), failures=failures)


def validation_fold(history: Panel) -> Fold:
    """Origins in the last rows: three horizons or a tenth of all, but at most a quarter."""
    rows = min(max(3 * history.task.horizon, len(history) // 10), len(history) // 4)
    task = replace(history.task, horizon=min(history.task.horizon, rows // 2))
    first, *later = origins_of(len(history) - rows, len(history), task)
    drawn = np.random.default_rng(0).permutation(later)[: MOST_ORIGINS - 1]  # A stride could keep to one hour.
    return Fold(replace(history, task=task), np.sort([first, *drawn]))


def choose_members(made: Mapping[str, Forecast], fold: Fold) -> tuple[list[str], pd.Series]:
    """The most of the best methods whose blend is not clearly worse than any smaller one, and everyone's QL."""
    panel, truth = fold.panel, Truth(fold.panel, fold.origins)

    able = [name for name, forecast in made.items() if not forecast.failures]
    scored = np.isfinite(truth.actual / truth.deviation) & panel.started[fold.origins, None]
    if not (able and scored.any()):  # Nothing varies, or nothing was observed.
        return able or list(made), pd.Series(dtype=float)

    def loss(names: Sequence[str]) -> float:
        deciles = mean_of([made[name] for name in names], panel).at(DECILES)
        return (quantile_loss(truth.actual, deciles) / truth.deviation)[scored].mean()

    alone = pd.Series({name: loss([name]) for name in able}).sort_values(kind="stable")
    blends = np.array([loss(alone.index[: count + 1]) for count in range(len(alone))])
    cases = len(panel.series) * min(len(fold.origins), (len(panel) - 1 - fold.origins[0]) / panel.task.horizon)
    last = np.flatnonzero(blends <= blends.min() * (1 + LUCK / np.sqrt(cases)))[-1]
    members = list(alone.index[: last + 1])
    alone["+".join(members)] = blends[last]
    return members, alone.sort_values(kind="stable")
