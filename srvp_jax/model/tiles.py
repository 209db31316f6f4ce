"""Frames of flat tiles repeat their rows and columns, and the encoder's early stages need not compute the repeats.

A stage of `depth` 3x3 convolutions sees `depth` pixels to each side. So in a stretch of equal rows, all but the first
and the last `depth` give equal results, and one can stand for them. Batch norm counts it once for each.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

Tiling = tuple[tuple[int, ...], tuple[int, ...]]
"""A label for each row of a frame, and one for each column. Neighbours with the same label are equal."""
Places = Int[np.ndarray, " places"]
"""Row numbers, or column numbers, in ascending order."""

MULTIPLE = 4
"""Repeats are dropped in fours, so that Winograd's tiles still fit."""


class Stage(NamedTuple):
    inputs: Places
    """The rows to convolve, among those that the stage is given."""
    weights: Float[np.ndarray, " places"]
    """They make a mean over those rows the mean over all."""
    pairs: Places
    """The rows to pool, among those convolved. The next stage is given one row for each two."""


class Side(NamedTuple):
    stages: list[Stage]
    outputs: Places
    """Every row of the encoder's output, among those that the last stage gives."""


def shorten(labels: Sequence[int], depths: Sequence[int]) -> Side:
    """What the stages of these depths must compute along one side of the frame."""
    stretch = np.cumsum(np.diff(labels, prepend=labels[0]) != 0)
    stages, given = [], np.arange(len(labels))
    for depth in depths:
        # A row repeats the result of the one before it if all that the two see is one stretch.
        padded = np.pad(stretch, (depth + 1, depth), constant_values=(-1, -2))
        repeats = np.flatnonzero(padded[: len(stretch)] == padded[2 * depth + 1 :])
        kept = ~np.isin(np.arange(len(stretch)), repeats[: len(repeats) - len(repeats) % MULTIPLE])
        computed = kept.cumsum() - 1
        pairs, stretch = np.unique(computed.reshape(-1, 2), axis=0, return_inverse=True)
        stages.append(Stage(given[kept], np.bincount(computed) * kept.mean(), pairs.ravel()))
        given = stretch
    return Side(stages, given)


def take(x: Array, places: Places, axis: int) -> Array:
    return x if np.array_equal(places, np.arange(x.shape[axis])) else _take(tuple(places), axis, x.shape[axis], x)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def _take(places: tuple[int, ...], axis: int, size: int, x: Array) -> Array:
    return jnp.take(x, np.array(places), axis, mode="clip")


def _add_copies(places: tuple[int, ...], axis: int, size: int, _: None, d_y: Array) -> tuple[Array]:
    """The gradient as a few gathers. A scatter is slow, and would add in bfloat16."""
    first, counts = np.searchsorted(places, np.arange(size)), np.bincount(places, minlength=size)
    counts = counts.reshape(-1, *[1] * (d_y.ndim - 1 - axis))
    wide = d_y.astype(jnp.promote_types(d_y.dtype, jnp.float32))
    copies = [jnp.where(n < counts, jnp.take(wide, first + n, axis, mode="clip"), 0) for n in range(counts.max())]
    return (lax.optimization_barrier(sum(copies[1:], copies[0]).astype(d_y.dtype)),)


_take.defvjp(lambda *inputs: (_take(*inputs), None), _add_copies)
