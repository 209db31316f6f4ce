"""`srvp data`: print a source as it was read."""

import contextlib
import dataclasses
import logging
import sys
from collections.abc import Sequence
from typing import Literal

import tyro

from data_pipeline.settings import DataConfig, TaskConfig
from srvp_jax.commands.flags import parse

log = logging.getLogger(__name__)


def show(
    source: tyro.conf.Positional[str], data: DataConfig = DataConfig(), target: Literal["change", "level"] | None = None
) -> None:
    """Print the panel as a clean wide CSV. What was chosen or dropped goes to standard error.

    Args:
        source: A file, a folder with a file for each series, `yahoo` or `sample`.
        target: Read as training with this --task.target does: prices with `change`, other series with `level`.
    """
    from data_pipeline.sources import read
    from data_pipeline.spreadsheet import write_csv
    from data_pipeline.wording import counted, moment, shown

    table, known, past = read(dataclasses.replace(data, source=source), None, TaskConfig(target) if target else None)
    first, last = moment(table.index[0]), moment(table.index[-1])
    log.info(f"{table.shape[1]:,} series, {counted(len(table), 'row')}, {first} to {last}.")
    for kind, covariates in ("Known", known), ("Past", past):
        for name in covariates.columns.unique(0):
            values = covariates[name].dropna(how="all")
            form = "a category" if values.select_dtypes("number").empty else "numbers"
            log.info(f"{kind} covariate {name}: {form}, {moment(values.index[0])} to {moment(values.index[-1])}.")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # A CSV, whatever the locale.
    with contextlib.suppress(BrokenPipeError):  # as when piped to `head`
        write_csv(table.set_axis(shown(table.index)), sys.stdout, index=True)


def main(args: Sequence[str]) -> None:
    parse(show, "data", args)
