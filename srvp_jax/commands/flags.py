"""Typed flags from dataclasses and function signatures."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig
from srvp_jax.config import Config, load_config

if TYPE_CHECKING:
    from srvp_jax.methods.video.resuming import Command

STORED = DataConfig(source="")
"""The default of `--data` where runs bring their own."""


def _spelt_out(arg: str) -> str:
    """`--data X` is short for `--data.source X`."""
    return arg.replace("--data", "--data.source", 1) if arg.partition("=")[0] == "--data" else arg


def parse[T](schema: Callable[..., T], command: str, args: Sequence[str], **options: Any) -> T:
    """Call `schema` with what the flags say."""
    return tyro.cli(schema, prog=f"srvp {command}", args=list(map(_spelt_out, args)), use_underscores=True, **options)


def given_data(data: DataConfig) -> DataConfig | None:
    """None stands for the data that the runs store."""
    require(data.source or data == STORED, "The --data.* flags need a source: give --data too.")
    return data if data.source else None


def parse_with_config[C: Config](
    schema: type[C], command: str, args: Sequence[str], flag: str
) -> tuple[C, Config, "Command"]:
    """The flags of a command that takes `--config`, and that config with the dotted flags applied.

    `flag` names the folder to train in; the schema's default holds one for each config. If that folder has a run of
    the same `--config`, or none is given, the flags apply to the stored config instead.
    """
    parser = argparse.ArgumentParser(f"srvp {command}", add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    parser.add_argument(f"--{flag}", type=Path, dest="folder")
    known, rest = parser.parse_known_args(args)
    name = known.config or "full"
    given, folder = load_config(name), known.folder or getattr(schema, flag) / Path(name).stem

    def over(config: Config) -> C:
        return parse(schema, command, rest, default=schema(**vars(config) | {flag: folder}))

    if {"-h", "--help"} & set(rest):
        over(given)  # Exits, before anything heavy is imported.
    from srvp_jax.methods.video.resuming import starting_config

    require(known.config or known.folder, "Give a config, as in --config configs/quick.py.")
    typed = {_spelt_out(arg)[2:].partition("=")[0].replace("-", "_").replace(".no_", ".") for arg in rest}
    config, said = starting_config(known.config, given, folder, typed)
    flags = over(config)
    return flags, Config(**{section: getattr(flags, section) for section in vars(config)}), said
