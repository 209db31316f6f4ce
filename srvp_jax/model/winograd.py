"""The convolution kernel for CPUs: Winograd's F(4x4, 3x3) as batched matrix products.

It gives the results of `plain`, with 36 products for each 4x4 tile instead of 144, or 25 where upsampling is folded in.
Features in bfloat16 are multiplied in it, but transforms and sums keep the kernel's type.
"""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from srvp_jax.model.bands import (
    Band,
    Packed,
    activate,
    bits,
    cut,
    floats,
    pack,
    rounded,
    sums,
    through_activation,
    unpack,
    unstack,
    with_halo,
    written,
)
from srvp_jax.model.plain import Features, Kernel, Moments, Weights
from srvp_jax.model.thin import convolve_thin

__all__ = ["AXES", "convolve", "convolve_in_pieces", "pack", "unpack"]

Spectrum = Float[Array, "points points channels tiles"]

AXES = 1, 3, 2
TILE = 4
POINTS = 0, 0.625, -0.625, 1.5, -1.5
"""They round half as much as the usual ones."""
POINTS_UP = 0, 1, -1, 2, -2
"""Doubled pixels have no component at -1, provided that the points come in opposite pairs."""
FEWEST_TILES = 256
"""In a band. Fewer make the products inefficient."""
THIN = 4
"""With fewer channels than this on one side, transforms cost more than they save."""


def convolve(features: Features, kernel: Kernel, weights: Weights, up: bool) -> tuple[Packed, Moments]:
    """As `plain.convolve`."""
    raw, scale, shift, slope = features
    height, width = raw.shape[1] << up, raw.shape[3] << up
    weights = lax.optimization_barrier(weights)  # Or the compiler would take seconds to spell it out.
    weights = pack(jnp.broadcast_to(weights / (height * width), (len(weights), height, width))[..., None])
    if min(kernel.shape[2:]) < THIN and not up:
        y = lax.optimization_barrier(convolve_thin(features, kernel))
        return y if kernel.shape[3] < THIN else y.astype(raw.dtype), sums(y * weights, y)
    return _block(slope, up, raw, scale, shift, kernel, weights)


convolve_in_pieces = convolve
"""Bands are pieces already."""


