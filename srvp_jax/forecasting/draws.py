"""Quasi-random draws that belong to an origin, whatever other origins are asked for."""

import warnings
from functools import lru_cache

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.stats import qmc

BITS = 30


@lru_cache(maxsize=8)
def _sobol(seed: int, samples: int, dimensions: int) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # SciPy would rather have a power of two.
        points = qmc.Sobol(min(dimensions, qmc.Sobol.MAXDIM), bits=BITS, rng=seed).random(samples)
    beyond = np.random.default_rng(seed).random((samples, dimensions - points.shape[1]))
    return (np.hstack([points, beyond]) * 2**BITS).astype(np.int64)


def uniform_draws(
    seed: int, date: pd.Timestamp, samples: int, dimensions: int
) -> Float[np.ndarray, "samples dimensions"]:
    """Scrambled Sobol points in antithetic pairs, digitally shifted by a key of the seed and the origin's date."""
    second = int(date.timestamp()) % 2**63
    shift = np.random.default_rng([seed, second]).integers(2**BITS, size=dimensions)
    half = ((_sobol(seed, -(-samples // 2), dimensions) ^ shift) + 0.5) / 2**BITS
    return np.stack([half, 1 - half], axis=1).reshape(-1, dimensions)[:samples]
