"""`srvp forecast`: the rows after the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig
from srvp_jax.commands.flags import STORED, given_data, parse
from srvp_jax.commands.output import RISK, refuse_input, require_outputs
from srvp_jax.commands.process import FORECAST_DEVICES, split_cpu, tune_process
from srvp_jax.training.memory import share_gpu

if TYPE_CHECKING:
    from data_pipeline.panel import Panel
    from srvp_jax.api.model import Model
    from srvp_jax.forecasting.outlook import Outlook


@dataclass(frozen=True)
class Task:
    """What to forecast. A run or a saved model brings its own."""

    horizon: Annotated[int | None, tyro.conf.arg(aliases=["--horizon"])] = None
    """The number of rows to forecast. Default: 10, or the preset's."""
    season: int | None = None
    """The number of rows in a season. Default: from the dates, such as 24 for hours or 12 for months."""
    target: Literal["change", "level"] | None = None
    """The series' levels, or the changes of prices. Default: levels, unless the method is made for prices."""
    period: int | None = None
    """The number of rows that a change spans. Default: 5."""


@dataclass(frozen=True)
class Flags:
    """Forecast the rows after the last. Print a table, and write a CSV and a chart."""

    method: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="RUN|MODEL|METHOD")] = "auto"
    """A run folder, a saved model, or a method to fit on --data: a baseline such as ets or garch, a preset such as
    series, or a blend such as ets+arima. `auto` chooses by rolling validation."""
    out: Path = Path("forecast.csv")
    """The CSV to write. The chart is a PNG of the same name."""
    quantiles: tuple[float, ...] = ()
    """Quantiles besides the deciles: 0.01 0.025 adds the columns q1 and q2.5."""
    levels: bool = False
    """Give prices instead of their changes. `p_up` is then the chance of a price above the last."""
    totals: Annotated[tuple[str, ...], tyro.conf.arg(metavar="all|NAME=A,B ...")] = ()
    """Add sums of series, from joint paths. `all` adds the series `total`."""
    cumulative: bool = False
    """At each step, give the sum of the steps so far. The last step is then the total over the horizon."""
    weights: Path | None = None
    """A file with the columns series and weight. It adds the series `portfolio`, and its risk in risk.csv."""
    series: tuple[str, ...] = ()
    """The series to print and draw. Default: the first 12. The CSV has them all."""
    unit: str | None = None
    """The label of the chart's vertical axis."""
    save: Path | None = None
    """A zip file to save the fitted model in."""
    task: Task = Task()
    data: DataConfig = STORED
    """What to forecast from. A run or a saved model reads it as it read its own, which is the default."""


def main(args: Sequence[str]) -> None:
    flags = parse(Flags, "forecast", args)
    out, chart = flags.out, flags.out.with_suffix(".png")
    refuse_input(out, flags.data.source)
    require(out.suffix.lower() == ".csv" and not out.is_dir(), f"--out must be a .csv file: {out}.")
    require_outputs(out.parent, [out.name, chart.name, *[RISK] * bool(flags.weights)])
    require(not (flags.weights and flags.levels), "A portfolio is forecast in percent, so leave out --levels.")
    require(not (flags.weights and out.name.lower() == RISK), f"--weights writes {RISK}, so give another --out.")
    totals = dict(map(_total, flags.totals))
    share_gpu()  # A training may be using it.
    tune_process()

    import pandas as pd

    from data_pipeline.cache import replacing
    from data_pipeline.spreadsheet import write_csv
    from srvp_jax.api.saving import require_replaceable
    from srvp_jax.console import console
    from srvp_jax.forecasting.forecast import quantile_names
    from srvp_jax.report.outlook import fan_chart, outlook_text, risk_text

    quantile_names(flags.quantiles)  # Refuses bad ones before the work.
    if flags.save:
        require(flags.save.suffix.lower() == ".zip", f"--save must be a .zip file: {flags.save}.")
        require_replaceable(flags.save)
    model, outlook = _forecast(flags)
    if flags.save:
        model.save(flags.save)
    shown = outlook.view(flags.levels, totals, flags.cumulative)
    views = {view.unit: view for view in (outlook.view(flags.levels, totals), outlook.view(True, totals))}
    portfolios = [outlook.portfolio(flags.weights)] if flags.weights else []
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as table, replacing(chart) as picture:  # A full disk leaves both files as they were.
        write_csv(pd.concat(view.table(flags.quantiles) for view in [shown, *portfolios]), table)
        fan_chart(list(views.values()), flags.series, flags.unit).savefig(picture)
        for portfolio in portfolios:
            with replacing(out.with_name(RISK)) as scratch:
                write_csv(portfolio.risk(), scratch)
    print(outlook_text(shown, flags.series, flags.quantiles), *map(risk_text, portfolios), sep="\n\n", flush=True)
    console.print(f"Wrote {out}{f', {out.with_name(RISK)}' * len(portfolios)} and {chart}")


def _total(text: str) -> tuple[str, Sequence[str]]:
    name, _, members = ("total=all" if text == "all" else text).partition("=")
    require(name and members, f"--totals takes `all`, or a name and its series as in north=A,B, not {text}.")
    return name, members if members == "all" else members.split(",")


def _vet(flags: Flags, panel: "Panel") -> None:
    """Refuse before a fit of minutes what would be refused after it."""
    from data_pipeline.weights import load_weights

    totals = dict(map(_total, flags.totals))
    summed = [name for members in totals.values() if members != "all" for name in members]
    panel.select(sorted({*summed, *(name for name in flags.series if name not in totals)}) or panel.series)
    panel.require_known()
    if flags.weights:
        load_weights(flags.weights, panel)


def _forecast(flags: Flags) -> tuple["Model", "Outlook"]:
    from srvp_jax.api.fitting import fit_on
    from srvp_jax.api.model import load

    path, data = Path(flags.method).expanduser(), given_data(flags.data)
    # A bare name is a method, unless a run or a saved model has it.
    if not (path.is_file() or (path / "run.json").exists() or len(path.parts) > 1 or (path.exists() and not data)):
        require(data, f"There is no run or saved model {path}. To fit a method, give the data with --data FILE.")
        task = vars(flags.task) | ({"target": "change"} if flags.weights else {})
        model = fit_on(None, flags.data, flags.method, task, partial(_vet, flags))
        return model, model.outlook()
    model = load(path)
    for name, asked in vars(flags.task).items():
        own = getattr(model.panel.task, name)
        require(asked in (None, own), f"{path} was fitted with the {name} {own}, so it cannot forecast with {asked}.")
    refuse_input(flags.out, model.reading.source)
    for run in model.runs[:1]:
        split_cpu(run.config, most=FORECAST_DEVICES)
    return model, model.outlook(data)
