"""Which series sits where in a frame."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from data_pipeline import placement
from data_pipeline.errors import require
from data_pipeline.panel import Panel
from data_pipeline.settings import LayoutConfig
from data_pipeline.sources.names import look_up
from data_pipeline.targets import Rows
from data_pipeline.wording import listed

log = logging.getLogger(__name__)

Cell = tuple[int, int, int]
"""Patch, row and column."""


@dataclass(frozen=True)
class Layout:
    """Each patch is a frame of its own, with `shape` cells. `cells[i]` is the place of `series[i]`."""

    series: tuple[str, ...]
    shape: tuple[int, int]
    cells: tuple[Cell, ...]

    @property
    def patches(self) -> int:
        return 1 + max(patch for patch, _, _ in self.cells)

    def with_series(self, added: Sequence[str]) -> Layout:
        """The new series get patches of their own, so the others' frames stay as they were.

        Unnamed series fill the last patch, since a model takes a black tile for a crash.
        """
        patches = range(self.patches, self.patches + math.ceil(len(added) / math.prod(self.shape)))
        cells = [(patch, row, column) for patch in patches for row, column in np.ndindex(self.shape)]
        unnamed = [f"\0{number}" for number in range(len(cells) - len(added))]
        return Layout((*self.series, *added, *unnamed), self.shape, (*self.cells, *cells))


def make_layout(training: Panel, config: LayoutConfig, frame_size: int, moves: Rows | None = None) -> Layout:
    """The layout that the config asks for. It is learned from `training` alone: its returns, or other `moves`."""
    if config.kind == "deepinsight":
        return _deepinsight(training, frame_size)
    given = _given_grid(training.series, config) if config.kind == "grid" else None
    layout = given or _learned(training, config, training.returns if moves is None else moves)
    require(
        max(layout.shape) <= frame_size,
        f"A frame of {frame_size} pixels cannot hold {max(layout.shape)} tiles along a side. Lower --layout.patch.",
    )
    return layout


def _rows_of(texts: tuple[str, ...], series: tuple[str, ...], flag: str) -> tuple[list[list[int | None]], list[str]]:
    """Comma-separated names as positions in `series`, whatever their letter case; and the names that have none."""
    names = [[name.strip() for name in text.split(",")] for text in texts]
    given = dict.fromkeys(name for row in names for name in row if name)
    found = {name: series.index(spelling) for name, spelling in look_up(given, series).items()}
    rows = [[found.get(name) for name in row] for row in names]
    placed = [i for row in rows for i in row if i is not None]
    twice = [series[i] for i in np.flatnonzero(np.bincount(np.array(placed, int)) > 1)]
    require(not twice, f"{flag} names {listed(twice)} more than once.")
    return rows, [name for name in given if name not in found]


def _given_grid(series: tuple[str, ...], config: LayoutConfig) -> Layout | None:
    rows, unknown = _rows_of(config.grid, series, "--layout.grid")
    places = {i: (r, c) for r, row in enumerate(rows) for c, i in enumerate(row) if i is not None}
    if unknown or len(places) < len(series):
        if places:  # The grid may be a preset's, which the user never typed.
            log.info("The layout is learned, as the config's grid does not name exactly these series.")
        return None
    height, width = min(len(rows), config.patch), min(max(map(len, rows)), config.patch)
    blocks = sorted({(r // height, c // width) for r, c in places.values()})
    cells = [(blocks.index((r // height, c // width)), r % height, c % width) for _, (r, c) in sorted(places.items())]
    return Layout(series, (height, width), tuple(cells))


def _learned(training: Panel, config: LayoutConfig, moves: Rows) -> Layout:
    series, side = training.series, config.patch
    if len(series) > side**2:
        side = min(side, config.split_patch or side)
    if side == 1:
        return Layout(series, (1, 1), tuple((i, 0, 0) for i in range(len(series))))
    width = min(math.ceil(math.sqrt(len(series))), side)
    shape = min(math.ceil(len(series) / width), side), width
    affinity = placement.correlations(moves)
    if config.kind == "shuffled":
        affinity = -affinity
    else:
        groups, unknown = _rows_of(config.groups, series, "--layout.groups")
        if unknown:
            log.warning(f"--layout.groups names {listed(unknown)}, which the data lack.")
        for group in groups:
            members = [i for i in group if i is not None]
            affinity[np.ix_(members, members)] += placement.GROUP_BOND
    cells: dict[int, Cell] = {}
    for patch, indices in enumerate(placement.partition(affinity, math.prod(shape))):
        tiles = placement.arrange(affinity[np.ix_(indices, indices)], shape)
        cells |= {int(i): (patch, *divmod(int(tile), width)) for i, tile in zip(indices, tiles, strict=True)}
    return Layout(series, shape, tuple(cells[i] for i in range(len(series))))


def _deepinsight(training: Panel, frame_size: int) -> Layout:
    pixels = np.rint(placement.embed(training) * (frame_size - 1)).astype(int)
    cells = tuple((0, int(row), int(column)) for row, column in pixels)
    owners: dict[Cell, str] = {}
    pairs = [(name, owners.setdefault(cell, name)) for name, cell in zip(training.series, cells, strict=True)]
    if shared := [f"{name} from {owner}" for name, owner in pairs if name != owner]:
        log.warning(f"Some series land on another's pixel, and are forecast from it: {listed(shared)}.")
    return Layout(training.series, (frame_size, frame_size), cells)
