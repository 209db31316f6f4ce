"""All that stands between a panel and a model's frames: the encoding and the heatmap, as a config asks for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from data_pipeline.encodings import ENCODINGS, Encoding
from data_pipeline.heatmap import Heatmap, Video
from data_pipeline.layouts import Layout, make_layout
from data_pipeline.panel import Panel
from srvp_jax.config import Config

PAPER_TILES = 3


@dataclass(frozen=True, eq=False)
class Renderer:
    config: Config
    layout: Layout
    encoding: Encoding

    @classmethod
    def fit(cls, config: Config, training: Panel) -> Self:
        encoding = ENCODINGS[config.video.encoding].fit(training)
        return cls(config, make_layout(training, config.layout, config.video.size), encoding)

    @cached_property
    def heatmap(self) -> Heatmap:
        """An MLP sees a pixel for each tile. Images keep their tiles' size, as far as the model's stages allow."""
        if self.config.model.network == "mlp":
            return Heatmap(self.layout, *self.layout.shape)
        size, unit = self.config.video.size, self.config.model.smallest_frame
        sides = (min(size, -(-size * tiles // (PAPER_TILES * unit)) * unit) for tiles in self.layout.shape)
        return Heatmap(self.layout, *sides)

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self.heatmap.height, self.heatmap.width, self.encoding.channels

    @cached_property
    def tiling(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """A label for each row of a frame, and for each column. Those that cross the same tiles share one."""
        tiles = self.heatmap.averaging
        rows, columns = (tuple(np.unique(tiles, axis=axis, return_inverse=True)[1].tolist()) for axis in (1, 2))
        return rows, columns

    @property
    def patches_of_models(self) -> tuple[tuple[int, ...], ...]:
        patches = tuple(range(self.layout.patches))
        return (patches,) if self.config.model.shared else tuple((patch,) for patch in patches)

    def render(self, panel: Panel) -> Video:
        return self.heatmap.paint(self.encoding.encode(panel))
