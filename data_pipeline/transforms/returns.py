"""For prices: the adjusted volatility model's forecast, and what a network needs in order to correct its width."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from data_pipeline.adjustments import LARGEST, Adjusted, adjusted_errors
from data_pipeline.panel import Panel
from data_pipeline.targets import QUANTILE_LEVELS
from data_pipeline.transforms.daily import Daily
from data_pipeline.transforms.direct import DirectTransform, Inputs, PerClip, Pixels, Quantiles
from data_pipeline.volatility import FLOOR, Volatility, known_change, smooth

HALF_LIVES = 3, 15, 100
BLOCK_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class Returns(DirectTransform, Daily):
    """Its frames are `Daily`'s."""

    paths = 1

    shape: list[list[float]]
    """For each step, the quantiles of the model's errors, in units of its width."""

    @classmethod
    def fit(cls, history: Panel) -> Self:
        volatility = Volatility.fit(history)
        shape = np.nanquantile(adjusted_errors(volatility, history), QUANTILE_LEVELS, axis=0).T
        return cls(volatility.typical.tolist(), volatility.weights.tolist(), np.nan_to_num(shape).tolist())

    def source(self, panel: Panel, pixels: Pixels) -> ReturnVideo:
        return ReturnVideo(self, self.adjusted(panel.extended()), pixels)


class ReturnVideo:
    """The network's unit is the width that the volatility model expects, and its zero is that model's centre."""

    def __init__(self, transform: Returns, adjusted: Adjusted, pixels: Pixels) -> None:
        self.panel, self.pixels, self.shape = adjusted.panel, pixels, np.array(transform.shape, np.float32)
        panel, origins = self.panel, np.arange(len(self.panel) - self.panel.task.horizon)
        self.drift, self.width = np.empty((2, len(origins), panel.task.horizon, len(panel.series)), np.float32)
        for block in np.array_split(origins, 1 + self.width.size // BLOCK_VALUES):
            self.drift[block], self.width[block] = adjusted.walk(block)
        self.present = panel.started[:, pixels] & (pixels >= 0)

        moves = adjusted.surprises.clip(-LARGEST, LARGEST)
        means = [smooth(moves, rows, 0) * rows**0.5 for rows in HALF_LIVES]
        sizes = [(smooth(np.abs(moves), rows, 1) - 1) * rows**0.5 for rows in HALF_LIVES]
        usual = np.log(adjusted.next_size / adjusted.volatility.typical + FLOOR) * adjusted.usual
        self.channels = np.nan_to_num(np.stack([*means, *sizes, usual], axis=-1, dtype=np.float32))
        self.moves, self.jumps = np.nan_to_num(moves), np.log(adjusted.jumps)

    def _cells(self, array: np.ndarray, patches: PerClip, rows: np.ndarray) -> Float[np.ndarray, "clips rows pixels"]:
        return array[rows[..., None], self.pixels[patches, None]]

    def _units(self, patches: PerClip, origins: PerClip) -> list[Float[np.ndarray, "clips steps pixels"]]:
        parts = known_change(self.panel, origins) + self.drift[origins], self.width[origins]
        return [np.take_along_axis(part, self.pixels[patches, None], axis=2) for part in parts]

    def inputs(self, patches: PerClip, origins: PerClip) -> Inputs:
        recent = self._cells(self.moves, patches, (origins[:, None] - np.arange(self.panel.task.context)).clip(0))
        summary = self.channels[origins[:, None], self.pixels[patches]]
        past = np.concatenate([summary, recent.swapaxes(1, 2), np.abs(recent).swapaxes(1, 2) - 1], -1, dtype=np.float32)
        ahead = self._cells(self.jumps, patches, self.panel.future_rows(origins))[..., None].astype(np.float32)
        base = np.broadcast_to(self.shape[:, None], (len(origins), len(self.shape), 1, len(QUANTILE_LEVELS)))
        nothing = np.zeros_like(ahead)
        present, trust = self.present[origins, patches], np.ones(len(origins), np.float32)
        return Inputs(past, ahead, nothing[:, :, 0], nothing, nothing[:, 0], ahead[..., :0], base, present, trust)

    def targets(self, patches: PerClip, origins: PerClip) -> tuple[np.ndarray, np.ndarray]:
        centre, width = self._units(patches, origins)
        changes = np.log1p(self._cells(self.panel.outcomes, patches, self.panel.future_rows(origins)) / 100)
        return (changes - centre) / np.where(width > 0, width, np.nan), np.ones_like(width[:, 0])

    def values(self, quantiles: Quantiles, patches: PerClip, origins: PerClip) -> Quantiles:
        """Direction cannot be learned, so the median stays the volatility model's."""
        (centre, width), middle = self._units(patches, origins), [len(QUANTILE_LEVELS) // 2]
        quantiles = quantiles - quantiles[..., middle] + self.shape[:, None, middle]
        return 100 * np.expm1(centre[..., None] + width[..., None] * quantiles)
