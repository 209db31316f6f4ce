"""`srvp forecast`: the days after the last row."""

from collections.abc import Sequence
from pathlib import Path

import tyro

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig
from srvp_jax.commands.flags import STORED, given_data, parse
from srvp_jax.commands.output import refuse_input, require_folder
from srvp_jax.commands.process import FORECAST_DEVICES, split_cpu, tune_process
from srvp_jax.training.memory import share_gpu


def forecast(
    run: tyro.conf.Positional[Path], out: Path = Path("forecast.csv"), levels: bool = False, data: DataConfig = STORED
) -> None:
    """Forecast the rows after the last with a trained run. Print a table, and write a CSV and a fan chart.

    Args:
        run: A run folder.
        out: The CSV to write. The chart is a PNG of the same name.
        levels: Give prices instead of their changes. `p_up` is then the chance of a price above the last.
        data: What to forecast from, read as the run read its own. Default: the data that the run stores.
    """
    refuse_input(out, data.source)
    require(out.suffix.lower() == ".csv" and not out.is_dir(), f"--out must be a .csv file: {out}.")
    chart = out.with_suffix(".png")
    require_folder(out.parent, [out.name, chart.name])
    share_gpu()  # A training may be using it.
    tune_process()

    from data_pipeline.cache import replacing
    from data_pipeline.spreadsheet import write_csv
    from srvp_jax.api import load_run, outlook_of
    from srvp_jax.console import console
    from srvp_jax.report.outlook import fan_chart, outlook_text

    opened = load_run(run)
    refuse_input(out, opened.config.data.source)
    split_cpu(opened.config, most=FORECAST_DEVICES)
    outlook = outlook_of(opened, given_data(data))
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as table, replacing(chart) as picture:  # A full disk leaves both files as they were.
        write_csv(outlook.view(levels).table(), table)
        fan_chart(outlook).savefig(picture)
    print(outlook_text(outlook.view(levels)), flush=True)
    console.print(f"Wrote {out} and {chart}")


def main(args: Sequence[str]) -> None:
    parse(forecast, "forecast", args)
