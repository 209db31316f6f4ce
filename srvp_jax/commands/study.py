"""`srvp study`: train every variant over several seeds, and test the paper's claims."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from srvp_jax.commands.flags import parse_with_config
from srvp_jax.commands.output import require_outputs, show_and_save
from srvp_jax.commands.process import tune_process
from srvp_jax.config import Config
from srvp_jax.console import console


@dataclass(frozen=True)
class Flags(Config):
    """Test the paper's claims, with `--config FILE|PRESET` as Video-Full. Run it again to resume, or to add seeds."""

    seeds: int = 3
    """The runs of each variant. Their seeds count up from --train.seed."""
    out: Path = Path("studies")
    """The folder for the runs and their evaluation."""
    baselines: str | None = None
    """As in `srvp evaluate`. Default: `default,arima,prophet`, the last if it is installed."""
    workers: int | None = None
    """The runs to train at a time. Default: one for each core as far as memory allows, and 1 on an accelerator."""


def main(args: Sequence[str]) -> None:
    flags, config, command = parse_with_config(Flags, "study", args, "out")
    require_outputs(flags.out)
    tune_process()

    from data_pipeline.cache import replacing
    from data_pipeline.spreadsheet import write_csv
    from srvp_jax.evaluation.study import study
    from srvp_jax.report.study import sections_of

    claims = study(config, flags.out, flags.seeds, None, flags.baselines, flags.workers, command)
    for name, table in ("claims.csv", claims.tests), ("seeds.csv", claims.seeds):
        with replacing(flags.out / name) as scratch:
            write_csv(table, scratch)
    sections = sections_of(claims)
    show_and_save(claims.evaluation, flags.out, groups=claims.groups, sections=sections)
    for title, sentences, table in sections:
        print("", title, *sentences, sep="\n")
        if table is not None:
            print("", table.rename_axis(None).to_string(), sep="\n")
    console.print(f"Wrote claims.csv and seeds.csv to {flags.out}")
