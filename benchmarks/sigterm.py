"""Send SIGTERM at each stage of training on the largest input that is accepted, and time the command's exit.

python benchmarks/sigterm.py

It needs about 12 GB of memory and 3 GB of disk.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import tyro
from pyarrow import csv, parquet

from data_pipeline.sources.limits import MAX_CELLS, MAX_SERIES
from srvp_jax.methods.video.folder import RunFolder

LIMIT = 20
"""In seconds. Schedulers allow about 30."""


def write_prices(folder: Path, series: int, rows: int) -> None:
    rng, dates = np.random.default_rng(0), pd.date_range(end="2018-12-31", periods=rows, freq="h", unit="s")
    columns = {f"S{n}": (500 * np.exp(rng.normal(0, 1e-3, rows).cumsum())).round(2) for n in range(series)}
    table = pa.table({"date": dates, **columns})
    csv.write_csv(table, folder / "prices.csv")
    parquet.write_table(table, folder / "prices.parquet")


def stop(stage: str, folder: RunFolder, flags: str, begun: Callable[[], object], after: float) -> float:
    """The seconds that the command takes to exit, if it is stopped `after` seconds into a stage."""
    command = [sys.executable, str(Path(__file__).parent.parent / "train.py"), "--workdir", str(folder.path)]
    with subprocess.Popen([*command, *flags.split()], cwd=folder.path.parent) as process:
        while not begun() and process.poll() is None:
            time.sleep(0.05)
        time.sleep(after)
        assert process.poll() is None, f"The command ended before it was stopped while {stage}."
        logged, sent = max((line["step"] for line in folder.metrics()), default=0), time.monotonic()
        process.terminate()
        status, seconds = process.wait(), time.monotonic() - sent
    saved = max(folder.steps(), default=0)
    print(f"{stage}: status {status} after {seconds:.1f} s, with step {saved} saved", flush=True)
    assert status == 143 and saved >= logged
    return seconds


def main(series: int = MAX_SERIES, rows: int = MAX_CELLS // MAX_SERIES) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_prices(Path(scratch), series, rows)
        run, large = RunFolder(Path(scratch, "run")), RunFolder(Path(scratch, "large"))
        quick = "--config quick --train.steps 400 --train.log_every 10 --data"
        slow = "--config full --data sample --train.batch_size 32 --train.decoded_frames 15 --train.log_every 1"
        stages = [
            *((f"reading, {after} s in", run, f"{quick} prices.csv", lambda: True, after) for after in (5, 15, 30)),
            ("preparing", run, f"{quick} prices.parquet", run.exists, 5),
            ("training", run, f"{quick} prices.parquet", run.metrics, 0),
            ("validating", run, "", lambda: 400 in run.steps(), 5),
            ("calibrating", run, "", run.validations, 10),
            (
                "forecasting",
                run,
                "--forecast.no_calibrate",
                lambda: not run.description().config.forecast.calibrate,
                20,
            ),
            ("in a step of full.py", large, slow, large.metrics, 1),
        ]
        longest = max(stop(*stage) for stage in stages)
    print(f"On {rows:,} rows of {series:,} series, the longest wait was {longest:.1f} s.")
    assert longest < LIMIT


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
