"""The baselines for prices, and configs/daily.py, against garch from 2017 to 2019.

python benchmarks/daily.py --paper paper_close.csv --stocks sp500_panel.csv [--no-network] [--workdir DIR]
"""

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
from srvp_jax.forecasting.forecast import Forecast

TUNING_STOCKS = 100
SPENT_STOCKS = 90
"""Of the others, those whose scores were seen before the config last changed."""


def side_by_side(evaluations: list[Evaluation]) -> Evaluation:
    """Panels on the same days as one, so that an interval allows for their moving together."""
    panel = Panel(pd.concat([one.panel.table for one in evaluations], axis=1))
    made = {name: Forecast.concatenate([one.made[name] for one in evaluations], axis=2) for name in evaluations[0].made}
    return Evaluation(panel, evaluations[0].origins, made)


def show(evaluation: Evaluation) -> None:
    print(evaluation, *evaluation.failures.itertuples(), sep="\n")
    for name, scores in evaluation.scores().iterrows():
        cells = [f"{name:20} QL {scores.ql:.4f}  coverage {scores.coverage:.3f}"]
        for rival in "garch", "volatility":
            test, unit = evaluation.compare(name, rival), evaluation.scores("series").ql[rival].mean()
            cells.append(f"to {rival} {test.relative:+.2%} [{test.low / unit:+.2%}, {test.high / unit:+.2%}]")
        print(*cells, sep="  ", flush=True)


def main(paper: Path, stocks: Path, network: bool = True, workdir: Path = Path("runs/daily-benchmark")) -> None:
    tune_process()
    from srvp_jax.methods.video.train import VideoMethod

    methods = (
        {"daily": VideoMethod(load_config("daily").override(data={"loader": "memory"}), workdir)} if network else {}
    )
    options: dict[str, Any] = {"start": "2017-01-01", "end": "2019-12-31", "baselines": "garch,har,volatility"}
    show(evaluate(data=paper, refit_every=252, methods=methods, **options))
    unseen = load_table(DataConfig(str(stocks))).iloc[:, TUNING_STOCKS:]
    sets = np.random.default_rng(0).permutation(unseen.columns)[SPENT_STOCKS:][:90].reshape(10, 9)
    show(side_by_side([evaluate(data=unseen[names], methods=methods, **options) for names in sets]))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
