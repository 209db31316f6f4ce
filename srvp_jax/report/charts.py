"""Charts of scores: by series, by step, calibration, and training curves. Their titles are computed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from data_pipeline.errors import require
from data_pipeline.wording import counted, listed
from srvp_jax.evaluation.metrics import Metric
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.summary import FEW_SERIES
from srvp_jax.forecasting.forecast import DECILES
from srvp_jax.report import paper
from srvp_jax.report.lineup import Groups, Lineup, add_legend, short
from srvp_jax.report.page import GREY, HALF, INK, WHOLE, Picture, figure_style

COIN = 0.5
WORDS = {"loss": "training loss", "validation_ql": "validation quantile loss"}


def new_chart(width: float = HALF, height: float = 3.1) -> tuple[Picture, Axes]:
    figure = Picture((width, height))
    axes = figure.subplots()
    axes.grid(axis="y", color="#e6e9ee", linewidth=0.8)
    axes.set_axisbelow(True)
    axes.spines[:].set_color(GREY)
    axes.tick_params(color=GREY)
    return figure, axes


def _axis(metric: Metric, words: str) -> str:
    return f"{words}\n({metric.better} is better)" if isinstance(metric.better, str) else words


def _leader(values: pd.Series, metric: Metric, words: str) -> str:
    """Who does best, in a sentence."""
    if values.isna().all():
        return f"No method has an overall {words}"
    best = metric.shortfall(values).idxmin()
    claim = "has the best" if values.count() > 1 else "has a mean"
    return f"{short(best)} {claim} {words}: {values[best]:.3f}"


@figure_style()
def plot_series(evaluation: Evaluation, score: str | None = None, groups: Groups | None = None) -> Picture:
    """A bar for each series and method or, where series are many, a box for each method."""
    score = score or evaluation.charted[0]
    metric, lineup, series = evaluation.metric(score), Lineup(evaluation, groups), list(evaluation.panel.series)
    table = evaluation.scores("series")[score].unstack()[series].set_axis(range(len(series)), axis=1)
    table[len(series)] = evaluation.scores()[score]
    mean, low, high = lineup.spread(table)
    headline = _leader(mean[len(series)], metric, metric.words)
    if len(series) > FEW_SERIES:
        return _boxes(lineup, mean.iloc[:, :-1], metric, f"{headline}. Boxes span the middle half of the series")

    names = [*(short(name, 12) for name in series), "mean"] if len(series) > 1 else [short(series[0])]
    figure, axes = new_chart(WHOLE if len(names) * len(mean) > 24 or len(names) > 5 else HALF)
    places, width = np.arange(len(names)), 0.8 / max(len(mean), 2)
    floor = COIN if metric.better == "higher" and not metric.follows_volatility else 0
    artists: list[Any] = []
    for i, label in enumerate(mean.index):
        x = places + (i - (len(mean) - 1) / 2) * width
        heights = mean.loc[label, places] - floor
        artists.append(axes.bar(x, heights, 0.9 * width, floor, color=lineup.colours[label], label=label))
        if len(lineup.members[label]) > 1:
            axes.vlines(x, low.loc[label, places], high.loc[label, places], color=INK, linewidth=0.9)
    if score == paper.SCORE and (numbers := paper.published(evaluation)) is not None:
        marks = [*numbers, numbers.mean()]
        axes.hlines(marks, places - 0.45, places + 0.45, color=INK, linewidth=0.9)
        artists += axes.plot(places, marks, "D", markerfacecolor="white", color=INK, label="paper, published")
        headline += f". The paper reports {numbers.mean():.3f}"
    axes.axhline(floor, color=GREY, linewidth=0.8)
    axes.set_xticks(places, names)
    axes.set(xlabel="series", ylabel=_axis(metric, metric.words), xlim=(-0.6, len(names) - 0.4))
    figure.headline(headline)
    add_legend(figure, artists)
    return figure


def _boxes(lineup: Lineup, values: pd.DataFrame, metric: Metric, headline: str) -> Picture:
    figure, axes = new_chart(HALF, 1.5 + 0.3 * len(values))
    for place, (label, row) in enumerate(values.iterrows()):
        colour = lineup.colours[label]
        axes.boxplot(
            row.dropna(),
            positions=[place],
            widths=0.6,
            orientation="horizontal",
            patch_artist=True,
            boxprops={"facecolor": colour, "linewidth": 0},
            medianprops={"color": "white", "linewidth": 1.5},
            flierprops={"marker": ".", "markersize": 3, "markeredgecolor": colour},
            whiskerprops={"color": colour},
            showcaps=False,
        )
    axes.set_yticks(range(len(values)), map(short, values.index))
    axes.set(xlabel=_axis(metric, metric.words), ylabel="method")
    axes.invert_yaxis()
    figure.headline(headline)
    return figure


def _lines(figure: Picture, lineup: Lineup, table: pd.DataFrame) -> pd.DataFrame:
    """A line through each label's means, which are returned, in a band from its lowest member to its highest."""
    axes, (mean, low, high) = figure.axes[0], lineup.spread(table)
    lines = []
    for label, values in mean.iterrows():
        lines += axes.plot(values, marker="o", markersize=2.5, **lineup.line(label))
        if len(lineup.members[label]) > 1:
            axes.fill_between(
                mean.columns, low.loc[label], high.loc[label], color=lineup.colours[label], alpha=0.2, lw=0
            )
    add_legend(figure, lines)
    return mean


