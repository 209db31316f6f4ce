"""`srvp data`: print a source as it was read."""

import contextlib
import dataclasses
import logging
import sys
from collections.abc import Sequence

import tyro

from data_pipeline.settings import DataConfig
from srvp_jax.commands.flags import parse

log = logging.getLogger(__name__)


def show(source: tyro.conf.Positional[str], data: DataConfig = DataConfig()) -> None:
    """Print the panel as a clean wide CSV. What was chosen or dropped goes to standard error.

    Args:
        source: A file, a folder with a file for each series, `yahoo` or `sample`.
    """
    from data_pipeline.sources import load_table
    from data_pipeline.spreadsheet import write_csv
    from data_pipeline.wording import counted, moment

    table = load_table(dataclasses.replace(data, source=source))
    first, last = moment(table.index[0]), moment(table.index[-1])
    log.info(f"{table.shape[1]:,} series, {counted(len(table), 'row')}, {first} to {last}.")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # A CSV, whatever the locale.
    with contextlib.suppress(BrokenPipeError):  # as when piped to `head`
        write_csv(table, sys.stdout, index=True)


def main(args: Sequence[str]) -> None:
    parse(show, "data", args)
