"""configs/daily.py against garch and har from 2017 to 2019, with parts of it taken away.

python benchmarks/daily.py --paper paper_close.csv --stocks sp500_panel.csv [--workdir DIR]
"""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tyro

from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.sources import load_table
from srvp_jax.commands.process import tune_process
from srvp_jax.config import load_config
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.forecasting.forecast import Forecast, Forecaster

TUNING_STOCKS = 100
SPENT_STOCKS = 90
"""Of the others, those whose scores were seen before the config last changed."""
ABLATIONS: dict[str, dict[str, Any]] = {
    "daily": {},
    "without the network": {"width_trust": 0.0},
    "without calibration": {"calibrate": False},
}


@dataclass(frozen=True)
class Ablation:
    """The weights of daily.py, forecasting under other settings."""

    workdir: Path
    settings: dict[str, Any]

    def fit(self, history: Panel) -> Forecaster:
        from srvp_jax.methods.video.run import Run
        from srvp_jax.methods.video.train import VideoMethod

        config = load_config("daily").override(data={"loader": "memory"})
        config = config.override(forecast=self.settings)
        trained = VideoMethod(load_config("daily").override(data={"loader": "memory"}), self.workdir).fit(history)
        run = Run(trained.path)
        run.config, run.renderer = config, dataclasses.replace(run.renderer, config=config)
        return run


def side_by_side(evaluations: list[Evaluation]) -> Evaluation:
    """Panels on the same days as one, so that an interval allows for their moving together."""
    panel = Panel(pd.concat([one.panel.table for one in evaluations], axis=1))
    made = {name: Forecast.concatenate([one.made[name] for one in evaluations], axis=2) for name in evaluations[0].made}
    return Evaluation(panel, evaluations[0].origins, made)


def show(evaluation: Evaluation) -> None:
    print(evaluation, *evaluation.failures.itertuples(), sep="\n")
    for name, scores in evaluation.scores().iterrows():
        cells = [f"{name:20} QL {scores.ql:.4f}  coverage {scores.coverage:.3f}"]
        for rival in "garch", "har", "without the network":
            test, unit = evaluation.compare(name, rival), evaluation.scores("series").ql[rival].mean()
            cells.append(f"to {rival} {test.relative:+.2%} [{test.low / unit:+.2%}, {test.high / unit:+.2%}]")
        print(*cells, sep="  ", flush=True)


def main(paper: Path, stocks: Path, workdir: Path = Path("runs/daily-benchmark")) -> None:
    tune_process()
    methods = {name: Ablation(workdir, settings) for name, settings in ABLATIONS.items()}
    options: dict[str, Any] = {"start": "2017-01-01", "end": "2019-12-31", "baselines": "garch,har", "methods": methods}
    show(evaluate(data=paper, refit_every=252, **options))
    unseen = load_table(DataConfig(str(stocks))).iloc[:, TUNING_STOCKS:]
    sets = np.random.default_rng(0).permutation(unseen.columns)[SPENT_STOCKS:][:90].reshape(10, 9)
    show(side_by_side([evaluate(data=unseen[names], **options) for names in sets]))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
