"""Where a command's results go: an evaluation folder, and standard output."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipeline.cache import replacing
from data_pipeline.errors import require, require_local
from srvp_jax.console import console, working

if TYPE_CHECKING:
    from srvp_jax.evaluation.results import Evaluation

EVALUATION = "scores.csv", "forecasts.parquet", "report.html"
STUDY = *EVALUATION, "claims.csv", "seeds.csv"
RISK = "risk.csv"

# What our earlier outputs are known by. Only the scores' columns vary: another table that has gained one is the user's.
_FORECAST = {"method", "series", "origin", "step", "date", "point", "p_up"}
_RISK = {"method", "step", "level", "value_at_risk", "expected_shortfall"}
_TABLES = (
    _RISK | {"origin", "date"},
    _RISK | {"origins", "breaches", "breach_rate", "pinball", "kupiec_p", "christoffersen_p"},
    _FORECAST,
    {"claim", "rival", "score", "difference", "low", "high", "series", "seeds_overlap", "p", "p_holm", "finding"},
    {"variant", "score", "seeds", "mean", "min", "max"},
)
_IN_ALL_SCORES = {"method", "series", "step", "mae", "ql", "coverage", "failure"}
_IN_ALL_PAGES = b"img-src data:; style-src 'unsafe-inline'", b"body { max-width: 62rem; margin: 2rem auto;"


def require_outputs(out: Path, names: Sequence[str] = STUDY, source: str = "") -> None:
    """Refuse before the work a folder that cannot be written, or where `names` would replace what is not ours."""
    require_local(out)
    nearest = next(path for path in (out, *out.parents) if os.path.exists(path))
    require(nearest.is_dir(), f"--out must be a folder or lie in one, and {nearest} is a file.")
    require(os.access(nearest, os.W_OK | os.X_OK), f"{nearest.absolute()} cannot be written. Give another --out.")
    for path in (out / name for name in names):
        refuse_input(path, source)
        require(
            not os.path.lexists(path) or _is_ours(path),
            f"{path} is not an earlier output of srvp, and is left alone. Move it, or give another --out.",
        )


def refuse_input(out: Path, source: str) -> None:
    """In a folder of series, a table would replace one of them or be read as one."""
    path = Path(source).expanduser()
    if source not in ("", "yahoo", "sample") and path.exists():
        clash = any(place.exists() and place.samefile(path) for place in (out, out.parent))
        require(not clash, f"Writing {out} would write over or among the data in {source}. Give another --out.")


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix == ".png":
        return any(_columns(path.with_suffix(suffix)) == _FORECAST for suffix in (".csv", ".CSV"))
    if path.suffix.lower() in (".html", ".htm"):
        return all(mark in _head(path) for mark in _IN_ALL_PAGES)
    if path.suffix == ".parquet":
        return _columns(path) == _FORECAST | {"actual"}
    return (columns := _columns(path)) in _TABLES or columns >= _IN_ALL_SCORES


def _columns(path: Path) -> set[str]:
    """But for the quantiles, which users choose."""
    from pyarrow import parquet

    try:
        header = _head(path).partition(b"\n")[0].strip()
        names = parquet.read_schema(path).names if path.suffix == ".parquet" else header.decode().split(",")
        return {name for name in names if not re.fullmatch(r"q[\d.]+", name)}
    except OSError, ValueError:
        return set()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**14)


def show_and_save(evaluation: "Evaluation", out: Path, **report: Any) -> None:
    """Print the results and write an evaluation folder. `report` holds the options of `write_report`."""
    from srvp_jax.evaluation.summary import printed
    from srvp_jax.report.html import write_report

    # One inside the other, so that a full disk does not leave new scores beside an old report.
    with working("writing the report"), replacing(out / "report.html") as page:
        write_report(evaluation, page, **report)
        evaluation.save(out)
    console.print(
        f"Wrote scores.csv, {'risk.csv, ' * bool(evaluation.portfolio)}forecasts.parquet and report.html to {out}"
    )
    print(printed(evaluation))  # Last, so that a closed pipe costs no file.
