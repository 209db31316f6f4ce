"""Does a faster step give a better model sooner? quick.py's model on full.py's batches, on days before 2019.

python benchmarks/convergence.py --data paper_close.csv
"""

import datetime
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import tyro

from srvp_jax.commands.process import tune_process
from srvp_jax.config import load_config

ARMS: dict[str, dict[str, Any]] = {
    **{f"runs of {length}": {"precision": "float32", "run_length": length} for length in (1, 4, 16)},
    "runs of 4, bfloat16": {"precision": "bfloat16", "run_length": 4},
}


def main(data: Path, seeds: int = 3, steps: int = 600, every: int = 50) -> None:
    tune_process()
    from srvp_jax.methods.video.train import train

    full = load_config("full").train
    schedule = {"steps": steps, "log_every": every, "checkpoint_every": every, "learning_rate": 1e-3}
    config = load_config("quick").override(
        data={"source": str(data), "end": datetime.date(2018, 12, 31), "test_rows": 0, "validation_share": 0.2},
        train={"batch_size": full.batch_size, **schedule},
        forecast={"samples": 0, "validation_samples": 16},
    )
    curves = {}
    for seed in range(seeds):
        for arm, settings in ARMS.items():
            with tempfile.TemporaryDirectory() as folder:
                run = train(config.override(train={"seed": seed, **settings}), folder)
                assert run
                seconds = (every * full.batch_size / run.metrics.clips_per_second).cumsum()
                curves[arm, seed] = run.metrics[["validation_ql"]].assign(seconds=seconds)
    table = pd.concat(curves, names=["arm", "seed"])
    print("Means over the seeds. Seconds leave out compiling and validation.")
    print(table.groupby(["step", "arm"]).mean().unstack().round(3).to_string())
    print("The last validation QL of each seed.")
    print(table.validation_ql.xs(steps, level="step").unstack().round(4).to_string())


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
