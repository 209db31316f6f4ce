"""Whether a difference is more than luck, when windows overlap and series move together.

Everything here takes one number for each origin, already averaged over steps and series. The variance of their mean
comes from their slowest cosine waves: the equal-weighted cosine estimator. The waves' sizes are nearly independent and
normal, so Student's t holds even when there are only a few of them (fixed-b critical values).
"""

import numpy as np
from jaxtyping import Float
from scipy import fft, linalg, stats

from data_pipeline.settings import TaskConfig

ByOrigin = Float[np.ndarray, " origins"]
LEVEL = 0.05
MIN_BLOCKS = 3
"""With fewer blocks than this, nothing is said about luck."""
VOLATILITY_HALF_LIFE = 25
"""In rows: the memory that a single score of size is assumed to have. A short span cannot show it."""
VOLATILITY_WAVES = 2
"""Faster waves would miss the calm and stormy spells that last for months."""


def block_length(task: TaskConfig) -> int:
    """At least 20 origins, and more than the span over which two forecasts share a row."""
    return max(20, 2 * task.horizon, task.horizon + task.first_value)


def _waves(origins: int, block: int) -> int:
    """One for each block, but growing more slowly on a long span, so that longer memory is allowed for too."""
    return min(origins // block, round(0.4 * origins ** (2 / 3)))


def _standard_error(values: ByOrigin, waves: int, scale: float | np.ndarray = 1) -> float:
    return np.sqrt(np.mean(scale * fft.dct(values, norm="ortho")[1 : waves + 1] ** 2) / len(values))


def interval(values: ByOrigin, block: int) -> tuple[float, float]:
    """A 95% interval of the mean, for values whose memory is shorter than a block, such as paired differences."""
    if len(values) < MIN_BLOCKS * block:
        return np.nan, np.nan
    waves = _waves(len(values), block)
    margin = stats.t.isf(LEVEL / 2, waves) * _standard_error(values, waves)
    return float(values.mean() - margin), float(values.mean() + margin)


def size_interval(losses: ByOrigin, block: int, skewed: bool) -> tuple[float, float]:
    """A 95% interval of the mean of losses that rise and fall with volatility, which outlasts any block.

    Each wave is scaled by how much less it would vary than the mean does, under an autoregression with that memory.
    The mean of losses that cannot be negative is `skewed`, so the interval is that of its logarithm.
    """
    if len(losses) < MIN_BLOCKS * block:
        return np.nan, np.nan
    cosines = fft.idct(np.eye(VOLATILITY_WAVES + 1, len(losses)), norm="ortho").T
    correlations = 0.5 ** (np.arange(len(losses)) / VOLATILITY_HALF_LIFE)
    variances = (cosines * linalg.matmul_toeplitz(correlations, cosines)).sum(axis=0)
    error, mean = _standard_error(losses, VOLATILITY_WAVES, variances[0] / variances[1:]), losses.mean()
    margins = stats.t.ppf([LEVEL / 2, 1 - LEVEL / 2], VOLATILITY_WAVES) * error
    return tuple(mean * np.exp(margins / (mean or 1)) if skewed else mean + margins)


def p_lower(losses: ByOrigin, reference: ByOrigin, block: int) -> float:
    """Diebold and Mariano's one-sided p-value for `losses` being the lower. It agrees with `interval`."""
    differences, waves = losses - reference, _waves(len(losses), block)
    if len(losses) < MIN_BLOCKS * block or np.isnan(differences).any():
        return np.nan
    if np.allclose(losses, reference, rtol=1e-9, atol=0):
        return 1.0
    with np.errstate(divide="ignore"):  # A difference that never varies is certain.
        return float(stats.t.cdf(differences.mean() / _standard_error(differences, waves), waves))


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