def _transforms(up: bool) -> tuple[np.ndarray, ...]:
    """For the kernel; for the input and the output; and for the output's gradient and the input's."""

    def evaluate(terms: int) -> np.ndarray:  # A polynomial, at the points and at infinity.
        return np.vstack([np.vander(POINTS_UP if up else POINTS, terms, increasing=True), np.eye(terms)[-1]])

    taps, into, out = evaluate(3), np.linalg.inv(evaluate(TILE + 2)).T, evaluate(TILE).T
    if not up:
        return taps, into, out, into, out
    double = np.eye(TILE // 2 + 2)[(np.arange(TILE + 2) + 1) // 2]
    used = np.arange(TILE + 2) != POINTS_UP.index(-1)
    return taps[used], (into @ double)[used], out[:, used], into[used], (out[::2] + out[1::2])[:, used]


def _mix(matrix: np.ndarray, parts: list[Array], axis: int, dtype: DTypeLike) -> Array:
    """The matrix's combinations of `parts`, along a new axis. XLA vectorises this form far better than a stack."""
    shape = *parts[0].shape[:axis], len(matrix), *parts[0].shape[axis:]
    others = [other for other in range(len(shape)) if other != axis]
    terms = [  # Through `jnp`, these would take seconds longer to trace and compile.
        lax.mul(lax.broadcast_in_dim(part, shape, others), lax.broadcast_in_dim(column, shape, [axis]))
        for part, column in zip(parts, matrix.T.astype(parts[0].dtype), strict=True)
    ]
    # Without the barrier XLA would compute each value again for every use.
    return lax.optimization_barrier(rounded(reduce(lax.add, terms), dtype))


def _transform_kernel(
    kernel: Float[Array, "side side m n"], taps: np.ndarray, dtype: DTypeLike
) -> Float[Array, "points points m n"]:
    return _mix(taps, unstack(_mix(taps, unstack(kernel, 0), 0, kernel.dtype), 1), 1, dtype)


def _spread(x: Band, matrix: np.ndarray, halo: int, dtype: DTypeLike) -> Spectrum:
    """Cut into tiles, each with `halo` pixels around it, and transform them. The band brings its halo rows."""
    span = matrix.shape[1]
    stride = span - 2 * halo
    _, rows, _, width, _ = x.shape
    margins = (0, 0, 0), (0, (2 * halo - rows) % stride, 0), (0, 0, 0), (halo, halo + -width % stride, 0), (0, 0, 0)
    x = lax.optimization_barrier(lax.pad(x, np.zeros((), x.dtype), margins))

    def taps(x: Array, axis: int) -> list[Array]:
        return [lax.slice_in_dim(x, i, x.shape[axis] - span + i + 1, stride, axis) for i in range(span)]

    x = _mix(matrix, taps(jnp.moveaxis(x, 2, 0), 2), 3, x.dtype)
    x = _mix(matrix, taps(jnp.moveaxis(x, 3, 0), 4), 1, dtype)
    return x.reshape(*x.shape[:3], -1)


def _gather(spectrum: Spectrum, matrix: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike) -> Band:
    """Transform back to tiles, and join them."""
    side, (groups, height, channels, width, lanes) = len(matrix), shape
    rows, columns = -(-height // side), -(-width // side)
    x = spectrum.reshape(*spectrum.shape[:3], groups, rows, columns, lanes)
    x = _mix(matrix, unstack(x, 1), 5, x.dtype)
    x = _mix(matrix, unstack(jnp.moveaxis(x, 1, 3), 0), 2, dtype)
    return x.reshape(groups, rows * side, channels, columns * side, lanes)[:, :height, :, :width]


def _count_bands(output_shape: tuple[int, ...], kernel: Kernel) -> int:
    """Each band reads the whole kernel, so it should hold more tiles than there are channels."""
    groups, height, _, width, lanes = output_shape
    of_rows = [groups * n for n in range(1, height + 1) if height % (n * TILE) == 0]
    of_groups = [n for n in range(1, groups + 1) if groups % n == 0]
    tiles = groups * height * width * lanes / TILE**2
    return max(n for n in of_groups + of_rows if n == 1 or tiles / n >= max(FEWEST_TILES, 1.25 * max(kernel.shape)))


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _block(
    slope: float, up: bool, raw: Packed, scale: Array, shift: Array, kernel: Kernel, weights: Packed
) -> tuple[Packed, Moments]:
    taps, into, out, _, _ = _transforms(up)
    spectral = _transform_kernel(written(kernel.swapaxes(2, 3)), taps, raw.dtype)
    groups, height, _, width, lanes = weights.shape
    shape = groups, height, kernel.shape[3], width, lanes
    bands = _count_bands(shape, kernel)
    inputs = cut(raw, bands)

    def one_band(item: tuple) -> tuple[Band, Moments]:
        index, weights = lax.optimization_barrier(item)
        x, inside = with_halo(inputs, index, raw.shape[1])
        x = activate(x, scale, shift, slope) * inside
        spectrum = jnp.matmul(spectral, _spread(x, into, 1, raw.dtype), preferred_element_type=kernel.dtype)
        y = _gather(spectrum, out, (*weights.shape[:2], *shape[2:]), raw.dtype)
        return bits(y), sums(y * weights, y)

    y, moments = lax.map(one_band, (jnp.arange(bands), cut(weights, bands)))
    return floats(y.reshape(shape)), moments.sum(0)


def _forward(slope: float, up: bool, *inputs: Array) -> tuple[tuple[Packed, Moments], tuple[Array, ...]]:
    y, moments = _block(slope, up, *inputs)
    return (y, moments), (*inputs, y)


def _backward(slope: float, up: bool, saved: tuple[Array, ...], cotangents: tuple[Packed, Moments]) -> tuple:
    """The input's gradient is a convolution too, and the kernel's shares its transform of the output's gradient."""
    raw, scale, shift, kernel, weights, y = saved
    d_y, d_moments = cotangents
    d_mean, d_square = d_moments[..., None, None]
    taps, _, _, into, out = _transforms(up)
    spectral = _transform_kernel(kernel, taps[:, ::-1], raw.dtype)
    product = partial(jnp.einsum, preferred_element_type=kernel.dtype)
    bands = _count_bands(y.shape, kernel)
    outputs = [cut(x, bands) for x in (y, d_y, weights)]

    def one_band(d_spectral: Array, item: tuple) -> tuple[Array, tuple]:
        index, band = lax.optimization_barrier(item)  # Sliced where it is read, it would not be vectorised.
        band = floats(band)
        (y_band, inside), (d_band, _), (w_band, _) = (with_halo(x, index, y.shape[1]) for x in outputs)
        d_band += lax.optimization_barrier(w_band) * (d_mean + 2 * d_square * y_band)
        spectrum = _spread(d_band * inside, into, 1, raw.dtype)
        x = _spread(activate(band, scale, shift, slope), out.T, 0, raw.dtype)
        d_spectral += product("pqit,pqot->pqio", x, spectrum)
        d_x = _gather(product("pqio,pqot->pqit", spectral, spectrum), out, band.shape, kernel.dtype)
        return d_spectral, through_activation(d_x, band, scale, shift, slope)

    items = jnp.arange(bands), cut(raw, bands)
    d_spectral, (d_raw, d_norm) = lax.scan(one_band, jnp.zeros_like(spectral, kernel.dtype), items)
    d_shift, d_scale = d_norm.sum(0)
    d_kernel = _transform_kernel(d_spectral, taps.T[::-1], kernel.dtype)
    return floats(d_raw.reshape(raw.shape)), d_scale, d_shift, d_kernel, None


_block.defvjp(_forward, _backward)
