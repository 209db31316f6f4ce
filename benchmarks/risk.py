"""A portfolio's one-day value at risk against filtered historical simulation, with equal weights.

python benchmarks/risk.py --data paper_close.csv --baselines volatility har garch
python benchmarks/risk.py --runs RUN

Train RUN with --task.period 1 --task.horizon 1 --data.test_start 2015-01-01.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import tyro

from data_pipeline.loading import load_panel
from data_pipeline.settings import DataConfig, TaskConfig
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.evaluation.risk import FHS
from srvp_jax.methods.video.run import Run

TASK = TaskConfig(period=1, horizon=1)


def main(
    data: Path | None = None,
    runs: tuple[Path, ...] = (),
    baselines: tuple[str, ...] = ("volatility",),
    start: str = "2015-01-01",
    end: str | None = None,
) -> None:
    series = (Run(runs[0]).panel if runs else load_panel(DataConfig(str(data)), TASK)).series
    weights = dict.fromkeys(series, 1 / len(series))
    evaluation = evaluate(runs, data, start, end, baselines, task=TASK, quantiles=[0.01], weights=weights)
    risk, columns = evaluation.risk.set_index(["level", "method"]), {}
    for level in 0.05, 0.01:
        rows = risk.loc[level]
        columns[f"pinball at {level:.0%}, to {FHS}"] = (rows["pinball"] / rows["pinball"][FHS] - 1).map(
            "{:+.1%}".format
        )
        columns[f"breaches at {level:.0%}"] = rows["breach_rate"].map("{:.1%}".format)
    quantiles = evaluation.forecasts.query("series == 'portfolio'").groupby("method")["q1"]
    flips = quantiles.agg(lambda q: np.mean(np.diff(np.sign(np.diff(q))) != 0))
    columns["sign flips of q1's change"] = flips.map("{:.0%}".format)
    print(evaluation, pd.DataFrame(columns).to_string(), sep="\n")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
