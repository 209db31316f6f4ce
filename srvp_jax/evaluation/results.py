"""The forecasts of several methods over one span, and all that can be said about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Bool, Float

from data_pipeline.cache import replacing
from data_pipeline.errors import UserError, require
from data_pipeline.panel import Origins, Panel
from data_pipeline.spreadsheet import write_csv
from srvp_jax.evaluation.headline import Headline, headline_of
from srvp_jax.evaluation.scores import (
    LAMBDAS,
    ROOTED,
    Score,
    Truth,
    higher_is_better,
    nanmean,
    of_direction,
    score_forecast,
    score_names,
)
from srvp_jax.evaluation.significance import block_length, interval, p_lower, p_next_day, size_interval
from srvp_jax.evaluation.verdicts import QUESTIONS, Verdict, judge
from srvp_jax.forecasting.forecast import Forecast

if TYPE_CHECKING:
    from srvp_jax.methods.video.run import Run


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
class Evaluation:
    panel: Panel
    origins: Origins
    made: Mapping[str, Forecast]
    """Each method's forecasts, as arrays."""
    runs: Mapping[str, "Run"] = field(default_factory=dict)
    """The runs among the methods, by their names here."""
    lambdas: Sequence[float] = LAMBDAS
    folds: int = 1
    """How many times each method was fitted."""

    def __repr__(self) -> str:
        first, last = self.panel.dates[[self.origins[0] + 1, self.origins[-1] + self.panel.task.horizon]]
        text = f"{len(self.panel.series)} series, {first.date()} to {last.date()}, {len(self.origins)} origins"
        return text + (f", refitted in {self.folds} folds" if self.folds > 1 else "")

    @property
    def methods(self) -> list[str]:
        return list(self.made)

    @property
    def block(self) -> int:
        return block_length(self.panel.task)

    @property
    def score_names(self) -> list[str]:
        return score_names(self.lambdas, self.panel.task.prices)

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.panel, self.origins)

    @cached_property
    def _scores(self) -> dict[str, dict[str, Score]]:
        return {name: score_forecast(forecast, self.truth, self.lambdas) for name, forecast in self.made.items()}

    @cached_property
    def failures(self) -> pd.DataFrame:
        """Method, series and cause."""
        rows = [(name, *failure) for name, forecast in self.made.items() for failure in forecast.failures.items()]
        return pd.DataFrame(rows, columns=["method", "series", "cause"])

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """A row for each forecast value. On a large panel, `made` and `forecasts_of` take far less memory."""
        return pd.concat(map(self.forecasts_of, self.made), ignore_index=True)

    def forecasts_of(self, method: str) -> pd.DataFrame:
        frame = self.made[method].to_frame(self.panel, self.origins)
        frame.insert(0, "method", method)
        return frame

    def has(self, method: str, score: str) -> bool:
        """Whether the method has the score on any series."""
        return score in self._scores[method] and bool(self.shared_series([method], score).any())

    def shared_series(self, methods: Sequence[str], score: str) -> Bool[np.ndarray, " series"]:
        return ~np.isnan(np.sum([self._scores[name][score].by_series for name in methods], axis=0))

    def scores(self, by: str | Sequence[str] = ()) -> pd.DataFrame:
        """A column for each score, and a row for each method, or for each method and `series`, `step`, or both.

        A method that failed on a series has no mean over the series: one that left it out would not be comparable.
        """
        by = [by] if isinstance(by, str) else list(by)
        axes = {"step": range(1, self.panel.task.horizon + 1), "series": self.panel.series}
        require(set(by) <= set(axes), f"Scores can be given by series and by step, not by {', '.join(by)}.")
        kept = {axis: labels for axis, labels in axes.items() if axis in by}

        def column(method: str, score: Score) -> np.ndarray:
            values = score.by_step if "step" in by else score.by_series
            if "series" not in by:
                values = nanmean(values, axis=-1) + (np.nan if self.made[method].failures else 0)
            return np.ravel(values)

        parts = [pd.DataFrame({k: column(name, v) for k, v in scores.items()}) for name, scores in self._scores.items()]
        table = pd.concat(parts).reindex(columns=self.score_names)
        table[list(ROOTED)] **= 0.5
        if not kept:
            return table.set_axis(pd.Index(self.methods, name="method"))
        return table.set_axis(pd.MultiIndex.from_product([self.methods, *kept.values()], names=["method", *kept]))

    def ranking(self, by: str | None = None) -> pd.DataFrame:
        """Overall scores, best first, each with a 95% interval in `_low` and `_high`, and the series that `failed`.

        By default the order is that of quantile loss. Methods without a distribution follow, in the order of MASE.
        """
        order = [by] if by else ["ql", "mase"]
        self.require_score(order[0])
        columns: dict[str, object] = {}
        for score, values in self.scores().items():
            ends = [self._interval(name, score) if np.isfinite(x) else (np.nan, np.nan) for name, x in values.items()]
            low, high = np.array(ends).T ** (0.5 if score in ROOTED else 1)
            columns |= {score: values, f"{score}_low": low, f"{score}_high": high}
        table = pd.DataFrame(columns | {"failed": [len(forecast.failures) for forecast in self.made.values()]})
        return table.sort_values(order, ascending=not higher_is_better(order[0]), kind="stable")

    def _interval(self, method: str, score: str) -> Float[np.ndarray, " 2"]:
        values = self._by_origin([method], score, self.shared_series([method], score))
        ends = (interval if of_direction(score) else size_interval)(values, self.block)
        return np.clip(ends, 0, 1 if of_direction(score) or score == "coverage" else np.inf)

    def compare(self, method: str | Sequence[str], rival: str | Sequence[str], score: str = "ql") -> Comparison:
        """A paired comparison. A group of methods, such as one variant's seeds, stands for the mean of its scores."""
        groups = [[group] if isinstance(group, str) else list(group) for group in (method, rival)]
        self.require_score(score)
        require(score not in ROOTED, f"{score} is not a mean over origins. Compare mse instead.")
        require(all(groups), "A group to compare needs at least one method.")
        for name in groups[0] + groups[1]:
            require(name in self.made, f"There is no method {name!r}. There are: {', '.join(self.methods)}.")
            require(score in self._scores[name], f"{name} has no {score}.")
        shared = self.shared_series(groups[0] + groups[1], score)
        ours, theirs = (self._by_origin(group, score, shared) for group in groups)
        p_less, p_more = p_lower(ours, theirs, self.block), p_lower(theirs, ours, self.block)
        # Neither more nor less coverage is better.
        p_better = np.nan if score == "coverage" else p_more if higher_is_better(score) else p_less
        p = float(np.minimum(2 * min(p_less, p_more), 1))
        difference = float((ours - theirs).mean())
        relative = difference / float(theirs.mean()) if theirs.mean() else np.nan
        return Comparison(difference, *interval(ours - theirs, self.block), relative, p_better, int(shared.sum()), p)

    def require_score(self, score: str) -> None:
        require(score in self.score_names, f"There is no score {score!r}. There are: {', '.join(self.score_names)}.")

    def _by_origin(self, methods: list[str], score: str, series: np.ndarray) -> Float[np.ndarray, " origins"]:
        return np.mean([nanmean(self._scores[name][score].by_origin[:, series], axis=1) for name in methods], axis=0)

    @cached_property
    def headline(self) -> Headline:
        """Whether each run, and each method of the user's, beats the best baseline. `str` gives the sentences."""
        return headline_of(self)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """On direction (or, for levels, accuracy) and on the distribution. The first's `str` opens with `headline`."""
        first, second = (judge(self, *question) for question in QUESTIONS[self.panel.task.target])
        return [replace(first, preface=str(self.headline)), second]

    def next_day_tests(self) -> pd.Series:
        """Pesaran-Timmermann p-values of next-day direction, by method and series, not corrected for their number."""
        require(self.panel.task.prices, "Next-day direction is only for prices.")
        tests = {}
        for method, forecast in self.made.items():
            came, said = self.truth.next_day_moves(forecast)
            for column, series in enumerate(self.panel.series):
                tests[method, series] = p_next_day(came[:, column], said[:, column])
        return pd.Series(tests, name="next_day_p").rename_axis(["method", "series"])

    def save(self, folder: str | Path) -> None:
        """Write `scores.csv` and `forecasts.parquet`."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        by_series = self.scores("series")
        if self.panel.task.prices:
            by_series = by_series.join(self.next_day_tests())
        by_series = by_series.join(self.failures.set_index(["method", "series"])["cause"].rename("failure"))
        parts = self.scores(), by_series, self.scores("step"), self.scores(["series", "step"])
        table = pd.concat([part.reset_index() for part in parts]).astype({"step": "Int64"})

        # One method at a time: the whole table of a large panel would take gigabytes.
        frames = filter(len, map(self.forecasts_of, self.made))
        tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
        if (part := next(tables, None)) is None:
            raise UserError(f"Every method failed on every series. The first cause: {self.failures['cause'][0]}")
        with replacing(folder / "scores.csv") as scores, replacing(folder / "forecasts.parquet") as scratch:
            write_csv(table[["method", "series", "step", *by_series.columns]], scores, index=False)
            labels = ["method", "series", "origin", "step", "date"]
            with pq.ParquetWriter(scratch, part.schema, use_dictionary=labels) as writer:
                writer.write_table(part)
                for part in tables:
                    writer.write_table(part)
