"""`srvp train`: train a video model, or carry on with one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from srvp_jax.commands.flags import parse_with_config
from srvp_jax.commands.process import split_cpu, tune_process
from srvp_jax.config import Config
from srvp_jax.console import console


@dataclass(frozen=True)
class Flags(Config):
    """Train the model of `--config FILE|PRESET`. Every other flag overrides that config. Run it again to resume."""

    workdir: Path = Path("runs")
    """The run's folder."""
    distributed: bool = False
    """Train on several hosts through jax.distributed. Start the same command on each."""


def main(args: Sequence[str]) -> None:
    flags, config, command = parse_with_config(Flags, "train", args, "workdir")
    tune_process()
    if not flags.distributed:
        split_cpu(config)

    from srvp_jax.methods.video.resuming import stored_or_new_data

    panel, history_rows = stored_or_new_data(
        config, flags.workdir, command
    )  # Before JAX: bad data are refused at once.

    from srvp_jax.methods.video.train import train_on
    from srvp_jax.training.devices import join_hosts

    if flags.distributed:
        join_hosts()
    if run := train_on(panel, history_rows, config, flags.workdir, command.config_name):
        then = "evaluate" if len(panel) - history_rows >= config.task.horizon else "forecast"
        console.print(f"Done. The best checkpoint is of step {run.step:,}. Next: srvp {then} {flags.workdir}")
