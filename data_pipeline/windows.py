"""Which frames make up each training batch. Both loaders follow this one definition."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

FEWEST_RUNS = 8
"""Batch norm over fewer independent runs would show a clip its own future, and hide its regime."""


def choose_run_length(batch_size: int, longest: int, devices: int = 1) -> int:
    """The longest run that cuts a batch into at least FEWEST_RUNS, and gives each device the same number."""
    fits = (n for n in range(1, longest + 1) if batch_size % (n * devices) == 0 and batch_size >= n * FEWEST_RUNS)
    return max(fits, default=1)


@dataclass(frozen=True)
class Windows:
    """A batch is made of runs of consecutive windows, which share most of their frames."""

    starts: range
    """The rows at which a window may start."""
    window: int
    run_length: int
    runs: int
    patches: tuple[tuple[int, ...], ...]
    """For each model, the patches that it trains on."""
    seed: int
    share: slice
    """The runs that this host reads."""

    def batch(self, step: int) -> tuple[Int[np.ndarray, "models runs"], Int[np.ndarray, "models runs frames"]]:
        """Each run's patch and rows. They depend on the seed and the step alone, so training can resume anywhere."""
        rng = np.random.default_rng([self.seed, step])
        patches = np.array([rng.choice(own, self.runs) for own in self.patches])
        first = rng.integers(self.starts.start, self.starts.stop - self.run_length + 1, patches.shape)
        rows = first[..., None] + np.arange(self.run_length + self.window - 1)
        return patches[:, self.share], rows[:, self.share]
