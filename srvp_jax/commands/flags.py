"""Typed flags from dataclasses and function signatures."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tyro

from data_pipeline.errors import require
from srvp_jax.config import Config, load_config

T = TypeVar("T")


def parse(schema: Callable[..., T], command: str, args: Sequence[str], **options: Any) -> T:
    """Call `schema` with what the flags say. `--data X` is short for `--data.source X`."""
    args = [arg.replace("--data", "--data.source", 1) if arg.partition("=")[0] == "--data" else arg for arg in args]
    return tyro.cli(schema, prog=f"srvp {command}", args=args, use_underscores=True, **options)


def take_config(args: Sequence[str]) -> tuple[str, Config, list[str]]:
    """The name and content of `--config`, which gives the other flags their defaults, and those flags."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    known, rest = parser.parse_known_args(args)
    require(known.config or {"-h", "--help"} & set(rest), "Give a config, as in --config configs/quick.py.")
    name = known.config or "full"
    return name, load_config(name), rest
