"""The forecasts of several methods over one span, and all that can be said about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from data_pipeline.cache import replacing
from data_pipeline.errors import UserError, require
from data_pipeline.heatmap import Frames
from data_pipeline.spreadsheet import write_csv
from data_pipeline.wording import moment
from srvp_jax.evaluation.risk import Portfolio
from srvp_jax.evaluation.scores import Scoreboard
from srvp_jax.evaluation.significance import p_next_day
from srvp_jax.evaluation.verdicts import QUESTIONS, Headline, Verdict, headline_of, judge
from srvp_jax.methods.video.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Scoreboard):
    runs: Mapping[str, Run] = field(default_factory=dict)
    """The runs among the methods, by their names here."""
    folds: int = 1
    """How many times each method was fitted."""
    quantiles: Sequence[float] = ()
    """Those that tables of forecasts have besides the deciles."""
    portfolio: Portfolio | None = None
    """Its series joins the tables of forecasts and of scores by series, but no mean over the series."""

    def __repr__(self) -> str:
        first, last = self.panel.dates[[self.origins[0] + 1, self.origins[-1] + self.panel.task.horizon]]
        text = f"{len(self.panel.series)} series, {moment(first)} to {moment(last)}, {len(self.origins)} origins"
        return text + (f", refitted in {self.folds} folds" if self.folds > 1 else "")

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """A row for each forecast value. On a large panel, `made` and `forecasts_of` take far less memory."""
        return pd.concat(map(self.forecasts_of, self._with_forecasts), ignore_index=True)

    def video(self, method: str, origin: int) -> tuple[Frames, Frames]:
        """A run's context and future as they came, and the same with the future that it predicts."""
        run = self.runs[method]
        context, horizon = run.config.task.context, run.config.task.horizon
        true = run.frames(self.panel, np.arange(origin - context, origin + horizon) + 1)
        return true, np.concatenate([true[:context], run.predicted_frames(self.panel, origin)])

    @property
    def _boards(self) -> list[Scoreboard]:
        return [self, self.portfolio] if self.portfolio else [self]

    @property
    def _with_forecasts(self) -> list[str]:
        return list({method: None for board in self._boards for method in board.made})

    def forecasts_of(self, method: str) -> pd.DataFrame:
        boards = [board for board in self._boards if method in board.made]
        frame = pd.concat(board.made[method].to_frame(board.panel, board.origins, self.quantiles) for board in boards)
        frame.insert(0, "method", method)
        return frame.reset_index(drop=True)

    def scores(self, by: str | Sequence[str] = ()) -> pd.DataFrame:
        table = super().scores(by)
        return pd.concat([table, self.portfolio.scores(by)]) if self.portfolio and "series" in by else table

    @property
    def risk(self) -> pd.DataFrame:
        """The backtest of the portfolio's value at risk, by method, step and level."""
        if self.portfolio is None:
            raise UserError("Risk is that of a portfolio: give weights.")
        return self.portfolio.risk

    @cached_property
    def failures(self) -> pd.DataFrame:
        rows = [(name, *failure) for name, forecast in self.made.items() for failure in forecast.failures.items()]
        return pd.DataFrame(rows, columns=["method", "series", "cause"])

    @cached_property
    def headline(self) -> Headline:
        """Whether each run, and each method of the user's, beats the best baseline. `str` gives the sentences."""
        return headline_of(self)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """On direction (or, for levels, accuracy) and on the distribution."""
        return [judge(self, *question) for question in QUESTIONS[self.panel.task.target]]

    def next_day_tests(self) -> pd.Series:
        """Pesaran-Timmermann p-values of next-day direction, by method and series, not corrected for their number."""
        require("next_day" in self.metrics, "Next-day direction is only for prices.")
        tests = {}
        for method, forecast in self.made.items():
            came, said = self.truth.next_day_moves(forecast)
            for column, series in enumerate(self.panel.series):
                tests[method, series] = p_next_day(came[:, column], said[:, column])
        return pd.Series(tests, name="next_day_p").rename_axis(["method", "series"])

    def save(self, folder: str | Path) -> None:
        """Write `scores.csv` and `forecasts.parquet`, and for a portfolio `risk.csv`."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        by_series = self.scores("series")
        if "next_day" in self.metrics:
            by_series = by_series.join(self.next_day_tests())
        by_series = by_series.join(self.failures.set_index(["method", "series"])["cause"].rename("failure"))
        parts = self.scores(), by_series, self.scores("step"), self.scores(["series", "step"])
        table = pd.concat([part.reset_index() for part in parts]).astype({"step": "Int64"})

        # One method at a time: the whole table of a large panel would take gigabytes.
        frames = filter(len, map(self.forecasts_of, self._with_forecasts))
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
            if self.portfolio:
                with replacing(folder / "risk.csv") as scratch:
                    write_csv(self.risk, scratch)
