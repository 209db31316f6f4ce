"""Charts of scores: by series, by step, calibration, and training curves. Their titles are computed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from data_pipeline.errors import require
from data_pipeline.wording import counted, listed
from srvp_jax.evaluation.metrics import Metric
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.summary import FEW_SERIES
from srvp_jax.forecasting.forecast import DECILES
from srvp_jax.report import paper
from srvp_jax.report.lineup import MUTED, Groups, Lineup
from srvp_jax.report.page import GREY, HALF, INK, WHOLE, Picture, figure_style, short

COIN = 0.5
CURVES = {"loss": "training loss", "validation_ql": "validation quantile loss"}


def _axis(metric: Metric, words: str) -> str:
    return f"{words}\n({metric.better} is better)" if isinstance(metric.better, str) else words


def _leader(values: pd.Series, metric: Metric) -> str:
    """Who does best, in a sentence."""
    if values.isna().all():
        return f"No method has an overall {metric.words}"
    best = metric.shortfall(values).idxmin()
    return f"{short(best)} has {'the best' if values.count() > 1 else 'a mean'} {metric.words}: {values[best]:.3f}"


@figure_style()
def plot_series(evaluation: Evaluation, score: str | None = None, groups: Groups | None = None) -> Picture:
    """A bar for each series and method or, where series are many, a box for each method."""
    metric, lineup = evaluation.metric(score or evaluation.charted[0]), Lineup(evaluation, groups)
    series = list(evaluation.panel.series)
    table = evaluation.scores("series")[metric.name].unstack()[series].set_axis(range(len(series)), axis=1)
    table[len(series)] = evaluation.scores()[metric.name]
    mean, low, high = lineup.spread(table)
    headline = _leader(mean[len(series)], metric)
    if len(series) > FEW_SERIES:
        return _boxes(lineup, mean.iloc[:, :-1], metric, f"{headline}. Boxes span the middle half of the series")

    names = [*(short(name, 12) for name in series), "mean"] if len(series) > 1 else [short(series[0])]
    figure = Picture((WHOLE if len(names) * len(mean) > 24 or len(names) > 5 else HALF, 3.1))
    axes, places, width = figure.subplots(), np.arange(len(names)), 0.8 / max(len(mean), 2)
    floor = COIN if metric.better == "higher" and metric.bounds == (0, 1) else 0
    artists: list[Any] = []
    for i, (label, row) in enumerate(mean[places].iterrows()):
        x = places + (i - (len(mean) - 1) / 2) * width
        artists.append(axes.bar(x, row - floor, 0.9 * width, floor, color=lineup.colours[label], label=label))
        if len(lineup.members[label]) > 1:
            axes.vlines(x, low.loc[label, places], high.loc[label, places], color=INK)
    if metric.name == paper.SCORE and (numbers := paper.published(evaluation)) is not None:
        marks, look = [*numbers, numbers.mean()], {"fmt": "D", "markerfacecolor": "white", "color": INK}
        artists.append(axes.errorbar(places, marks, xerr=0.45, label="paper, published", **look))  # type: ignore[arg-type]
        headline += f". The paper reports {numbers.mean():.3f}"
    axes.axhline(floor, color=GREY)
    axes.set_xticks(places, names)
    axes.set(xlabel="series", ylabel=_axis(metric, metric.words), xlim=(-0.6, len(names) - 0.4))
    return figure.finish(headline, artists)


def _boxes(lineup: Lineup, values: pd.DataFrame, metric: Metric, headline: str) -> Picture:
    figure = Picture((HALF, 1.5 + 0.3 * len(values)))
    axes = figure.subplots()
    for place, (label, row) in enumerate(values.iterrows()):
        look: dict[str, Any] = {"boxprops": {"facecolor": lineup.colours[label]}, "tick_labels": [short(label)]}
        axes.boxplot(row.dropna(), positions=[-place], widths=0.6, orientation="horizontal", **look)
    axes.set(xlabel=_axis(metric, metric.words), ylabel="method")
    return figure.finish(headline)


def _lines(lineup: Lineup, table: pd.DataFrame) -> tuple[Picture, list[Any], pd.DataFrame]:
    """A line through each label's means, in a band from its lowest member to its highest. Baselines lie behind."""
    figure, lines, (mean, low, high) = Picture(), [], lineup.spread(table)
    axes = figure.subplots()
    for label, values in mean.iterrows():
        look: dict[str, Any] = {"dashes": (4, 1.5), "lw": 1.3} if label in MUTED else {"lw": 1.8, "zorder": 3}
        lines += axes.plot(values, marker="o", markersize=2.5, color=lineup.colours[label], label=label, **look)
        axes.fill_between(mean.columns, low.loc[label], high.loc[label], color=lineup.colours[label], alpha=0.2, lw=0)
    return figure, lines, mean


