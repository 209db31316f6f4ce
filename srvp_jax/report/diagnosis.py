"""The text, the page and the pictures of `srvp diagnose`."""

import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from data_pipeline.placement import related_order
from data_pipeline.wording import shown
from srvp_jax.evaluation.diagnosis import Diagnosis, SeriesDiagnosis
from srvp_jax.report.page import BLUE, GREY, ORANGE, Picture, figure_style, write_page

PRINTED_ROWS = 30
_MOST_LABELS, _MOST_NUMBERS = 60, 12  # series in a correlation matrix


@figure_style()
def write_diagnosis(diagnosis: Diagnosis, source: str, path: Path, pictures: int = 9) -> None:
    """Every series is in the table and the correlation matrix. The first `pictures` are also drawn."""
    details = [(series, series_figure(series, diagnosis.season)) for series in diagnosis.series[:pictures]]
    correlation = correlation_figure(diagnosis.correlation) if len(diagnosis.series) > 1 else None
    context = {"diagnosis": diagnosis, "tests": _tests_as_text(diagnosis), "details": details}
    write_page("diagnosis.html", path, title=f"Diagnosis of {source}", correlation=correlation, **context)


def diagnosis_text(diagnosis: Diagnosis) -> str:
    tests = _tests_as_text(diagnosis)
    rest = f"\nThe page has the other {len(tests) - PRINTED_ROWS:,} series." * (len(tests) > PRINTED_ROWS)
    key = "The tests give p-values. Trend and season are strengths from 0 to 1."
    texts = [diagnosis.scope, key, *(f"{topic}: {reading}" for topic, reading in diagnosis.readings.items())]
    scope, *readings = (textwrap.fill(text, 100, break_on_hyphens=False) for text in texts)
    return "\n\n".join([scope, tests.head(PRINTED_ROWS).to_string(index=False) + rest, *readings])


def _tests_as_text(diagnosis: Diagnosis) -> pd.DataFrame:
    return diagnosis.tests().map(lambda value: "" if np.isnan(value) else f"{value:.3f}").reset_index()


def series_figure(series: SeriesDiagnosis, season: int) -> Picture:
    components, dates = series.components, shown(series.values.index)
    figure = Picture((9.5, 6 if components else 4.2), dpi=110)
    rows = [["level", "level"], *[["season", "remainder"]] * bool(components), ["ACF", "PACF"]]
    axes = figure.subplot_mosaic(rows)  # type: ignore[arg-type]
    axes["level"].plot(dates, series.values, color=BLUE, linewidth=0.7)
    axes["level"].set_title(series.name + ", with its trend in orange" * bool(components))
    if components:
        unit = "factor" if components.model == "multiplicative" else "term"
        axes["level"].plot(dates, components.parts["trend"], color=ORANGE, linewidth=0.9)
        recent = slice(-2 * season - 1, None)
        axes["season"].plot(
            dates[recent], components.parts["season"].iloc[recent], color=BLUE, marker=".", markersize=3
        )
        axes["season"].set_title(f"Seasonal {unit}, over the last two seasons")
        axes["season"].ticklabel_format(axis="y", useOffset=False)
        axes["remainder"].plot(dates, components.parts["remainder"], color=GREY, linewidth=0.5)
        axes["remainder"].set_title(f"Remaining {unit}")
    limit = 1.1 * max(np.abs(series.acf).max(), np.abs(series.pacf).max(), 0.3)  # so that small bars look small
    for name, values in ("ACF", series.acf), ("PACF", series.pacf):
        axes[name].axhspan(-series.band, series.band, color=GREY, alpha=0.3, linewidth=0)
        axes[name].vlines(np.arange(1, len(values) + 1), 0, values, color=BLUE, linewidth=min(4, 120 / len(values)))
        axes[name].set(title=f"{name} of the moves", xlabel="lag", ylim=(-limit, limit))
        axes[name].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def correlation_figure(correlation: pd.DataFrame) -> Picture:
    order = related_order(correlation.fillna(0).to_numpy())
    matrix, count = correlation.to_numpy()[np.ix_(order, order)], len(order)
    side = min(3 + 0.3 * count, 8.5)
    figure = Picture((side + 1, side), dpi=110)
    axes = figure.subplots()
    axes.grid(False)
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.8)
    ticks = range(0, count, -(-count // _MOST_LABELS))
    labels = [name[:24] for name in correlation.index[order[ticks]]]
    size = 9 if count <= 30 else 7
    axes.set_xticks(ticks, labels, rotation=90, fontsize=size)
    axes.set_yticks(ticks, labels, fontsize=size)
    axes.set_title("Correlation of the moves" + f"; one name in {ticks.step} is shown" * (ticks.step > 1))
    if count <= _MOST_NUMBERS:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=colour)
    return figure
