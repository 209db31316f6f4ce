"""Whether a difference is more than luck, when windows overlap and series move together.

Everything here takes one number for each origin, already averaged over steps and series, and keeps origins in blocks.
"""

from functools import lru_cache

import numpy as np
from jaxtyping import Float

from data_pipeline.settings import TaskConfig

ByOrigin = Float[np.ndarray, " origins"]
LEVEL = 0.05
MIN_BLOCKS = 3
"""With fewer blocks than this, nothing is said about luck."""
RESAMPLES = 2000


def block_length(task: TaskConfig) -> int:
    """At least 20 origins, and more than the span over which two forecasts share a row."""
    return max(20, 2 * task.horizon, task.horizon + task.first_value)


@lru_cache(maxsize=4)
def _resamples(origins: int, block: int) -> np.ndarray:
    """The origins that each bootstrap sample holds. They are the same for every method and score."""
    from arch.bootstrap import CircularBlockBootstrap

    bootstrap = CircularBlockBootstrap(block, np.arange(origins), seed=0)
    return np.array([bootstrap.update_indices() for _ in range(RESAMPLES)], np.int32)


def interval(values: ByOrigin, block: int) -> tuple[float, float]:
    """A 95% block-bootstrap interval of the mean."""
    if len(values) < MIN_BLOCKS * block:
        return np.nan, np.nan
    low, high = np.quantile(values[_resamples(len(values), block)].mean(axis=1), [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)


def p_lower(losses: ByOrigin, reference: ByOrigin, block: int) -> float:
    """Diebold and Mariano's one-sided p-value for `losses` being the lower, with Harvey's correction."""
    from statsmodels.tsa.stattools import diebold_mariano_test

    if len(losses) < MIN_BLOCKS * block or np.isnan(losses - reference).any():
        return np.nan
    if np.allclose(losses, reference, rtol=1e-9, atol=0):
        return 1.0
    test = diebold_mariano_test(
        np.zeros(len(losses)),
        losses,
        reference,
        criterion=lambda _, loss: loss,
        lags=block,
        horizon=block,
        harvey_adj=True,
    )
    return test.pvalue / 2 if test.statistic < 0 else 1 - test.pvalue / 2


def p_as_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def holm(p_values: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """P-values corrected for the number of tests. One that could not be made counts as a test that failed."""
    from statsmodels.stats.multitest import multipletests

    return np.where(np.isnan(p_values), np.nan, multipletests(np.nan_to_num(p_values, nan=1), method="holm")[1])


def p_next_day(came: Float[np.ndarray, " origins"], said: Float[np.ndarray, " origins"]) -> float:
    """Pesaran and Timmermann's one-sided p-value for one series' next-day moves, which do not overlap."""
    from statsmodels.stats.diagnostic import pesaran_timmermann

    known = ~np.isnan(came + said)
    if len(set(came[known] > 0)) < 2 or len(set(said[known] > 0)) < 2:
        return np.nan
    return float(pesaran_timmermann(came[known], said[known], alternative="larger").pvalue)
