"""Where a command's results go: an evaluation folder, and standard output."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipeline.cache import replacing
from data_pipeline.errors import require
from srvp_jax.console import console, working

if TYPE_CHECKING:
    import pandas as pd

    from srvp_jax.evaluation.results import Evaluation


def require_folder(out: Path) -> None:
    """Refuse before the work, not after it, a folder that cannot be made or written."""
    nearest = next(path for path in (out, *out.parents) if os.path.exists(path))
    require(nearest.is_dir(), f"--out must be a folder or lie in one, and {nearest} is a file.")
    require(os.access(nearest, os.W_OK | os.X_OK), f"{nearest.absolute()} cannot be written. Give another --out.")


def show_and_save(evaluation: "Evaluation", out: Path, **report: Any) -> None:
    """Print the results and write an evaluation folder. `report` holds the options of `write_report`."""
    from srvp_jax.report.html import write_report

    # One inside the other, so that a full disk does not leave new scores beside an old report.
    with working("writing the report"), replacing(out / "report.html") as page:
        write_report(evaluation, page, **report)
        evaluation.save(out)
    console.print(f"Wrote scores.csv, forecasts.parquet and report.html to {out}")
    _show(evaluation)  # Last, so that a closed pipe costs no file.


def _show(evaluation: "Evaluation") -> None:
    """Print the tables and the verdicts to standard output."""
    from srvp_jax.evaluation.summary import failure_lines, ranked_table, series_tables

    def table(title: str, cells: "pd.DataFrame") -> None:
        print(title, cells.rename_axis(index=None, columns=None).to_string(col_space=6), sep="\n", end="\n\n")

    table(f"{evaluation}. In brackets: 95% intervals.", ranked_table(evaluation))
    for title, cells in series_tables(evaluation).items():
        table(f"{title}, by series", cells)
    print(*failure_lines(evaluation), *evaluation.verdicts, sep="\n")
