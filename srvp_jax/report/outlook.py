"""An outlook as a table for the terminal, and as a fan chart."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.layout_engine import ConstrainedLayoutEngine

from data_pipeline.errors import require
from data_pipeline.wording import are_steps, counted, moment, shown
from srvp_jax.forecasting.forecast import quantile_names
from srvp_jax.forecasting.outlook import Outlook
from srvp_jax.forecasting.portfolio import MEASURES
from srvp_jax.report.page import BLUE, GREY, INK, Picture, figure_style, short

MOST_SERIES = 12
PAST_HORIZONS = 4
SLIDE = 12.8, 7.2
"""In inches: 1920 by 1080 pixels."""
DATE_FORMS = {360: "%Y", 89: "Q{} %Y", 28: "%b %Y", 1: "%d %b %Y", 0: "%d %b %Y %H:%M"}
"""By the least days between rows."""
BANDS = {0.95: "#dde8f4", 0.8: "#b9d0e9", 0.5: "#8fb3dc"}
OVERLAP = """Each change runs from `since` to `date`, so it is not the move on that date.
Before step {}, part of it has already happened (`so far`) and may settle its sign, so p_up is left out.
For the chance of a rise from the last price, give --levels."""


def age_of_weights(outlook: Outlook) -> str:
    fitted, dates = outlook.fitted_until, outlook.panel.dates
    if not (newer := int((dates > fitted).sum())):
        return f"It was fitted and chosen on all rows up to {moment(fitted)}."
    old = counted(days, "day") if (days := (dates[-1] - fitted).days) else counted(newer, "row")
    age = f"{old} old: they were fitted and chosen on rows up to {moment(fitted)}"
    return f"The weights are {age}, and not on the {counted(newer, 'row')} since."


def chosen_series(outlook: Outlook, series: Sequence[str]) -> Sequence[str]:
    """Those asked for, or else the first few. Totals come last in a panel, but are what a reader looks for first."""
    require(len(series) <= 2 * MOST_SERIES, f"A chart has room for {2 * MOST_SERIES} series, not {len(series)}.")
    default = list(dict.fromkeys([*outlook.totals, *outlook.panel.series]))[:MOST_SERIES]
    return outlook.panel.select(list(dict.fromkeys(series))).series if series else default


def outlook_text(outlook: Outlook, series: Sequence[str] = (), quantiles: Sequence[float] = ()) -> str:
    """Every step of a few series, or the first, middle and last of each of more."""
    panel, series, horizon = outlook.panel, chosen_series(outlook, series), outlook.panel.task.horizon
    table = outlook.table(quantiles).set_index("series").loc[list(series)]
    if len(series) > 3:
        table = table[table["step"].isin([1, (horizon + 1) // 2, horizon])]
    table = table.assign(
        date=outlook.dates[table["step"] - 1].map(moment), p_up=table["p_up"].map("{:.2f}".format, "ignore")
    )
    levels = {"q10": 0.1, "point": 0.5, "q90": 0.9} | quantile_names(quantiles)
    columns = [*sorted(levels, key=levels.__getitem__), *["p_up"] * (outlook.unit == "price" or "%" in outlook.unit)]
    notes = ["p_up is the chance of a price above the last."] * (outlook.unit == "price")
    if panel.target.overlap:
        table, columns = _with_known_part(table, outlook), ["since", "so far", *columns]
        notes.append(OVERLAP.format(panel.task.period))
    notes += ["The CSV has every series and step."] * (len(table) < horizon * len(panel.series))
    size = 1 if "%" in outlook.unit else np.abs(table["point"]).groupby("series").max().min()
    digits = int(np.clip(2 - np.floor(np.log10(size or 1)), 2, 10))  # Enough for the smallest series.
    cells = table.set_index(["step", "date"], append=True)[columns]
    text = cells.to_string(float_format=f"{{:,.{digits}f}}".format, na_rep="-")
    title = f"{outlook.method} from {moment(panel.dates[-1])}: {outlook.unit}"
    return "\n".join([f"{title}. The median, and the 80% band from q10 to q90.", text, *notes, age_of_weights(outlook)])


def risk_text(portfolio: Outlook) -> str:
    risk = portfolio.risk()
    risk = risk.assign(
        date=portfolio.dates[risk["step"] - 1].map(moment), level=risk["level"].map(lambda level: f"{100 * level:g}%")
    )
    cells = risk.pivot(index=["step", "date"], columns="level", values=MEASURES)
    cells = cells.rename(columns=lambda name: name.replace("_", " ")).to_string(float_format="{:.2f}".format)
    return f"portfolio: losses in its {portfolio.unit}\n{cells}"


def _with_known_part(table: pd.DataFrame, outlook: Outlook) -> pd.DataFrame:
    """A change that began before the origin gets what is known of it, in place of a `p_up` that passes for news."""
    panel, step = outlook.panel, table["step"].to_numpy() - 1
    since = panel.dates[-panel.task.period :].append(outlook.dates)[step]
    so_far = panel.join(len(panel) - 1, np.zeros((panel.task.horizon, len(panel.series))))
    begun = since < panel.dates[-1]
    known = np.where(begun, so_far[step, panel.table.columns.get_indexer(table.index)], np.nan)
    return table.assign(since=since.map(moment), p_up=table["p_up"].mask(begun), **{"so far": known})


@figure_style()
def fan_chart(
    views: Sequence[Outlook],
    series: Sequence[str] = (),
    unit: str | None = None,
    title: str | None = None,
    history: int | None = None,
) -> Picture:
    """The size of a slide, with a chart for each series in each view, such as its changes and its prices."""
    outlook, panel = views[0], views[0].panel
    names, charts = chosen_series(outlook, series), len(views) * len(chosen_series(outlook, series))
    require(history is None or history > 0, "The history to draw must be at least one row.")
    history = history or max(PAST_HORIZONS * panel.task.horizon, min(3 * panel.season, 10 * panel.task.horizon), 24)
    across = min(charts, 2 if charts <= 4 else 3 if charts <= 9 and len(views) == 1 else 4)
    down, size = -(-charts // across), 13 if charts == 1 else 11 if across < 3 else 9
    with matplotlib.rc_context({"font.size": size, "axes.titlesize": size + 1, "legend.fontsize": 11}):
        figure = Picture((SLIDE[0], max(SLIDE[1], 1.8 * down)), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))
        for place, (name, view) in enumerate(product(names, views)):
            axes = figure.add_subplot(down, across, place + 1)
            legend = _draw(axes, view, name, history, ticks=9 // min(across, 2), label_end=across < 3)
            axes.set_title(short(name, 80 // across) if len(names) > 1 else "")
            if len(views) > 1 or place % across == 0:
                axes.set_ylabel(unit if unit and view is views[-1] else view.unit.replace("value", ""))
        span = " to ".join(dict.fromkeys(map(_date_format(panel.dates), outlook.dates[[0, -1]])))
        subject = short(names[0], 40) + ": forecast" if len(names) == 1 else "Forecasts"
        share = (
            f" ({len(names)} of {len(panel.series):,} series)" if not series and len(names) < len(panel.series) else ""
        )
        figure.suptitle(title or f"{subject} for {span}{share}", x=0.01, ha="left", size=17, weight="bold", color=INK)
        source = f"Method: {outlook.method}, fitted on data up to {_date_format(panel.dates)(outlook.fitted_until)}"
        key = figure.legend(handles=legend, loc="outside lower center", ncols=5, title=source, title_fontsize=9)
        key.get_title().set_color(GREY)
    return figure


def _draw(axes: Axes, view: Outlook, name: str, history: int, ticks: int, label_end: bool) -> list[Any]:
    """The fan opens from the last known value."""
    column = view.panel.series.index(name)
    known, past = view.panel.outcomes[-history:, column], shown(view.panel.dates[-history:])
    last, dates = view.panel.values[-1, column], shown(view.dates).insert(0, past[-1])
    point = np.append(last, view.forecast.point[0, :, column])
    legend: list[Any] = axes.plot(past, known, color=INK, linewidth=1.4, label="history")
    legend += axes.plot(dates, point, color=BLUE, linewidth=2, label="median")
    if view.forecast.quantiles is not None:
        for share, colour in BANDS.items():
            ends = np.insert(
                view.forecast.take([column], 2).at([0.5 - share / 2, 0.5 + share / 2])[0, :, 0], 0, last, 0
            )
            legend.insert(2, axes.fill_between(dates, *ends.T, color=colour, linewidth=0, label=f"{share:.0%} band"))
    if label_end:
        look: dict[str, Any] = {"textcoords": "offset points", "va": "center", "color": BLUE, "weight": "bold"}
        label = f"{point[-1]:,.0f}" if abs(point[-1]) >= 100 else f"{point[-1]:.3g}"
        axes.annotate(label, (dates[-1], point[-1]), (4, 0), **look)
    if not are_steps(view.dates):
        locator = AutoDateLocator(minticks=2, maxticks=ticks)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, show_offset=False))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.12g}")
    axes.margins(x=0)
    return legend


def _date_format(dates: pd.DatetimeIndex) -> Callable[[pd.Timestamp], str]:
    """No finer than the rows are."""
    days = (dates[1:] - dates[:-1]).median().days
    form = next(form for least, form in DATE_FORMS.items() if days >= least)
    return moment if are_steps(dates) else lambda date: date.strftime(form.format(date.quarter)).lstrip("0")
