"""`srvp demo`: the whole job on the sample, offline."""

from collections.abc import Sequence
from pathlib import Path

from srvp_jax.commands.flags import parse
from srvp_jax.commands.output import EVALUATION, require_folder, show_and_save
from srvp_jax.commands.process import tune_process
from srvp_jax.config import load_config

PRESET = "quick"


def run(out: Path = Path("demo")) -> None:
    """Train the quick preset on nine sample stocks, score it beside the baselines and write a report.

    It needs no network. Run it again to resume.

    Args:
        out: The folder for the run, report.html, scores.csv and forecasts.parquet.
    """
    require_folder(out, EVALUATION)
    tune_process()

    from srvp_jax.evaluation.evaluate import evaluate
    from srvp_jax.methods.video.resuming import load_data, starting_config
    from srvp_jax.methods.video.train import train_on

    workdir = out / PRESET
    config, command = starting_config(PRESET, load_config(PRESET), workdir, typed={"data.source"})
    config = config.override(data={"source": "sample"})
    train_on(*load_data(config, workdir, command), config, workdir, command.config_name)
    show_and_save(evaluate(workdir), out)


def main(args: Sequence[str]) -> None:
    parse(run, "demo", args)