@figure_style()
def plot_steps(evaluation: Evaluation, score: str | None = None, groups: Groups | None = None) -> Picture:
    """A score at each step of the horizon."""
    score = score or evaluation.charted[0]
    metric, task = evaluation.metric(score), evaluation.panel.task
    words = metric.words.partition(" at λ")[0]  # λ only weights the steps.
    figure, axes = new_chart()
    mean = _lines(figure, Lineup(evaluation, groups), evaluation.scores("step")[score].unstack())
    headline = _leader(mean.mean(axis=1), metric, words)
    if not isinstance(metric.better, str):
        axes.axhline(metric.better, color=INK, linewidth=0.8)
    elif len(mean) and len(best := (mean.max() if metric.better == "higher" else mean.min()).dropna()) > 1:
        headline = (
            f"The best {words} goes from {best.iloc[0]:.2f} at step {best.index[0]} "
            f"to {best.iloc[-1]:.2f} at step {best.index[-1]}"
        )
    if overlap := task.prices and task.period > 1:
        axes.axvspan(0.5, task.period - 0.5, color=GREY, alpha=0.12, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    steps = "steps ahead" + " (shaded: partly known at the origin)" * overlap
    axes.set(xlabel=steps, ylabel=_axis(metric, words), xlim=(0.5, task.horizon + 0.5))
    figure.headline(headline)
    return figure


@figure_style()
def plot_calibration(evaluation: Evaluation, groups: Groups | None = None) -> Picture:
    """How often outcomes fall below each forecast decile, less how often they should."""
    actual = evaluation.truth.actual
    known, excess = ~np.isnan(actual), {}
    for name, forecast in evaluation.made.items():
        if forecast.quantiles is not None and not forecast.failures and known.any():
            below = (actual[..., None] <= forecast.quantiles).sum(axis=(0, 1, 2)) / known.sum()
            excess[name] = 100 * (below - DECILES)
    figure, axes = new_chart()
    mean = _lines(figure, Lineup(evaluation, groups), pd.DataFrame(excess, DECILES, dtype=float).T)
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.set(xlabel="forecast quantile", ylabel="outcomes below it, less the right\nshare (points)", xticks=DECILES)
    if len(misses := mean.abs().max(axis=1)):
        best = "is the best calibrated: its" if len(misses) > 1 else "is the only distribution: its"
        figure.headline(f"{short(misses.idxmin())} {best} deciles are off by at most {misses.min():.1f} points")
    else:
        figure.headline("No method has a distribution for every series")
    return figure


def logged_metrics(evaluation: Evaluation) -> list[str]:
    return list(dict.fromkeys(metric for run in evaluation.runs.values() for metric in run.metrics))


@figure_style()
def plot_training(evaluation: Evaluation, metric: str = "validation_ql", groups: Groups | None = None) -> Picture:
    """A column of the runs' `metrics` over the training steps. A dot marks each checkpoint that was evaluated."""
    require(evaluation.runs, "Training curves need a run, and this evaluation has none.")
    runs = {name: run for name, run in evaluation.runs.items() if metric in run.metrics}  # Some may have stopped early.
    require(
        runs, f"The runs have no metric {metric!r}. They have: {listed(logged_metrics(evaluation), 20) or 'none yet'}."
    )
    lineup, words = Lineup(evaluation, groups), WORDS.get(metric, metric)
    figure, axes = new_chart()
    curves, dots = {}, {}
    for name, run in runs.items():
        label, curve = lineup.label_of[name], run.metrics[metric].dropna()
        look: dict[str, Any] = {"color": lineup.colours[label], "label": label}
        if run.path not in curves:  # Checkpoints of one run share its curve.
            curves[run.path] = curve
            axes.plot(curve, linewidth=1.3, **look)
        (dots[label],) = axes.plot(run.step, np.interp(run.step, curve.index, curve), "o", zorder=3, **look)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="training step", ylabel=words)
    if len(curves) == 1:
        figure.headline(f"The {words} is lowest at step {curve.idxmin():,}: {curve.min():,.4g}")
    else:
        fell = sum(curve.iloc[-1] < curve.iloc[0] for curve in curves.values())
        figure.headline(f"The {words} ends below its first value in {fell} of {counted(len(curves), 'run')}")
    add_legend(figure, list(dots.values()))
    return figure
