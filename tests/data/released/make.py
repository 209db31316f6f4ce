"""Stores the runs beside this file, and what release 0.1.0 gives for them. It works only with that release.

PYTHONPATH=RELEASE python tests/data/released/make.py
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import srvp_jax as srvp
from srvp_jax.commands import train
from srvp_jax.training import loop

HERE = Path(__file__).resolve().parent
TINY = (
    "--data data.csv --data.test_rows 13 --data.loader memory --model.widths 2 --model.encoding_size 4 "
    "--model.state_size 3 --model.noise_size 2 --model.inference_width 4 --model.dynamics_width 4 "
    "--train.steps 40 --train.batch_size 16 --train.log_every 10 --train.checkpoint_every 20"
)

rng = np.random.default_rng(0)
days, hours = pd.bdate_range("2010-01-04", periods=300), pd.date_range("2010-01-04", periods=400, freq="h")
prices = pd.DataFrame(100 * np.exp(rng.normal(0, 0.01, (300, 3)).cumsum(0)), days, list("ABC"))
loads = 100 + 20 * np.sin(np.arange(400)[:, None] * np.pi / 12 + np.arange(3)) + rng.normal(0, 2, (400, 3))
RUNS = {
    "paper": ("--config quick", prices),
    "daily": ("--config daily", prices),
    "seasonal": ("--config series --task.horizon 10", pd.DataFrame(loads, hours, list("ABC"))),
}


def crash_in_step_33(config, step, *rest, hyper_at=loop.hyper_at):
    if step == 32:
        raise KeyboardInterrupt
    return hyper_at(config, step, *rest)


os.chdir(tempfile.mkdtemp())
for name, (preset, table) in RUNS.items():
    table.round(2).rename_axis("date").to_csv("data.csv")
    command, folder = f"{preset} {TINY}", HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    with patch.object(loop, "hyper_at", crash_in_step_33), suppress(KeyboardInterrupt):
        train.main([*command.split(), "--workdir", str(folder / "run")])
    (folder / "run/.lock").unlink(missing_ok=True)
    (folder / "command.txt").write_text(f"{command}\n")
    run = srvp.load_run(folder / "run")
    srvp.evaluate(run, baselines="none").forecasts.to_parquet(folder / "test_span.parquet")
    srvp.forecast(run).to_parquet(folder / "today.parquet")
    train.main([*command.split(), "--workdir", name, "--forecast.samples", "0"])
    srvp.load_run(name).metrics.drop(columns="clips_per_second").to_csv(folder / "unbroken.csv")
