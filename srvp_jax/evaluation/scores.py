"""The scores of several methods over one span: tables, intervals and paired comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from srvp_jax.evaluation.metrics import Metric, Truth, choose_metrics, nanmean
from srvp_jax.evaluation.significance import MIN_BLOCKS, ByOrigin, block_length, interval, p_lower, size_interval
from srvp_jax.forecasting.forecast import Forecast, Values


@dataclass(frozen=True, eq=False)
class Score:
    """One method's losses under one metric, reduced to what tables and tests need. NaN where none is defined."""

    by_step: Float[np.ndarray, "steps series"]
    by_series: Float[np.ndarray, " series"]
    by_origin: Float[np.ndarray, "origins series"]
    """Its mean over the origins is `by_series`, even where outcomes are missing."""

    @classmethod
    def of(cls, losses: Values, decay: float = 0) -> Self:
        by_step, counts = nanmean(losses, axis=0), (~np.isnan(losses)).sum(axis=0)
        weights = np.exp(-decay * np.arange(len(by_step)))
        with np.errstate(invalid="ignore"):
            shares = weights[:, None] * (counts > 0) / (weights @ (counts > 0))
        by_series = (shares * np.nan_to_num(by_step)).sum(axis=0)
        pull = shares * len(losses) / np.maximum(counts, 1)
        by_origin = by_series + np.einsum("ohs,hs->os", np.nan_to_num(losses - by_step, copy=False), pull)
        return cls(by_step, by_series, by_origin)


@dataclass(frozen=True)
class Comparison:
    """A method's score minus a rival's, on the same origins and series."""

    difference: float
    low: float
    high: float
    """The ends of a 95% interval of the difference."""
    relative: float
    """The difference as a share of the rival's score."""
    p_better: float
    """The one-sided Diebold-Mariano p-value for the method being the better, not corrected for other comparisons."""
    series: int
    """The number of series on which both have the score."""
    p: float
    """The two-sided p-value, which is below 5% just where the interval leaves out zero."""


