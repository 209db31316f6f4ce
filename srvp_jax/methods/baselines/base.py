"""What baselines share: fitting the series that can be fitted, and standing in for the others."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Bool

from data_pipeline.errors import UserError
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast
from srvp_jax.methods.baselines.cleaning import usable
from srvp_jax.methods.baselines.distributions import recent_walk

LIBRARIES = "arch", "chronos-forecasting", "prophet", "scikit-learn", "statsmodels", "torch"
FIRST_REFIT = 16
"""The rows after the history at which series that it could not fit are tried again. Then the wait doubles."""

Predict = Callable[[Panel, Origins], Forecast]


@dataclass(frozen=True)
class Fitted:
    """A function as a Forecaster."""

    predict: Predict

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        return self.predict(panel, origins)


class Baseline(ABC):
    """A Method whose `repr` holds all its settings, so that its forecasts can be cached."""

    targets: ClassVar[tuple[str, ...]] = ("change", "level")
    separable: ClassVar[bool] = False
    """Whether it is a model of one series, which is fitted to each. Workers can then share the series out."""
    seconds: ClassVar[float] = 0.0
    """Roughly what one model costs for a year of origins. It decides only how the work is shared out."""
    package: ClassVar[str | None] = None
    """An optional package that it needs. Its module, and the extra that installs it, have the baseline's name."""

    @abstractmethod
    def learn(self, history: Panel) -> Predict:
        """Each series has moved and has `fewest` values. One that is alone starts in the first row of both panels."""

    def fewest(self, history: Panel) -> int:
        """The values that a series needs. With 0, the baseline takes any series as it is."""
        return history.task.first_value + 10

    def cost(self, panel: Panel) -> float:
        return self.seconds * (len(panel.series) if self.separable else 1)

    def unfitted(self, history: Panel) -> list[str]:
        """The series for which a random walk stands in at first."""
        return list(history.table.columns[~self._usable(history, history)[1][-1]])

    def fit(self, history: Panel) -> Fitted:
        if not self.fewest(history):
            return Fitted(self.learn(history))
        first = self._fit(history, history.series)

        def predict(panel: Panel, origins: Origins) -> Forecast:
            made = first(panel, origins)
            open_cells = ~made.finite() & ~np.isin(panel.series, list(made.failures))
            if open_cells.any():
                late = {*self.unfitted(history), *(name for name in panel.series if name not in history.series)}
                end = panel.dates.searchsorted(history.dates[-1], "right") - 1
                waits = 2 ** np.log2(np.maximum(origins - end, 1)).astype(int)
                later = [
                    self._fit(panel.rows(0, end + wait + 1), late)(panel, origins[waits == wait])
                    if late and wait >= FIRST_REFIT
                    else blank(panel, origins[waits == wait])
                    for wait in np.unique(waits)
                ]
                refitted = Forecast.concatenate(later)
                made = _where(open_cells, _where(~refitted.finite(), recent_walk(panel, origins), refitted), made)
            return made.floored(panel, origins)

        return Fitted(predict)

    def _usable(self, history: Panel, panel: Panel) -> tuple[Panel, Bool[np.ndarray, "rows series"]]:
        """`panel` as a model of `history` sees it, and where its series can be forecast."""
        panel, counts = usable(history, panel)
        return panel, counts >= self.fewest(history)

    def _fit(self, history: Panel, wanted: Collection[str]) -> Predict:
        """Its forecasts are NaN wherever a series is not usable, and may be for those that are not `wanted`."""
        past, ready = self._usable(history, history)
        fitted = tuple(name for name, ok in zip(history.series, ready[-1], strict=True) if ok)
        groups = [(name,) for name in fitted] if self.separable else [fitted]
        model = cache(lambda names: self.learn(_from_start(past, names)[0]))

        def own(names: tuple[str, ...], panel: Panel, origins: Origins) -> Forecast:
            panel, start = _from_start(panel, names)
            # Recording swallows even the warnings that statsmodels sets to "always" as it is imported.
            with warnings.catch_warnings(record=True, action="ignore"):
                return model(names)(panel, np.maximum(origins - start, self.fewest(history) - 1))

        def predict(panel: Panel, origins: Origins) -> Forecast:
            panel, ready = self._usable(history, panel)
            asked = {name for name, ok in zip(panel.series, ready[origins].any(axis=0), strict=True) if ok}
            parts = {
                names: attempt(partial(own, names), _select(panel, names), origins)
                for names in groups
                if asked.intersection(names, wanted)
            }
            if rest := tuple(sorted(set(panel.series).difference(*parts))):
                parts[rest] = blank(_select(panel, rest), origins)
            made, order = Forecast.concatenate(list(parts.values()), 2), pd.Index([*chain(*parts)])
            made = made if tuple(order) == panel.series else made.take(order.get_indexer(panel.series), 2)
            return made if ready[origins].all() else _where(~ready[origins, None], blank(panel, origins), made)

        return predict


def _select(panel: Panel, names: tuple[str, ...]) -> Panel:
    """A series that has been dropped is all gaps."""
    return panel if names == panel.series else replace(panel, table=panel.table.reindex(columns=names))


def _from_start(panel: Panel, names: tuple[str, ...]) -> tuple[Panel, int]:
    """These series from the first row at which one has a value, and that row."""
    panel = _select(panel, names)
    start = int(panel.observed.any(axis=1).argmax())
    return panel.rows(start, len(panel)) if start else panel, start


def _where(cells: Bool[np.ndarray, "origins #steps series"], new: Forecast, old: Forecast) -> Forecast:
    arrays = {name: np.where(cells.T, new.arrays()[name].T, array.T).T for name, array in old.arrays().items()}
    return replace(old, **arrays)  # type: ignore[arg-type]


def blank(panel: Panel, origins: Origins) -> Forecast:
    nothing = np.full((len(origins), panel.task.horizon, len(panel.series), len(QUANTILE_LEVELS)), np.nan)
    return Forecast.from_quantiles(nothing, nothing[..., 0])


def attempt(predict: Predict, panel: Panel, origins: Origins) -> Forecast:
    """An error becomes a failure on the series of `panel`, so that other series and methods are still forecast."""
    try:
        return predict(panel, origins)
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        return replace(blank(panel, origins), failures=dict.fromkeys(panel.series, cause))
