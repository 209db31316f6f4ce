"""An evaluation as one HTML page that works offline."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.summary import as_text, failure_lines, ranked_table, series_tables
from srvp_jax.report import paper
from srvp_jax.report.charts import (
    logged_metrics,
    plot_calibration,
    plot_series,
    plot_steps,
    plot_training,
)
from srvp_jax.report.fans import plot_fan
from srvp_jax.report.frames import Animation, play_video, plot_frame
from srvp_jax.report.lineup import Groups, Lineup
from srvp_jax.report.page import HALF, Picture, inline_image, inline_png, write_page

MOST_FANS = 4
MOST_RUNS = 6
"""With frames and a video. Each shape of model has to be compiled for its video."""


class Section(NamedTuple):
    """A caller's own part of the page. The table's index is its first column, and floats get three decimals."""

    title: str
    sentences: Sequence[str] = ()
    table: pd.DataFrame | None = None


class _Image(NamedTuple):
    source: str
    title: str
    inches: float


def write_report(
    evaluation: Evaluation, path: str | Path, groups: Groups | None = None, sections: Sequence[Section] = ()
) -> None:
    """`groups` names methods that are drawn as one, such as a variant's seeds. `sections` follow the ranked table."""
    lineup, panel = Lineup(evaluation, groups), evaluation.panel
    headline = evaluation.charted
    stepped = [headline[0], *(name for name in headline[1:] if not name.startswith("sign_"))]  # λ only weights steps.
    distributions = any(evaluation.has(name, "ql") for name in evaluation.methods)
    fans = [panel.series[i] for i in np.unique(np.linspace(0, len(panel.series) - 1, MOST_FANS).astype(int))]
    runs = dict(list(lineup.runs.items())[:MOST_RUNS])
    # In a backtest, the run that was given may have seen every date that is scored.
    unseen = [label for label, run in runs.items() if run.history.dates[-1] <= panel.dates[evaluation.origins[-1]]]
    curves = [metric for metric in ("loss", "validation_ql") if metric in logged_metrics(evaluation)]
    figures: dict[str, Sequence[Picture | Animation]] = {
        "series": [plot_series(evaluation, score, groups) for score in headline],
        "steps": [plot_steps(evaluation, score, groups) for score in [*stepped, *["ql"] * distributions]],
        "fans": [plot_fan(evaluation, series, groups=groups) for series in fans],
        "calibration": [plot_calibration(evaluation, groups), plot_steps(evaluation, "coverage", groups)]
        if distributions
        else [],
        "frames": [plot_frame(evaluation, label, groups=groups) for label in runs],
        "video": [play_video(evaluation, label, groups=groups) for label in unseen],
        "training": [plot_training(evaluation, metric, groups) for metric in curves],
    }
    write_page(
        "report.html",
        Path(path),
        title="Forecast evaluation",
        evaluation=evaluation,
        task=panel.task,
        lineup=lineup,
        swatches={name: lineup.colour(name) for name in [*lineup.members, *evaluation.methods]},
        seeds=any(len(names) > 1 for names in lineup.members.values()),
        ranking=ranked_table(evaluation),
        failures=failure_lines(evaluation),
        sections=[_with_text_cells(Section(*section)) for section in sections],
        series_tables=series_tables(evaluation),
        published=paper.published(evaluation) is not None,
        images={part: [_image(figure) for figure in drawn] for part, drawn in figures.items()},
    )


def _image(figure: Picture | Animation) -> _Image:
    if isinstance(figure, Animation):
        return _Image(inline_png(figure.png), figure.title, HALF)
    return _Image(inline_image(figure, dpi=150), figure.get_suptitle().replace("\n", " "), figure.get_figwidth())


def _with_text_cells(section: Section) -> Section:
    sentences = [section.sentences] if isinstance(section.sentences, str) else section.sentences
    table = None if section.table is None else section.table.map(lambda x: as_text(x) if isinstance(x, float) else x)
    return Section(section.title, sentences, table)