@dataclass(frozen=True, eq=False, repr=False)
class Scoreboard:
    panel: Panel
    origins: Origins
    made: Mapping[str, Forecast]
    """Each method's forecasts, as arrays."""
    chosen_metrics: Sequence[Metric] = field(default_factory=choose_metrics)

    @property
    def methods(self) -> list[str]:
        return list(self.made)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Those that suit the panel's target, by name."""
        return {metric.name: metric for metric in self.chosen_metrics if self.panel.task.target in metric.targets}

    @property
    def charted(self) -> list[str]:
        return [name for name, metric in self.metrics.items() if self.panel.task.target in metric.charted]

    def metric(self, name: str) -> Metric:
        require(name in self.metrics, f"There is no score {name!r}. There are: {', '.join(self.metrics)}.")
        return self.metrics[name]

    @property
    def block(self) -> int:
        return block_length(self.panel.task)

    @property
    def too_short(self) -> str | None:
        """Why the span allows no test, if it does not."""
        count, needed = len(self.origins), MIN_BLOCKS * self.block
        return f"{count} origins are too few to tell skill from luck, which takes {needed}" if count < needed else None

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.panel, self.origins)

    @cached_property
    def _scores(self) -> dict[str, dict[str, Score]]:
        return {method: self._score(forecast) for method, forecast in self.made.items()}

    def _score(self, forecast: Forecast) -> dict[str, Score]:
        """NaN by a metric that needs what the forecast lacks. No root is taken yet."""
        unscored = np.isnan(self.truth.actual) | np.isin(self.panel.series, list(forecast.failures))
        scores = dict.fromkeys(self.metrics, Score.of(np.full(unscored.shape, np.nan)))
        for name, metric in self.metrics.items():
            if metric.needs in forecast.arrays():
                losses = metric.loss(forecast, self.truth)
                require(np.shape(losses) == unscored.shape, f"{name} must give an array of the shape {unscored.shape}.")
                scores[name] = Score.of(np.where(unscored, np.nan, losses), metric.decay)
        return scores

    def has(self, method: str, score: str) -> bool:
        return bool(self.shared_series([method], score).any())

    def shared_series(self, methods: Sequence[str], score: str) -> Bool[np.ndarray, " series"]:
        """Those on which all of `methods` have the score."""
        return ~np.isnan(np.sum([self._scores[name][score].by_series for name in methods], axis=0))

    def scores(self, by: str | Sequence[str] = ()) -> pd.DataFrame:
        """A column for each score, and a row for each method, or for each method and `series`, `step`, or both.

        A method that failed on a series has no mean over the series: one that left it out would not be comparable.
        """
        by = [by] if isinstance(by, str) else list(by)
        axes = {"step": range(1, self.panel.task.horizon + 1), "series": self.panel.series}
        require(set(by) <= set(axes), f"Scores can be given by series and by step, not by {', '.join(by)}.")
        kept = {"method": self.methods} | {axis: labels for axis, labels in axes.items() if axis in by}
        index = pd.MultiIndex.from_product(kept.values(), names=list(kept))
        columns, scores = {}, self._scores.values()
        for name, metric in self.metrics.items():
            values = np.stack([getattr(own[name], "by_step" if "step" in by else "by_series") for own in scores])
            if "series" not in by:
                values = nanmean(values, axis=-1)
                values[[bool(forecast.failures) for forecast in self.made.values()]] = np.nan
            columns[name] = np.ravel(np.sqrt(values) if metric.root else values)
        return pd.DataFrame(columns, index if by else index.get_level_values(0))

    def ranking(self, by: str | None = None) -> pd.DataFrame:
        """Overall scores, best first, each with a 95% interval in `_low` and `_high`, and the series that `failed`.

        By default the order is that of quantile loss. Methods without a distribution follow, in the order of MASE.
        """
        order = [self.metric(by).name] if by else ["ql", "mase"]
        columns: dict[str, object] = {}
        for score, values in self.scores().items():
            ends = [self._interval(name, score) if np.isfinite(x) else (np.nan, np.nan) for name, x in values.items()]
            low, high = np.array(ends).T
            columns |= {score: values, f"{score}_low": low, f"{score}_high": high}
        table = pd.DataFrame(columns | {"failed": [len(forecast.failures) for forecast in self.made.values()]})
        return table.sort_values(order, key=lambda column: self.metrics[column.name].shortfall(column), kind="stable")

    def _interval(self, method: str, score: str) -> Float[np.ndarray, " 2"]:
        metric, values = self.metrics[score], self._by_origin([method], score, self.shared_series([method], score))
        if metric.follows_volatility:
            ends = size_interval(values, self.block, skewed=metric.bounds[0] == 0)
        else:
            ends = interval(values, self.block)
        return np.clip(ends, *metric.bounds) ** (0.5 if metric.root else 1)

    def compare(self, method: str | Sequence[str], rival: str | Sequence[str], score: str = "ql") -> Comparison:
        """A paired comparison. A group of methods, such as one variant's seeds, stands for the mean of its scores."""
        groups = [[group] if isinstance(group, str) else list(group) for group in (method, rival)]
        metric = self.metric(score)
        require(not metric.root, f"{score} is not a mean over origins. Compare mse instead.")
        require(all(groups), "A group to compare needs at least one method.")
        for name in groups[0] + groups[1]:
            require(name in self.made, f"There is no method {name!r}. There are: {', '.join(self.methods)}.")
            require(metric.needs in self.made[name].arrays(), f"{name} has no {score}.")
        shared = self.shared_series(groups[0] + groups[1], score)
        ours, theirs = (self._by_origin(group, score, shared) for group in groups)
        sides = {"lower": p_lower(ours, theirs, self.block), "higher": p_lower(theirs, ours, self.block)}
        p_better, p = sides.get(str(metric.better), np.nan), float(np.minimum(2 * min(sides.values()), 1))
        difference = float((ours - theirs).mean())
        relative = difference / abs(float(theirs.mean())) if theirs.mean() else np.nan
        return Comparison(difference, *interval(ours - theirs, self.block), relative, p_better, int(shared.sum()), p)

    def _by_origin(self, methods: list[str], score: str, series: np.ndarray) -> ByOrigin:
        return np.mean([nanmean(self._scores[name][score].by_origin[:, series], axis=1) for name in methods], axis=0)
