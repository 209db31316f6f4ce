"""How often the verdict on direction claims skill where there is none, and how often it finds a planted signal.

python benchmarks/false_claims.py
"""

import gc

import numpy as np
import pandas as pd
import tyro

from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.splits import YEAR, origins_of
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.runner import Fold
from srvp_jax.evaluation.significance import LEVEL
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines import BASELINES
from srvp_jax.methods.baselines.distributions import spread

DRIFT = 4e-4
ALPHA, BETA = 0.1, 0.88
CORRELATION = 0.4


def made_up(seed: int, rows: int, series: int, signal: float) -> tuple[Fold, dict[str, Forecast]]:
    """Prices with drift, GARCH volatility and correlated shocks; a random walk; and a walk that is `told` the rest.

    `signal` is the share of each day's shock that the next day's return repeats.
    """
    rng = np.random.default_rng(seed)
    common, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, series))
    shocks = CORRELATION**0.5 * common + (1 - CORRELATION) ** 0.5 * own
    variances = np.full((rows + 1, series), 1e-4)
    for row, shock in enumerate(shocks):
        shock *= np.sqrt(variances[row])
        variances[row + 1] = 1e-4 * (1 - ALPHA - BETA) + ALPHA * shock**2 + BETA * variances[row]
    returns = DRIFT + shocks + signal * np.pad(shocks[:-1], ((1, 0), (0, 0)))
    table = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), pd.bdate_range("2010-01-04", periods=rows))

    task = TaskConfig()
    fold = Fold(Panel(table.add_prefix("S"), task), origins_of(rows - YEAR, rows, task))
    walk, steps = fold.forecast(BASELINES["random_walk"]), np.arange(1, task.horizon + 1)[:, None]
    centre = walk.point + 100 * signal * shocks[fold.origins, None] * (steps <= task.period)
    days = 1 + (1 + signal) ** 2 * (steps.clip(max=task.period) - 1)
    return fold, {"random_walk": walk, "told": spread(centre, 100 * np.sqrt(days * variances[fold.origins + 1, None]))}


def claims(fold: Fold, made: dict[str, Forecast]) -> dict[str, bool]:
    """Whether skill is claimed for any method, and for each as the only rival, where no correction holds it back."""
    tests = Evaluation(fold.panel, fold.origins, made).verdicts[0].tests
    result = {"the verdict, on all methods": tests["wins"].any()}
    for name, test in tests.iterrows():
        result[f"{name} as the only rival"] = max(test["p_better"], test["p_centre"]) < LEVEL
        result[f"{name} as the only rival, by the Brier score alone"] = test["p_better"] < LEVEL
    return result


def rates(
    panels: int = 500,
    baselines: tuple[str, ...] = ("har", "ridge"),
    rows: int = 2400,
    series: int = 9,
    signal: float = 0,
) -> pd.Series:
    """The share of made-up panels on which skill in direction is claimed."""
    found = []
    for seed in range(panels):
        fold, made = made_up(seed, rows, series, signal)
        found.append(claims(fold, made | {name: fold.forecast(BASELINES[name]) for name in baselines}))
        gc.freeze()  # statsmodels collects garbage in every Holm correction, which would take most of the time.
    gc.unfreeze()
    return pd.DataFrame(found).mean()


if __name__ == "__main__":
    print(tyro.cli(rates).map("{:.1%}".format).to_string())
