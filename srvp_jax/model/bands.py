"""How the CPU's kernel lays features out, and how it passes them through the cache a band of rows at a time.

Frames are the innermost axis, so every transform is vector arithmetic and no product needs its left side transposed,
which XLA does at a third of the speed.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Shaped

from srvp_jax.model import plain

Packed = Float[Array, "groups height channels width lanes"]
Band = Float[Array, "groups rows channels width lanes"]
"""Some rows of one group of frames, or some whole groups."""
Bands = Shaped[Array, "bands groups rows channels width lanes"]
"""As `bits`."""

LANE_COSTS = {64: 1.0, 48: 1.0, 40: 1.02, 56: 1.02, 32: 1.03, 72: 1.05, 24: 1.15, 16: 1.4}
"""The time for each frame, by the number of frames in a group."""


def pack(images: Float[Array, "frames height width channels"]) -> Packed:
    frames = len(images)
    lanes = min(LANE_COSTS, key=lambda lanes: (frames + -frames % lanes) * LANE_COSTS[lanes])
    images = jnp.pad(images, [(0, -frames % lanes), (0, 0), (0, 0), (0, 0)])
    return images.reshape(-1, lanes, *images.shape[1:]).transpose(0, 2, 4, 3, 1)


def unpack(raw: Packed, frames: int) -> Float[Array, "frames height width channels"]:
    images = raw.transpose(0, 4, 1, 3, 2)
    return images.reshape(-1, *images.shape[2:])[:frames]


def bits(x: Array) -> Array:
    """So that a loop moves bands of bfloat16 as they are. XLA may widen floats, which it has done for whole arrays."""
    return lax.bitcast_convert_type(x, jnp.uint16) if x.dtype == jnp.bfloat16 else x


def floats(x: Array) -> Array:
    return lax.bitcast_convert_type(x, jnp.bfloat16) if x.dtype == jnp.uint16 else x


def rounded(x: Array, dtype: DTypeLike) -> Array:
    """As `astype`, in half the instructions: ties round away from zero."""
    if dtype != jnp.bfloat16 or x.dtype != jnp.float32:
        return x.astype(dtype)
    return floats(((lax.bitcast_convert_type(x, jnp.uint32) + 0x8000) >> 16).astype(jnp.uint16))


def written(x: Array) -> Array:
    """Computed once, and laid out as its shape says. Behind a plain barrier, a transpose would only change strides."""
    return lax.optimization_barrier(x.ravel()).reshape(x.shape)


def cut(x: Packed, bands: int) -> Bands:
    return bits(x).reshape(bands, max(len(x) // bands, 1), -1, *x.shape[2:])


def with_halo(x: Bands, index: Array, height: int) -> tuple[Band, Bool[Array, "groups rows 1 1 1"]]:
    """A band with a row above and below it, and which of these rows lie inside the frame."""
    _, groups, rows = x.shape[:3]
    first, offsets = (index * groups + np.arange(groups)[:, None]) * rows, np.arange(-1, rows + 1)
    band = x.reshape(-1, *x.shape[3:]).at[first + offsets].get(mode="clip", wrap_negative_indices=False)
    within = lax.rem(first, jnp.asarray(height, first.dtype)) + offsets
    return floats(band), ((within >= 0) & (within < height))[..., None, None, None]


def activate(raw: Array, scale: Array, shift: Array, slope: float) -> Array:
    return plain.activate(plain.Features(raw.astype(scale.dtype), scale[:, None, None], shift[:, None, None], slope))


def through_activation(
    d_x: Band, raw: Band, scale: Array, shift: Array, slope: float
) -> tuple[Array, Float[Array, "2 channels"]]:
    """The gradient of the raw features as `bits`, and those of the shift and the scale."""
    d_x = jnp.where(activate(raw, scale, shift, 1) >= 0, d_x, slope * d_x)
    return bits(rounded(d_x * scale[:, None, None], raw.dtype)), sums(d_x, raw)


def sums(a: Band, b: Band) -> Float[Array, "2 channels"]:
    """Those of `a` and of `a * b`. Adding the rows, and then a product with ones, are vectorised; XLA's sum is not."""
    terms = a[:, :, :, None] * jnp.where(np.arange(2)[:, None, None] == 1, b[:, :, :, None], 1)
    first, *others = unstack(terms, 1)
    rows = lax.optimization_barrier(sum(others, first))
    ones = lax.optimization_barrier(jnp.ones(a.shape[3] * a.shape[4], a.dtype))
    return (rows.reshape(-1, len(ones)) @ ones).reshape(rows.shape[:3]).sum(0).T


def unstack(x: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, index, axis, keepdims=False) for index in range(x.shape[axis])]
