"""How often the 95% intervals hold the truth, and how often the 5% tests reject, on made-up pairs of methods.

python benchmarks/intervals.py
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import tyro
from scipy.signal import lfilter

from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.significance import LEVEL
from srvp_jax.methods.baselines.distributions import spread

HISTORY = 300
CORRELATION = 0.4
MEMORY = 0.9
"""The share of a method's error in the centre that is left at the next origin."""
NOISE = {"one": 0.3, "other": 0.3, "worse": 0.45}
"""The size of that error, in the forecast's widths."""


def made_up(
    pairs: int, origins: int, horizon: int, series: int, garch: tuple[float, float], seed: int
) -> Iterator[Evaluation]:
    """Correlated prices with GARCH volatility, and random walks whose centres are off by noise of their own."""
    rng, task, (alpha, beta) = np.random.default_rng([seed, origins]), TaskConfig(horizon=horizon), garch
    rows, at = HISTORY + origins + horizon, HISTORY + np.arange(origins)
    shocks = CORRELATION**0.5 * rng.normal(size=(rows, pairs, 1))
    shocks = shocks + (1 - CORRELATION) ** 0.5 * rng.normal(size=(rows, pairs, series))
    variance = np.ones((pairs, series))
    for shock in shocks:
        shock *= np.sqrt(variance)
        variance = 1 - alpha - beta + alpha * shock**2 + beta * variance

    dates, steps = pd.date_range("2010", periods=rows), np.arange(1, horizon + 1)
    width = np.sqrt(steps.clip(max=task.period))[:, None]
    for returns in shocks.swapaxes(0, 1):
        prices = np.exp(returns.cumsum(axis=0) / 100)
        known = 100 * (prices[at, None] / prices[at[:, None] + (steps - task.period).clip(max=0)] - 1)
        noises = lfilter([(1 - MEMORY**2) ** 0.5], [1, -MEMORY], rng.normal(size=(len(NOISE), rows, series)), axis=1)
        made = {
            name: spread(known + size * width * noise[at, None], width)
            for (name, size), noise in zip(NOISE.items(), noises, strict=True)
        }
        yield Evaluation(Panel(pd.DataFrame(prices, dates).add_prefix("S"), task), at, made)


def shares(evaluations: Iterator[Evaluation]) -> pd.Series:
    found, singles = [], []
    for evaluation in evaluations:
        ql, sign = (evaluation.compare("one", "other", score) for score in ("ql", "sign_10"))
        found.append(
            {
                "covered: a difference in ql": ql.low <= 0 <= ql.high,
                "covered: a difference in sign_10": sign.low <= 0 <= sign.high,
                "rejected: one-sided": ql.p_better < LEVEL,
                "rejected: two-sided": not LEVEL / 2 <= ql.p_better <= 1 - LEVEL / 2,
                "power: one-sided": evaluation.compare("one", "worse").p_better < LEVEL,
            }
        )
        # Scores are in units of each panel's own history. The long-run score is compared in common ones.
        row, truth = evaluation.ranking().loc["one"].copy(), evaluation.truth
        for score, unit in ("ql", truth.deviation), ("mase", truth.naive_error):
            row[[score, f"{score}_low", f"{score}_high"]] /= np.mean(1 / unit)
        singles.append(row)
    table = pd.DataFrame(singles)
    covered = {
        f"covered: {score}": (table[f"{score}_low"] <= mean) & (mean <= table[f"{score}_high"])
        for score, mean in table[["ql", "mase", "coverage", "sign_10", "brier"]].mean().items()
    }
    return pd.concat([pd.DataFrame(found).mean(), pd.DataFrame(covered).mean()]).sort_index()


def rates(
    pairs: int = 1000,
    origins: tuple[int, ...] = (60, 243, 1000),
    horizon: int = 10,
    series: int = 3,
    garch: tuple[float, float] = (0.1, 0.88),
    seed: int = 0,
) -> pd.DataFrame:
    """`one` and `other` are equally good. A single score's truth is its mean over all the pairs."""
    return pd.DataFrame({count: shares(made_up(pairs, count, horizon, series, garch, seed)) for count in origins})


if __name__ == "__main__":
    print(tyro.cli(rates).map("{:.1%}".format).to_string())
