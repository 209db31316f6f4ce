"""`srvp train`: train a video model, or carry on with one."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from srvp_jax.commands.flags import parse, take_config
from srvp_jax.commands.process import tune_process
from srvp_jax.config import Config


@dataclass(frozen=True)
class Flags(Config):
    """Train the model of `--config FILE|PRESET`. Every other flag overrides that config. Run it again to resume."""

    workdir: Path = Path("runs")
    """The run's folder."""
    distributed: bool = False
    """Train on several hosts through jax.distributed. Start the same command on each."""


def main(args: Sequence[str]) -> None:
    name, config, rest = take_config(args)
    flags = parse(Flags, "train", rest, default=Flags(**vars(config), workdir=Path("runs") / Path(name).stem))
    config = Config(**{field.name: getattr(flags, field.name) for field in dataclasses.fields(Config)})
    tune_process()

    from data_pipeline.sources import load_panel
    from data_pipeline.splits import first_test_row

    panel = load_panel(config.data, config.task)  # Before JAX, so that bad data are refused at once.

    from srvp_jax.console import console
    from srvp_jax.training.devices import join_hosts
    from srvp_jax.training.train import train_on

    if flags.distributed:
        join_hosts()
    if run := train_on(panel, first_test_row(panel.dates, config.data), config, flags.workdir):
        console.print(
            f"Done. The best checkpoint is of step {run.step:,}. Score it with: srvp evaluate {flags.workdir}"
        )
