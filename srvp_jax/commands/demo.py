"""`srvp demo`: the whole job on data that ship with our dependencies, offline."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from srvp_jax.commands.flags import parse
from srvp_jax.commands.output import EVALUATION, require_outputs, show_and_save
from srvp_jax.commands.process import tune_process
from srvp_jax.config import load_config

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

SETTINGS: dict[str, dict[str, Any]] = {
    "series": {
        "data": {"source": "the demo's volumes", "test_start": "2014-01-01"},
        "task": {"horizon": 10},
        "train": {"steps": 450, "log_every": 25, "checkpoint_every": 150},
    },
    "quick": {"data": {"source": "sample"}},
}


def volumes() -> "pd.DataFrame":
    """Millions of shares traded each day from 1999 to 2018."""
    import pandas as pd
    from arch.data import nasdaq, sp500

    return pd.DataFrame({"S&P 500": sp500.load()["Volume"], "Nasdaq": nasdaq.load()["Volume"]}) / 1e6


def run(out: Path = Path("demo"), paper: bool = False) -> None:
    """Train the network on the daily trading volume of two stock indices, score it beside baselines, write a report.

    It works offline. Run it again to resume.

    Args:
        out: The folder for the run, report.html, scores.csv and forecasts.parquet.
        paper: Train the paper's method on nine stocks' prices instead, with the preset `quick`.
    """
    require_outputs(out, EVALUATION)
    tune_process()

    from srvp_jax.evaluation.evaluate import evaluate
    from srvp_jax.methods.video.resuming import starting_config, stored_or_new_data
    from srvp_jax.methods.video.train import train_on

    begun = [folder for folder in ("network", "quick") if (out / folder / "run.json").exists()]
    if begun == ["quick"] and not paper:
        log.info(f"{out} holds the demo of the paper's method, which carries on. For the other, give another --out.")
    preset, workdir = ("quick", out / "quick") if paper or begun == ["quick"] else ("series", out / "network")
    config, command = starting_config(
        preset, load_config(preset).override(**SETTINGS[preset]), workdir, {"data.source"}
    )
    config = config.override(data={"source": SETTINGS[preset]["data"]["source"]})
    data = stored_or_new_data(config, workdir, command, volumes() if preset == "series" else None)
    train_on(*data, config, workdir, command.config_name)
    show_and_save(evaluate(workdir), out)


def main(args: Sequence[str]) -> None:
    parse(run, "demo", args)
