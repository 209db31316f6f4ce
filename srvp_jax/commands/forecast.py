"""`srvp forecast`: the days after the last row."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig
from srvp_jax.commands.flags import STORED, given_data, parse
from srvp_jax.commands.output import refuse_input, require_folder
from srvp_jax.commands.process import FORECAST_DEVICES, split_cpu, tune_process


@dataclass(frozen=True)
class Flags:
    """Forecast the rows after the last with a trained run. Print a table, and write a CSV and a fan chart."""

    run: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run folder."""
    out: Path = Path("forecast.csv")
    """The CSV to write. The chart is a PNG of the same name."""
    levels: bool = False
    """Give prices instead of their changes. `p_up` is then the chance of a price above the last."""
    data: DataConfig = STORED
    """What to forecast from, read as the run read its own. Default: the data that the run stores."""


def main(args: Sequence[str]) -> None:
    flags = parse(Flags, "forecast", args)
    data = given_data(flags.data)
    refuse_input(flags.out, flags.data.source)
    require(flags.out.suffix.lower() == ".csv" and not flags.out.is_dir(), f"--out must be a .csv file: {flags.out}.")
    chart = flags.out.with_suffix(".png")
    require_folder(flags.out.parent, [flags.out.name, chart.name])
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # A training may be using the GPU.
    tune_process()

    from data_pipeline.cache import replacing
    from data_pipeline.spreadsheet import write_csv
    from srvp_jax.console import console
    from srvp_jax.forecasting.outlook import Outlook
    from srvp_jax.methods.video.run import Run
    from srvp_jax.report.outlook import outlook_text, write_fan_chart

    run = Run(flags.run)
    refuse_input(flags.out, run.config.data.source)
    split_cpu(run.config, most=FORECAST_DEVICES)
    outlook = Outlook.of(run, data)
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(flags.out) as scratch:
        write_csv(outlook.table(flags.levels), scratch)
        write_fan_chart(outlook, chart)  # Inside, so that a full disk leaves both files as they were.
    print(outlook_text(outlook, flags.levels), flush=True)
    console.print(f"Wrote {flags.out} and {chart}")
