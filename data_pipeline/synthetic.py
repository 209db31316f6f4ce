"""Made-up series. They teach a network about seasons, trends and noise where the real rows are too few to."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

HARMONICS = 12


def made_up_series(rows: int, groups: int, size: int, seasons: Sequence[int]) -> Float[np.ndarray, "rows series"]:
    """Never negative, and always the same. They come in groups of `size`, of one kind, that move partly together."""
    rng, time = np.random.default_rng(0), np.arange(rows)[:, None, None]

    def uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (groups, 1))

    def amount(low: float, high: float, share: float = 1) -> np.ndarray:
        """Log-uniform in a share of the groups, and zero in the others."""
        return np.exp(uniform(np.log(low), np.log(high))) * (uniform(0, 1) < share)

    def noise() -> np.ndarray:
        common, draws = uniform(0, 1), rng.standard_t(5, (rows, groups, size + 1))
        return np.sqrt(common) * draws[..., :1] + np.sqrt(1 - common) * draws[..., 1:]

    def autoregression(memory: np.ndarray, lag: int = 1) -> np.ndarray:
        series = noise()
        for row in range(lag, rows):
            series[row] += memory * series[row - lag]
        return series * np.sqrt(1 - memory**2)

    def season(length: int) -> np.ndarray:
        """Its height and its shape drift."""
        smoothness, drift, shape = uniform(0, 2.5), amount(0.01, 0.5), np.zeros((length, groups, size))
        for k in range(1, min(length // 2, HARMONICS) + 1):
            phase = 2 * np.pi * k * np.arange(length)[:, None, None] / length + uniform(0, 2 * np.pi)
            shape += (
                rng.normal(size=(groups, 1)) * np.sin(phase + rng.uniform(-0.5, 0.5, (groups, size))) / k**smoothness
            )
        height = 1 + drift * autoregression(1 - amount(0.02, 0.5) / length)
        return (shape / shape.std(0))[time.ravel() % length] * height + drift / 2 * autoregression(
            uniform(0.8, 0.99), length
        )

    slope = autoregression(1 - amount(0.003, 0.1)) * uniform(0, 1) + uniform(-0.5, 1.5)
    jumps = noise() * (rng.random((rows, groups, 1)) < 0.01)
    moves = amount(0.03, 0.5, 0.5) * noise() + amount(0.01, 0.4, 0.6) * slope + amount(2, 8, 0.3) * jumps
    series = moves.cumsum(0) + amount(0.1, 1) * noise() + amount(0.2, 3, 0.8) * autoregression(1 - amount(0.01, 0.7))
    for rank, length in enumerate((length for length in seasons if length > 1), 1):
        series += amount(0.5 / rank, 10 / rank, 1.1 - rank / 4) * season(length)
    # A small exponent keeps the parts additive, and a large one makes them factors.
    series = np.exp(amount(0.05, 1.2) * (series - series.mean(0)) / series.std(0))
    # Some rest at zero for part of the time, as sunshine does. Some are small counts, and some come in lumps.
    kind, light = uniform(0, 1), season(seasons[0]) if seasons[0] > 1 else np.log(series)
    light = np.maximum(light + amount(0.01, 0.5) * np.log(series) - uniform(-0.7, 0.5), 0)
    spells = (light == 0).cumsum(axis=0) % rows  # Each has a height of its own.
    heights = np.take_along_axis(rng.uniform(uniform(0, 0.7), 1, series.shape), spells, axis=0)
    resting = light * heights * np.exp(amount(0.02, 0.4) * rng.normal(size=series.shape))
    counts = rng.poisson(np.minimum(series**0.5 * amount(0.05, 3), 1e6))
    lumps = (rng.random(series.shape) < uniform(0.05, 0.8)) * (1 + counts + rng.poisson(uniform(0, 4), series.shape))
    return np.select([kind < 0.12, kind < 0.18, kind < 0.25], [resting, counts, lumps], series).reshape(rows, -1)
