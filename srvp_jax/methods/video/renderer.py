"""All that stands between a panel and a model's frames: the transform and the heatmap, as a config asks for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from data_pipeline.errors import require
from data_pipeline.heatmap import Heatmap, Video
from data_pipeline.layouts import Layout, make_layout
from data_pipeline.panel import Panel
from data_pipeline.transforms import TRANSFORMS, Transform
from srvp_jax.config import Config, class_named

if TYPE_CHECKING:
    from srvp_jax.model.backbones import Backbone


@dataclass(frozen=True, eq=False)
class Renderer:
    config: Config
    layout: Layout
    transform: Transform

    @classmethod
    def fit(cls, config: Config, training: Panel) -> Self:
        name, kind = config.video.encoding, class_named(config.video.encoding, TRANSFORMS, "transform")
        require(
            config.task.target in kind.targets,
            f"The {name} encoding is not for {training.target.words}. Use configs/daily.py for prices, and "
            "configs/series.py for levels.",
        )
        transform = kind.fit(training)
        return cls(
            config, make_layout(training, config.layout, config.video.size, transform.layout_moves(training)), transform
        )

    @classmethod
    def stored(cls, config: Config, layout: Layout, fitted: dict[str, Any]) -> Self:
        return cls(config, layout, class_named(config.video.encoding, TRANSFORMS, "transform")(**fitted))

    @cached_property
    def heatmap(self) -> Heatmap:
        return Heatmap(self.layout, *(self._backbone.pixels(tiles, self.config) for tiles in self.layout.shape))

    @property
    def _backbone(self) -> type[Backbone]:
        from srvp_jax.model.backbones import BACKBONES  # It imports JAX.

        return class_named(self.config.model.network, BACKBONES, "backbone")

    @property
    def backbone(self) -> Backbone:
        frame = self.heatmap.height, self.heatmap.width, len(self.transform.channels)
        return self._backbone(self.config.model, frame, self.heatmap.tiling)

    @property
    def patches_of_models(self) -> tuple[tuple[int, ...], ...]:
        patches = tuple(range(self.layout.patches))
        return (patches,) if self.config.model.shared else tuple((patch,) for patch in patches)

    @property
    def fewest_rows(self) -> int:
        """Up to an origin."""
        return self.transform.first_row(self.config.task) + self.config.task.context

    def render(self, panel: Panel, rows: np.ndarray | slice = slice(None)) -> Video:
        return self.heatmap.paint(self.transform.encode(panel)[rows])
