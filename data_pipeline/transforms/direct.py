"""What a transform gives a network that forecasts quantiles directly, with a pixel for each series."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipeline.panel import Origins, Panel
from data_pipeline.targets import Paths
from data_pipeline.transforms.base import Futures, Transform

Pixels = Int[np.ndarray, "patches pixels"]
"""The series that each pixel shows, or -1."""
PerClip = Int[np.ndarray, " clips"]
"""A clip is one patch at one origin. This is the patch or the origin of each."""
Quantiles = Float[np.ndarray, "clips steps pixels levels"]


class Inputs(NamedTuple):
    """Finite float32, in units that make a typical error about 1."""

    past: Float[np.ndarray, "clips pixels channels"]
    ahead: Float[np.ndarray, "clips steps pixels channels"]
    """What is known of each target row."""
    calendar: Float[np.ndarray, "clips steps channels"]
    paths: Float[np.ndarray, "clips steps pixels paths"]
    """Simple forecasts, which the network weighs."""
    offsets: Float[np.ndarray, "clips pixels offsets"]
    """More of them, which are the same at every step."""
    spreads: Float[np.ndarray, "clips steps pixels spreads"]
    """The typical errors of such forecasts. The network weighs them too, to widen the base."""
    base: Float[np.ndarray, "clips #steps #pixels #levels"]
    """The scale of a normal distribution around zero, or else quantiles. The network starts from this."""
    present: Bool[np.ndarray, "clips pixels"]
    trust: Float[np.ndarray, " clips"]
    """From 0 to 1: how much the weights of particular series count. Few rows cannot teach them."""


class ClipSource(Protocol):
    """A panel that is ready to be cut into clips."""

    present: Bool[np.ndarray, "rows patches pixels"]
    """Whether a pixel's series can be forecast from a row."""

    def inputs(self, patches: PerClip, origins: PerClip) -> Inputs: ...

    def targets(
        self, patches: PerClip, origins: PerClip
    ) -> tuple[Float[np.ndarray, "clips steps pixels"], Float[np.ndarray, "clips pixels"]]:
        """The outcomes in the network's units, NaN where there is none; and what one such unit costs in a score."""
        ...

    def values(self, quantiles: Quantiles, patches: PerClip, origins: PerClip) -> Quantiles:
        """From the network's units to the task's."""
        ...


class DirectTransform(Transform):
    """Its `encode` gives the frames that a report draws."""

    @abstractmethod
    def source(self, panel: Panel, pixels: Pixels) -> ClipSource:
        """Clips may reach past the panel's last row."""

    def made_up(self, history: Panel, pixels: int) -> ClipSource | None:
        """Series to train on where `history` has too few values, in patches of that many pixels."""
        return None

    def decode(self, frames: Futures, panel: Panel, origins: Origins) -> Iterator[Paths]:
        raise TypeError("Its source decodes quantiles. It has no sampled frames.")
