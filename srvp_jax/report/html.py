"""An evaluation as one HTML page that works offline."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from srvp_jax.evaluation import summary
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.report import charts, paper
from srvp_jax.report.fans import plot_fan
from srvp_jax.report.frames import play_video, plot_frame
from srvp_jax.report.lineup import Groups, Lineup
from srvp_jax.report.page import HALF, write_page

MOST_FANS = 4
MOST_RUNS = 6
"""With frames and a video. Each shape of model has to be compiled for its video."""


class Section(NamedTuple):
    """A caller's own part of the page. The table's index is its first column, and floats get three decimals."""

    title: str
    sentences: Sequence[str] = ()
    table: pd.DataFrame | None = None


def write_report(
    evaluation: Evaluation, path: str | Path, groups: Groups | None = None, sections: Sequence[Section] = ()
) -> None:
    """`groups` names methods that are drawn as one, such as a variant's seeds. `sections` follow the ranked table."""
    lineup, panel, headline = Lineup(evaluation, groups), evaluation.panel, evaluation.charted
    stepped = [headline[0], *(name for name in headline[1:] if not name.startswith("sign_"))]  # λ only weights steps.
    distributions = any(evaluation.has(name, "ql") for name in evaluation.methods)
    fans = [panel.series[i] for i in np.unique(np.linspace(0, len(panel.series) - 1, MOST_FANS).astype(int))]
    runs = dict(list(lineup.runs.items())[:MOST_RUNS])
    # In a backtest, the run that was given may have seen every date that is scored.
    unseen = [label for label, run in runs.items() if run.history.dates[-1] <= panel.dates[evaluation.origins[-1]]]
    curves = [metric for metric in charts.CURVES if metric in charts.logged_metrics(evaluation)]
    images = {
        "series": [charts.plot_series(evaluation, score, groups) for score in headline],
        "steps": [charts.plot_steps(evaluation, score, groups) for score in [*stepped, *["ql"] * distributions]],
        "fans": [plot_fan(evaluation, series, groups=groups) for series in fans],
        "calibration": distributions
        and [charts.plot_calibration(evaluation, groups), charts.plot_steps(evaluation, "coverage", groups)],
        "frames": [plot_frame(evaluation, label, groups=groups) for label in runs],
        "video": [play_video(evaluation, label, groups=groups) for label in unseen],
        "training": [charts.plot_training(evaluation, metric, groups) for metric in curves],
    }
    sections = [*(Section(title, (), table) for title, table in summary.risk_tables(evaluation).items()), *sections]
    parts = {"images": images, "sections": [Section(*section) for section in sections], "lineup": lineup}
    facts = {"evaluation": evaluation, "summary": summary, "published": paper.published(evaluation) is not None}
    write_page("report.html", Path(path), title="Forecast evaluation", half=HALF, **parts, **facts)
