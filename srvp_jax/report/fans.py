"""Forecasts as fans around what came."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np

from data_pipeline.errors import UserError, require
from data_pipeline.wording import listed, moment, shown
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.verdicts import QUESTIONS
from srvp_jax.report.lineup import Groups, Lineup
from srvp_jax.report.page import HALF, INK, Picture, figure_style, short

FANS = 4
"""Forecasts in a chart. Each starts where the one before it ends."""


def origin_at(evaluation: Evaluation, date: str | datetime.date | None) -> int:
    """The place among the evaluation's origins of the last one up to `date`."""
    dates = evaluation.panel.dates[evaluation.origins]
    try:
        place = dates.slice_locs(None, date and str(date))[1] - 1
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"The origin must be a date such as 2019-01-31, not {date}.") from error
    require(place >= 0, f"There is no origin up to {date}. The first is {moment(dates[0])}.")
    return place


def _default_methods(lineup: Lineup) -> list[str]:
    """The first method with a distribution, which is a run if there is one, and the baseline that it has to beat."""
    evaluation = lineup.evaluation
    *_, reference = QUESTIONS[evaluation.panel.task.target][1]
    able = [label for label in lineup.members if evaluation.has(lineup.first(label), "ql")] or list(lineup.members)
    return list(dict.fromkeys([able[0], *[reference] * (reference in able)]))


@figure_style()
def plot_fan(
    evaluation: Evaluation,
    series: str | None = None,
    methods: str | Sequence[str] | None = None,
    origin: str | datetime.date | None = None,
    groups: Groups | None = None,
) -> Picture:
    """The last forecasts up to `origin`. The first method is a fan of deciles; the others are 80% bands' outlines."""
    lineup, panel = Lineup(evaluation, groups), evaluation.panel
    series = panel.series[0] if series is None else series
    require(series in panel.series, f"There is no series {series!r}. There are: {listed(panel.series)}.")
    names = [methods] if isinstance(methods, str) else list(methods or _default_methods(lineup))
    column = panel.series.index(series)
    places = np.arange(origin_at(evaluation, origin), -1, -panel.task.horizon)[:FANS][::-1]
    targets = panel.future_rows(evaluation.origins[places])
    rows = np.arange(max(targets[0, 0] - panel.task.context, 0), targets[-1, -1] + 1)
    dates = shown(panel.dates)

    figure = Picture((HALF, 2.7))
    axes = figure.subplots()
    artists = axes.plot(dates[rows], panel.outcomes[rows, column], color=INK, linewidth=1.1, zorder=4, label="outcome")
    for rank, name in enumerate(names):
        forecast = evaluation.made[lineup.first(name)]
        look: dict[str, Any] = {"color": lineup.colour(name), "label": name}
        for place, days in zip(places, targets, strict=True):
            x = dates[days]
            deciles = None if forecast.quantiles is None else forecast.quantiles[place, :, column]
            if rank and deciles is not None:
                line, _ = axes.plot(x, deciles[:, [0, -1]], linestyle=(0, (3, 1.5)), marker="_" * (len(x) == 1), **look)
                continue
            (line,) = axes.plot(x, forecast.point[place, :, column], linewidth=1.5, marker=".", markersize=3, **look)
            if deciles is not None:
                for i in range(4):  # A band of one date has no area, so it gets an edge.
                    axes.fill_between(x, deciles[:, i], deciles[:, -1 - i], alpha=0.14, lw=4 * (len(x) == 1), **look)
        artists.append(line)

    axes.set(xlabel=" to ".join(map(moment, panel.dates[rows[[0, -1]]])), ylabel=panel.target.unit())
    axes.xaxis.get_offset_text().set_visible(False)  # It gives the last tick's year, which may lie beyond the data.
    reading = _reading(evaluation, lineup.first(names[0]), short(names[0]), places, column)
    return figure.finish(f"{short(series)}: {reading}", artists)


def _reading(evaluation: Evaluation, method: str, label: str, places: np.ndarray, column: int) -> str:
    forecast, actual = evaluation.made[method], evaluation.truth.actual[places, :, column]
    known = ~np.isnan(actual)
    if evaluation.panel.series[column] in forecast.failures:
        return f"{label} failed on this series"
    if not known.any():
        return "no outcome was observed on these dates"
    if forecast.quantiles is None:
        return f"{label} is off by {np.abs(forecast.point[places, :, column] - actual)[known].mean():.3g} on average"
    deciles = forecast.quantiles[places, :, column]
    inside = (deciles[..., 0] <= actual) & (actual <= deciles[..., -1])
    return f"{inside.sum()} of {known.sum()} outcomes lie in the 80% band of {label}"
