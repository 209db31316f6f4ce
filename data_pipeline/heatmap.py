"""The codec between numbers and frames: a number x is a flat tile of grey level `round(255 * sigmoid(x))`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from data_pipeline.layouts import Layout

Video = UInt8[np.ndarray, "patches rows height width channels"]
Frames = UInt8[np.ndarray, "rows patches height width channels"]


def grey_levels(numbers: np.ndarray) -> UInt8[np.ndarray, "..."]:
    # The sigmoid as a tanh, which cannot overflow.
    return np.rint(127.5 * (1 + np.tanh(numbers / 2))).astype(np.uint8)


@dataclass(frozen=True)
class Heatmap:
    layout: Layout
    height: int
    width: int

    @cached_property
    def _cell_of_pixel(self) -> Int[np.ndarray, "height width"]:
        rows, columns = self.layout.shape
        i, j = np.ogrid[: self.height, : self.width]
        return (rows * i // self.height) * columns + columns * j // self.width

    @cached_property
    def _places(self) -> tuple[Int[np.ndarray, " series"], Int[np.ndarray, " series"]]:
        """Each series' patch and cell."""
        patch, row, column = np.array(self.layout.cells).T
        return patch, row * self.layout.shape[1] + column

    @cached_property
    def series_of_pixel(self) -> Int[np.ndarray, "patches height width"]:
        """-1 where a tile is empty. Of series that share a cell, the first keeps it."""
        owners = np.full((self.layout.patches, np.prod(self.layout.shape)), -1)
        for series, place in reversed(list(enumerate(zip(*self._places, strict=True)))):
            owners[place] = series
        return owners[:, self._cell_of_pixel]

    @cached_property
    def mask(self) -> Bool[np.ndarray, "patches height width 1"]:
        """The pixels that show a series."""
        return (self.series_of_pixel >= 0)[..., None]

    @cached_property
    def averaging(self) -> Float[np.ndarray, "tiles height width"]:
        """Weights that average each tile that is in use. A device applies them, so that whole frames stay there."""
        inside = self._cell_of_pixel == np.unique(self._places[1])[:, None, None]
        return (inside / inside.sum((1, 2), keepdims=True)).astype(np.float32)

    @cached_property
    def tiling(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """A label for each row of a frame, and for each column. Those that cross the same tiles share one."""
        rows, columns = (np.unique(self.averaging, axis=axis, return_inverse=True)[1].tolist() for axis in (1, 2))
        return tuple(rows), tuple(columns)

    def paint(self, numbers: Float[np.ndarray, "rows series channels"]) -> Video:
        """Empty tiles are black. A number that is not defined yet counts as zero."""
        greys = np.pad(grey_levels(np.nan_to_num(numbers)), [(0, 0), (0, 1), (0, 0)])
        return np.ascontiguousarray(greys[:, self.series_of_pixel].swapaxes(0, 1))

    def shown(
        self, known: Bool[np.ndarray, "stretches frames series"], patches: Int[np.ndarray, " stretches"]
    ) -> Bool[np.ndarray, "stretches frames height width 1"]:
        """The pixels that show something that is known."""
        known, series = np.pad(known, [(0, 0), (0, 0), (0, 1)]), self.series_of_pixel[patches, ..., None]
        # Indexing would lay the frames innermost, and each step would wait for a transpose.
        return np.stack([own.take(pixels, axis=1) for own, pixels in zip(known, series, strict=True)])

    def read(
        self, averages: Float[np.ndarray, "*any patches tiles channels"]
    ) -> Float[np.ndarray, "*any series channels"]:
        """The numbers in tiles whose average grey levels, from 0 to 255, are given."""
        patch, cell = self._places
        grey = averages[..., patch, np.unique(cell, return_inverse=True)[1], :].clip(0.5, 254.5)
        return np.log(grey / (255 - grey))
