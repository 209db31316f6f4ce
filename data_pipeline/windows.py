"""Which frames make up each training batch. Both loaders follow this one definition."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int, UInt8

Batches = Iterator[tuple[Int[np.ndarray, "models runs"], UInt8[np.ndarray, "models runs frames height width channels"]]]
"""For each step, every run's patch and frames."""

Patches = Int[np.ndarray, "models stretches"]

FEWEST_STRETCHES = 8
"""Batch norm over fewer independent stretches would show a clip its own future, and hide its regime."""


def stretch_length(batch_size: int, longest: int, devices: int = 1) -> int:
    """The most windows in a stretch that leave FEWEST_STRETCHES in a batch, and the same number for each device."""
    fits = (n for n in range(1, longest + 1) if batch_size % (n * devices) == 0 and batch_size >= n * FEWEST_STRETCHES)
    return max(fits, default=1)


@dataclass(frozen=True)
class Windows:
    """A batch is made of stretches of consecutive windows, which share most of their frames."""

    starts: range
    """The rows at which a window may start."""
    window: int
    length: int
    """The windows in a stretch."""
    stretches: int
    patches: tuple[tuple[int, ...], ...]
    """For each model, the patches that it trains on."""
    seed: int
    share: slice
    """The stretches that this host reads."""

    def batch(self, step: int) -> tuple[Patches, Int[np.ndarray, "models stretches frames"]]:
        """Each stretch's patch and rows. They depend on the seed and the step alone, so training resumes anywhere."""
        rng = np.random.default_rng([self.seed, step])
        patches = np.array([rng.choice(own, self.stretches) for own in self.patches])
        first = rng.integers(self.starts.start, self.starts.stop - self.length + 1, patches.shape)
        rows = first[..., None] + np.arange(self.length + self.window - 1)
        return patches[:, self.share], rows[:, self.share]
