"""Typed flags from dataclasses and function signatures."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import tyro

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig
from srvp_jax.config import Config, load_config

T = TypeVar("T")
C = TypeVar("C", bound=Config)
STORED = DataConfig(source="")
"""The default of `--data` where runs bring their own."""


def parse(schema: Callable[..., T], command: str, args: Sequence[str], **options: Any) -> T:
    """Call `schema` with what the flags say. `--data X` is short for `--data.source X`."""
    args = [arg.replace("--data", "--data.source", 1) if arg.partition("=")[0] == "--data" else arg for arg in args]
    return tyro.cli(schema, prog=f"srvp {command}", args=args, use_underscores=True, **options)


def given_data(data: DataConfig) -> DataConfig | None:
    """None stands for the data that the runs store."""
    require(data.source or data == STORED, "The --data.* flags need a source: give --data too.")
    return data if data.source else None


def parse_with_config(
    schema: type[C], command: str, args: Sequence[str], defaults: Callable[[str], dict[str, Any]]
) -> tuple[C, Config]:
    """The flags of a command that takes `--config`, and that config with the dotted flags applied.

    `defaults` gives those of the command's own flags that depend on the config's name.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    known, rest = parser.parse_known_args(args)
    require(known.config or {"-h", "--help"} & set(rest), "Give a config, as in --config configs/quick.py.")
    name = known.config or "full"
    sections = vars(load_config(name))
    flags = parse(schema, command, rest, default=schema(**sections, **defaults(Path(name).stem)))
    return flags, Config(**{section: getattr(flags, section) for section in sections})
