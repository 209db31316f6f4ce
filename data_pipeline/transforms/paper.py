"""The paper's frames: a tile shows the change in percent."""

from collections.abc import Iterator

from data_pipeline.panel import Origins, Panel
from data_pipeline.targets import Paths
from data_pipeline.transforms.base import Futures, Numbers, Transform, Widths


class Paper(Transform):
    channels, targets = ("change",), ("change",)

    def encode(self, panel: Panel) -> Numbers:
        return panel.values[..., None]

    def decode(self, frames: Futures, panel: Panel, origins: Origins) -> Iterator[Paths]:
        return (numbers[..., 0] for numbers in frames)

    def widths(self, panel: Panel, origins: Origins) -> Widths:
        return 100 * super().widths(panel, origins)