@figure_style()
def plot_steps(evaluation: Evaluation, score: str | None = None, groups: Groups | None = None) -> Picture:
    """A score at each step of the horizon."""
    metric, panel = evaluation.metric(score or evaluation.charted[0]), evaluation.panel
    words = metric.words.partition(" at λ")[0]  # λ only weights the steps.
    figure, lines, mean = _lines(Lineup(evaluation, groups), evaluation.scores("step")[metric.name].unstack())
    (axes,), headline = figure.axes, _leader(mean.mean(axis=1), metric)
    if not isinstance(metric.better, str):
        axes.axhline(metric.better, color=INK)
    elif len(best := (mean.max() if metric.better == "higher" else mean.min()).dropna()) > 1:
        first, last = (f"{best[step]:.2f} at step {step}" for step in best.index[[0, -1]])
        headline = f"The best {words} goes from {first} to {last}"
    axes.axvspan(0.5, panel.target.overlap + 0.5, color=GREY, alpha=0.12, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    steps = "steps ahead" + " (shaded: partly known at the origin)" * bool(panel.target.overlap)
    axes.set(xlabel=steps, ylabel=_axis(metric, words), xlim=(0.5, panel.task.horizon + 0.5))
    return figure.finish(headline, lines)


@figure_style()
def plot_calibration(evaluation: Evaluation, groups: Groups | None = None) -> Picture:
    """How often outcomes fall below each forecast decile, less how often they should."""
    actual = evaluation.truth.actual
    known, excess = ~np.isnan(actual), {}
    for name, forecast in evaluation.made.items():
        if forecast.quantiles is not None and not forecast.failures and known.any():
            below = (actual[..., None] <= forecast.quantiles).sum(axis=(0, 1, 2)) / known.sum()
            excess[name] = 100 * (below - DECILES)
    figure, lines, mean = _lines(Lineup(evaluation, groups), pd.DataFrame(excess, DECILES, dtype=float).T)
    (axes,), misses = figure.axes, mean.abs().max(axis=1)
    axes.axhline(0, color=INK)
    axes.set(xlabel="forecast quantile", ylabel="outcomes below it, less the right\nshare (points)", xticks=DECILES)
    if misses.empty:
        return figure.finish("No method has a distribution for every series")
    best = f"{short(misses.idxmin())} is the {'best calibrated' if len(misses) > 1 else 'only distribution'}"
    return figure.finish(f"{best}: its deciles are off by at most {misses.min():.1f} points", lines)


def logged_metrics(evaluation: Evaluation) -> list[str]:
    return list(dict.fromkeys(metric for run in evaluation.runs.values() for metric in run.metrics))


@figure_style()
def plot_training(evaluation: Evaluation, metric: str = "validation_ql", groups: Groups | None = None) -> Picture:
    """A column of the runs' `metrics` over the training steps. A dot marks each checkpoint that was evaluated."""
    require(evaluation.runs, "Training curves need a run, and this evaluation has none.")
    runs = {name: run for name, run in evaluation.runs.items() if metric in run.metrics}  # Some may have stopped early.
    logged = listed(logged_metrics(evaluation), 20) or "none yet"
    require(runs, f"The runs have no metric {metric!r}. They have: {logged}.")
    lineup, words, figure = Lineup(evaluation, groups), CURVES.get(metric, metric), Picture()
    axes, curves, dots = figure.subplots(), {}, {}
    for name, run in runs.items():
        label, curve = lineup.label_of[name], run.metrics[metric].dropna()
        look: dict[str, Any] = {"color": lineup.colours[label], "label": label}
        curves[run.path] = curve  # Checkpoints of one run share its curve.
        axes.plot(curve, linewidth=1.3, **look)
        (dots[label],) = axes.plot(run.step, np.interp(run.step, curve.index, curve), "o", zorder=3, **look)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="training step", ylabel=words)
    fell = sum(curve.iloc[-1] < curve.iloc[0] for curve in curves.values())
    one = f"is lowest at step {curve.idxmin():,}: {curve.min():,.4g}"
    many = f"ends below its first value in {fell} of {counted(len(curves), 'run')}"
    return figure.finish(f"The {words} {one if len(curves) == 1 else many}", list(dots.values()))
