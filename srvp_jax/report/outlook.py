"""An outlook as a table for the terminal, and as a fan chart."""

import numpy as np
import pandas as pd

from data_pipeline.wording import counted, moment
from srvp_jax.forecasting.outlook import Outlook
from srvp_jax.report.page import BLUE, INK, WHOLE, Picture, draw_fan, figure_style

MOST_SERIES = 12
PAST_HORIZONS = 3
OVERLAP = """Each change runs from `since` to `date`, so it is not the move on that date.
Before step {}, part of it has already happened (`so far`) and may settle its sign, so p_up is left out.
For the chance of a rise from the last price, give --levels."""


def age_of_weights(outlook: Outlook) -> str:
    fitted, dates = outlook.fitted_until, outlook.panel.dates
    age = f"{counted((dates[-1] - fitted).days, 'day')} old: they were fitted and chosen on rows up to {moment(fitted)}"
    newer = int((dates > fitted).sum())
    return f"The weights are {age}, " + (f"and not on the {counted(newer, 'row')} since." if newer else "the last.")


def outlook_text(outlook: Outlook) -> str:
    """Every step of a few series, or the first, middle and last of each of more."""
    panel, series, horizon = outlook.panel, outlook.panel.series, outlook.panel.task.horizon
    table = outlook.table().set_index("series").loc[list(series[:MOST_SERIES])]
    if len(series) > 3:
        table = table[table["step"].isin([1, (horizon + 1) // 2, horizon])]
    table = table.assign(date=table["date"].map(moment), p_up=table["p_up"].map("{:.2f}".format))
    columns = ["q10", "point", "q90", *["p_up"] * (outlook.unit != "value")]
    notes = ["p_up is the chance of a price above the last."] * (outlook.unit == "price")
    if panel.target.overlap:
        table, columns = _with_known_part(table, outlook), ["since", "so far", *columns]
        notes.append(OVERLAP.format(panel.task.period))
    notes += ["The CSV has every series and step."] * (len(table) < horizon * len(series))
    size = 1 if "%" in outlook.unit else np.abs(table["point"]).groupby("series").max().min()
    digits = int(np.clip(2 - np.floor(np.log10(size or 1)), 2, 10))  # Enough for the smallest series.
    cells = table.set_index(["step", "date"], append=True)[columns]
    text = cells.to_string(float_format=f"{{:,.{digits}f}}".format, na_rep="-")
    title = f"{outlook.method} from {moment(panel.dates[-1])}: {outlook.unit}"
    return "\n".join([f"{title}. The median, and the 80% band from q10 to q90.", text, *notes, age_of_weights(outlook)])


def _with_known_part(table: pd.DataFrame, outlook: Outlook) -> pd.DataFrame:
    """A change that began before the origin gets what is known of it, in place of a `p_up` that passes for news."""
    panel, step = outlook.panel, table["step"].to_numpy() - 1
    since = panel.dates[-panel.task.period :].append(outlook.dates)[step]
    so_far = panel.join(len(panel) - 1, np.zeros((panel.task.horizon, len(panel.series))))
    begun = since < panel.dates[-1]
    known = np.where(begun, so_far[step, panel.table.columns.get_indexer(table.index)], np.nan)
    return table.assign(since=since.map(moment), p_up=table["p_up"].mask(begun), **{"so far": known})


@figure_style()
def fan_chart(outlook: Outlook) -> Picture:
    """A row for each of the first series: its changes and its prices, or for levels its values alone."""
    panel, series = outlook.panel, outlook.panel.series[:MOST_SERIES]
    views, past = dict.fromkeys([outlook, outlook.view(levels=True)]), -PAST_HORIZONS * panel.task.horizon
    figure, dates = Picture((WHOLE, 1 + 1.6 * len(series)), dpi=100), outlook.dates.insert(0, panel.dates[-1])
    for view, column in zip(views, figure.subplots(len(series), len(views), sharex=True, squeeze=False).T, strict=True):
        assert view.forecast.quantiles is not None
        for number, axes in enumerate(column):
            known = view.panel.values[past:, number]
            fan = np.vstack([np.full(9, known[-1]), view.forecast.quantiles[0, :, number]])
            legend = axes.plot(panel.dates[past:], known, color=INK, label="known")
            legend += [*axes.plot(dates, fan[:, 4], color=BLUE, label="median"), draw_fan(axes, dates, fan, BLUE)]
            axes.set(title=series[number][:50], ylabel=view.unit)
    share = f" (the first {len(series)} of {len(panel.series)} series)" if len(series) < len(panel.series) else ""
    title = f"What {outlook.method} expects after {moment(panel.dates[-1])}{share}"
    return figure.finish(title, legend, age_of_weights(outlook))
