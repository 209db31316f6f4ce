"""An outlook as a table for the terminal, and as a fan chart."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from data_pipeline.cache import replacing
from data_pipeline.wording import counted, moment
from srvp_jax.forecasting.outlook import Outlook
from srvp_jax.report.page import BLUE, INK, draw_bands, figure_style

MOST_SERIES = 12
PAST_HORIZONS = 3


def unit_of(outlook: Outlook, levels: bool) -> str:
    task = outlook.panel.task
    return "value" if not task.prices else "price" if levels else f"{task.period}-row change, %"


def age_of_weights(outlook: Outlook) -> str:
    fitted, dates = outlook.fitted_until, outlook.panel.dates
    if fitted is None:
        return ""
    age = f"{counted((dates[-1] - fitted).days, 'day')} old: they were fitted and chosen on rows up to {moment(fitted)}"
    newer = int((dates > fitted).sum())
    return f"The weights are {age}, " + (f"and not on the {counted(newer, 'row')} since." if newer else "the last.")


def outlook_text(outlook: Outlook, levels: bool) -> str:
    """Every step of a few series, or the first, middle and last of each of more."""
    series, task = outlook.panel.series, outlook.panel.task
    table = outlook.table(levels).set_index("series").loc[list(series[:MOST_SERIES])]
    if len(series) > 3:
        table = table[table["step"].isin([1, (task.horizon + 1) // 2, task.horizon])]
    table = table.assign(date=table["date"].map(moment), p_up=table["p_up"].map("{:.2f}".format))
    columns, notes = ["q10", "point", "q90", *["p_up"] * task.prices], []
    if task.prices and levels:
        notes = ["p_up is the chance of a price above the last."]
    elif task.prices and task.period > 1:
        table, columns = _with_known_part(table, outlook), ["since", "so far", *columns]
        notes = [
            "Each change runs from `since` to `date`, so it is not the move on that date.",
            f"Before step {task.period}, part of it has already happened (`so far`) and may settle its sign, so p_up "
            "is left out.",
            "For the chance of a rise from the last price, give --levels.",
        ]
    cells = table.set_index(["step", "date"], append=True)[columns]
    size = np.abs(table["point"]).groupby("series").max().min() if levels or not task.prices else 1
    digits = int(np.clip(2 - np.floor(np.log10(size or 1)), 2, 10))  # Enough for the smallest series.
    title = f"{outlook.method} from {moment(outlook.panel.dates[-1])}: {unit_of(outlook, levels)}"
    rest = ["The CSV has every series and step."] if len(cells) < task.horizon * len(series) else []
    text = cells.to_string(float_format=f"{{:,.{digits}f}}".format, na_rep="-")
    lines = [f"{title}. The median, and the 80% band from q10 to q90.", text, *notes, *rest, age_of_weights(outlook)]
    return "\n".join(filter(None, lines))


def _with_known_part(table: pd.DataFrame, outlook: Outlook) -> pd.DataFrame:
    """A change that began before the origin gets what is known of it, in place of a `p_up` that passes for news."""
    panel, step = outlook.panel, table["step"].to_numpy() - 1
    since = panel.dates[-panel.task.period :].append(outlook.dates)[step]
    so_far = panel.join(len(panel) - 1, np.zeros((panel.task.horizon, len(panel.series))))
    begun = since < panel.dates[-1]
    known = np.where(begun, so_far[step, panel.table.columns.get_indexer(table.index)], np.nan)
    return table.assign(since=since.map(moment), p_up=table["p_up"].mask(begun), **{"so far": known})


def fan_chart(outlook: Outlook) -> Figure:
    """A row for each of the first series: its changes and its prices, or for levels its values alone."""
    panel, series = outlook.panel, outlook.panel.series[:MOST_SERIES]
    kinds, past = [False, True] if panel.task.prices else [True], slice(-PAST_HORIZONS * panel.task.horizon, None)
    dates = pd.DatetimeIndex([panel.dates[-1], *outlook.dates])
    with figure_style():
        # Fixed margins: a layout engine would draw every chart twice.
        height = 1.4 + 1.6 * len(series)
        margins = {"left": 0.09, "right": 0.98, "top": 1 - 0.6 / height, "bottom": 1.1 / height, "wspace": 0.24}
        figure = Figure(figsize=(10, height))
        figure.set_layout_engine("none")
        grid = figure.subplots(len(series), len(kinds), sharex=True, squeeze=False, gridspec_kw=margins)
        for column, levels in zip(grid.T, kinds, strict=True):
            known, quantiles = panel.levels if levels else panel.values, outlook.summary(levels).quantiles
            assert quantiles is not None
            for number, axes in enumerate(column):
                fan = np.vstack([np.full(9, known[-1, number]), quantiles[0, :, number]])
                axes.plot(panel.dates[past], known[past, number], color=INK, label="known")
                axes.plot(dates, fan[:, 4], color=BLUE, label="median")
                draw_bands(axes, dates, fan, color=BLUE).set_label("80, 60, 40 and 20% bands")
                axes.set_title(series[number][:50], y=1, pad=3)
                axes.set_ylabel(unit_of(outlook, levels))
            column[-1].set_xlabel("date")
        share = f" (the first {len(series)} of {len(panel.series)} series)" if len(series) < len(panel.series) else ""
        figure.suptitle(f"What {outlook.method} expects after {moment(panel.dates[-1])}{share}", y=1 - 0.1 / height)
        key = grid[0, 0].get_legend_handles_labels()
        figure.legend(*key, loc="lower center", ncols=3, title=age_of_weights(outlook))
    return figure


def write_fan_chart(outlook: Outlook, path: Path) -> None:
    with figure_style(), replacing(path) as scratch:
        fan_chart(outlook).savefig(scratch, dpi=100)
