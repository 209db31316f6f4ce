"""`srvp diagnose`: stationarity, autocorrelation, components and correlation."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import tyro

from data_pipeline.errors import require
from data_pipeline.settings import DataConfig
from srvp_jax.commands.flags import parse
from srvp_jax.commands.output import require_outputs

log = logging.getLogger(__name__)


def run(
    source: tyro.conf.Positional[str],
    out: Path = Path("diagnosis.html"),
    season: int | None = None,
    decomposition: Literal["auto", "additive", "multiplicative"] = "auto",
    pictures: int = 9,
    data: DataConfig = DataConfig(),
) -> None:
    """Test each series for stationarity, autocorrelation and seasons, and say what the results mean.

    Args:
        source: A file, a folder with a file for each series, `yahoo` or `sample`.
        out: The HTML page to write, or a folder for diagnosis.html.
        season: The number of rows in a season. Default: from the dates, such as 24 for hours or 12 for months.
        decomposition: `auto` takes whichever leaves less unexplained.
        pictures: How many series are drawn one by one. All of them are tested.
    """
    from data_pipeline.sources import load_table
    from srvp_jax.evaluation.diagnosis import diagnose
    from srvp_jax.report.diagnosis import diagnosis_text, write_diagnosis

    require(pictures >= 0, "--pictures cannot be negative.")
    page = out if out.suffix.lower() in (".html", ".htm") else out / "diagnosis.html"
    require_outputs(page.parent, [page.name])
    diagnosis = diagnose(load_table(dataclasses.replace(data, source=source)), season, decomposition)
    print(diagnosis_text(diagnosis))
    write_diagnosis(diagnosis, Path(source).name, page, pictures)
    log.info(f"Wrote {page}.")


def main(args: Sequence[str]) -> None:
    parse(run, "diagnose", args)
