"""configs/series.py on a folder of panels: its scores, its times, and with --chronos the same for Chronos-2.

python benchmarks/panels.py FOLDER [--chronos PRECISION] [--only load flu] [-- FLAGS FOR train.py]

Give Chronos-2 the precision that is faster on the CPU: bfloat16 where it has such units, and else float32.
The folder has NAME.parquet for each row of suite.csv, whose columns are panel, horizon, test_rows and stride.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import tyro

from data_pipeline.panel import Origins, Panel
from srvp_jax.commands.process import tune_process
from srvp_jax.forecasting.forecast import Forecaster, quantile_loss
from srvp_jax.methods.baselines.chronos import Chronos
from srvp_jax.methods.video.run import Run


def measure(forecaster: Forecaster, history: Panel, panel: Panel, origins: Origins) -> dict[str, float]:
    """A series' unit is its deviation before the test span, and every series counts alike."""
    started = time.perf_counter()
    quantiles = forecaster.forecast(panel, origins).floored(panel, origins).quantiles
    seconds, actual = time.perf_counter() - started, panel.outcomes[panel.future_rows(origins)]
    assert quantiles is not None
    losses = quantile_loss(actual, quantiles) / history.table.std().to_numpy()
    inside = np.where(np.isnan(actual), np.nan, (quantiles[..., 0] <= actual) & (actual <= quantiles[..., -1]))
    ql, coverage = (np.nanmean(score, axis=(0, 1)).mean() for score in (losses, inside))
    return {"ql": ql, "coverage": coverage, "forecast_seconds": seconds}


def main(
    folder: Path,
    /,
    only: tuple[str, ...] = (),
    chronos: Literal["float32", "bfloat16"] | None = None,
    workdir: Path | None = None,
) -> None:
    tune_process()
    suite, rows = pd.read_csv(folder / "suite.csv", index_col="panel"), {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in only or suite.index:
            path, task = (workdir or Path(scratch)) / name, suite.loc[name]
            flags = f"--config series --task.horizon {task.horizon} --data.test_rows {task.test_rows}".split()
            flags += ["--data", f"{folder / name}.parquet", "--workdir", str(path), *TRAINING_FLAGS]
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, Path(__file__).parents[1] / "train.py", *flags], check=True, capture_output=True
            )
            seconds, run = time.perf_counter() - started, Run(path)
            origins = np.arange(len(run.history) - 1, len(run.panel) - task.horizon, task.stride)
            # The forecaster computes afresh, where the run would read its stored forecasts.
            rows[name, "series"] = measure(run.forecaster, run.history, run.panel, origins) | {"train_seconds": seconds}
            if chronos:
                peer = Chronos(precision=chronos).fit(run.history)
                rows[name, "chronos"] = measure(peer, run.history, run.panel, origins)
            print(f"{name} is done: step {run.step}, {rows[name, 'series']}", file=sys.stderr)
    print(pd.DataFrame(rows).T.round(4).to_string())


if __name__ == "__main__":
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    TRAINING_FLAGS = sys.argv[end + 1 :]
    tyro.cli(main, args=sys.argv[1:end])
