"""The convolution kernel for CPUs: Winograd's F(4x4, 3x3) as batched matrix products.

It gives the results of `plain`, with 36 products for each 4x4 tile instead of 144, or 25 where upsampling is folded in.
Frames are the innermost axis, so every transform is vector arithmetic and no product needs its left side transposed,
which XLA does at a third of the speed. They pass through the cache one band of rows at a time.
Features in bfloat16 are multiplied in it, but transforms and sums keep the kernel's type.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float

from srvp_jax.model import plain
from srvp_jax.model.plain import Features, Resample, activate

Packed = Float[Array, "groups height channels width lanes"]
Band = Float[Array, "rows channels width lanes"]
Spectrum = Float[Array, "points points channels tiles"]
Kernel = Float[Array, "3 3 in out"]
Moments = Float[Array, "2 out"]

TILE = 4
POINTS = 0, 0.625, -0.625, 1.5, -1.5
"""They round half as much as the usual ones."""
POINTS_UP = 0, 1, -1, 2, -2
"""Doubled pixels have no component at -1, provided that the points come in opposite pairs."""
FEWEST_TILES = 256
"""In a band. Fewer make the products inefficient."""
THIN = 4
"""With fewer channels than this on one side, transforms cost more than they save."""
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


def max_pool(features: Features) -> Features:
    return plain.max_pool(features, (1, 3), 2)


def convolve(
    features: Features, kernel: Kernel, weights: Float[Array, " frames"], resample: Resample
) -> tuple[Packed, Moments]:
    """As `plain.convolve`."""
    raw, scale, shift, slope = max_pool(features) if resample == "pool" else features
    groups, lanes = raw.shape[0], raw.shape[-1]
    weights = jnp.pad(weights, (0, groups * lanes - len(weights))).reshape(groups, lanes)
    if min(kernel.shape[2:]) < THIN and resample != "up":
        y = _thin(_activate(raw, scale, shift, slope), kernel)
        moments = jnp.stack([y.mean((1, 3)), (y * y).mean((1, 3))]) * weights[:, None]
        return y if kernel.shape[3] < THIN else y.astype(raw.dtype), moments.sum((1, 3))
    return _block(slope, resample == "up", raw, scale, shift, kernel, weights)


def _activate(raw: Array, scale: Array, shift: Array, slope: float) -> Array:
    return activate(Features(raw.astype(scale.dtype), scale[:, None, None], shift[:, None, None], slope))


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


def _transform_kernel(kernel: Float[Array, "side side m n"], taps: np.ndarray) -> Float[Array, "points points m n"]:
    both = np.kron(taps, taps).astype(kernel.dtype)
    return (both @ kernel.reshape(both.shape[1], -1)).reshape(len(taps), len(taps), *kernel.shape[2:])


def _mix(matrix: np.ndarray, parts: list[Array], axis: int, dtype: DTypeLike | None = None) -> Array:
    """The matrix's combinations of `parts`, along a new axis. XLA vectorises this form far better than a stack."""
    columns = matrix.T.reshape(len(parts), -1, *[1] * (parts[0].ndim - axis)).astype(parts[0].dtype)
    terms = [column * jnp.expand_dims(part, axis) for column, part in zip(columns, parts, strict=True)]
    # Without the barrier XLA would compute each value again for every use.
    return lax.optimization_barrier(jnp.asarray(sum(terms[1:], terms[0]), dtype))


def _spread(x: Band, matrix: np.ndarray, halo: int, dtype: DTypeLike) -> Spectrum:
    """Cut into tiles, each with `halo` pixels around it, and transform them. The band brings its halo rows."""
    span = matrix.shape[1]
    stride = span - 2 * halo
    rows, _, width, _ = x.shape
    x = jnp.pad(x, [(0, (2 * halo - rows) % stride), (0, 0), (halo, halo + -width % stride), (0, 0)])
    x = lax.optimization_barrier(x)

    def taps(x: Array, axis: int) -> list[Array]:
        return [lax.slice_in_dim(x, i, x.shape[axis] - span + i + 1, stride, axis) for i in range(span)]

    x = _mix(matrix, [tap.swapaxes(0, 1) for tap in taps(x, 0)], 2)
    x = _mix(matrix, [jnp.moveaxis(tap, 2, 0) for tap in taps(x, 3)], 1, dtype)
    return x.reshape(*x.shape[:3], -1)


def _gather(spectrum: Spectrum, matrix: np.ndarray, height: int, width: int, dtype: DTypeLike) -> Band:
    """Transform back to tiles, and join them."""
    side, channels = len(matrix), spectrum.shape[2]
    rows, columns = -(-height // side), -(-width // side)
    x = spectrum.reshape(*spectrum.shape[:3], rows, columns, -1)
    x = _mix(matrix, list(jnp.unstack(x, axis=1)), 4)
    x = _mix(matrix, [part.swapaxes(0, 1) for part in x], 1, dtype)
    return x.reshape(rows * side, channels, columns * side, -1)[:height, :, :width]


def _count_bands(output_shape: tuple[int, ...], kernel: Kernel) -> int:
    """In a group. Each band reads the whole kernel, so it should hold at least as many tiles as there are channels."""
    _, height, _, width, lanes = output_shape
    pixels, bands = TILE**2 * max(FEWEST_TILES, *kernel.shape), 1
    while height % (2 * bands * TILE) == 0 and height * width * lanes >= 2 * bands * pixels:
        bands *= 2
    return bands


def _band(x: Packed, index: Array, bands: int) -> tuple[Band, Bool[Array, "rows 1 1 1"]]:
    """A band with a row above and below it, and which of these rows lie inside the frame."""
    height = x.shape[1]
    rows = index % bands * (height // bands) + jnp.arange(-1, height // bands + 1)
    band = x.reshape(-1, *x.shape[2:]).at[index // bands * height + rows].get(mode="clip", wrap_negative_indices=False)
    return band, ((rows >= 0) & (rows < height))[:, None, None, None]


def _sums(a: Band, b: Band, weights: Array | float) -> Float[Array, "2 channels"]:
    """The weighted sums of `a` and of `a * b`. Adding the rows first is one pass of vector arithmetic."""
    second = np.arange(2)[:, None, None] == 1
    rows = sum(a[row][:, None] * jnp.where(second, b[row][:, None], 1) for row in range(len(a)))
    return lax.optimization_barrier(jnp.asarray(rows * weights)).sum((2, 3)).T


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _block(
    slope: float, up: bool, raw: Packed, scale: Array, shift: Array, kernel: Kernel, weights: Array
) -> tuple[Packed, Moments]:
    taps, into, out, _, _ = _transforms(up)
    spectral = _transform_kernel(kernel.swapaxes(2, 3), taps).astype(raw.dtype)
    groups, height, _, width, lanes = raw.shape
    height, width = height << up, width << up
    shape = groups, height, kernel.shape[3], width, lanes
    bands = _count_bands(shape, kernel)

    def one_band(index: Array) -> tuple[Band, Moments]:
        x, inside = _band(raw, index, bands)
        x = _activate(x, scale, shift, slope) * inside
        spectrum = jnp.matmul(spectral, _spread(x, into, 1, raw.dtype), preferred_element_type=kernel.dtype)
        y = _gather(spectrum, out, height // bands, width, raw.dtype)
        return y, _sums(y.astype(kernel.dtype), y, weights[index // bands])

    y, sums = lax.map(one_band, jnp.arange(groups * bands))
    return y.reshape(shape), sums.sum(0) / (height * width)


def _forward(slope: float, up: bool, *inputs: Array) -> tuple[tuple[Packed, Moments], tuple[Array, ...]]:
    y, moments = _block(slope, up, *inputs)
    return (y, moments), (*inputs, y)


def _backward(slope: float, up: bool, saved: tuple[Array, ...], cotangents: tuple[Packed, Moments]) -> tuple:
    """The input's gradient is a convolution too, and the kernel's shares its transform of the output's gradient."""
    raw, scale, shift, kernel, weights, y = saved
    d_y, d_moments = cotangents
    d_mean, d_square = d_moments[..., None, None] / (y.shape[1] * y.shape[3])
    taps, _, _, into, out = _transforms(up)
    spectral = _transform_kernel(kernel, taps[:, ::-1]).astype(raw.dtype)
    product = partial(jnp.einsum, preferred_element_type=kernel.dtype)
    bands = _count_bands(y.shape, kernel)

    def one_band(d_spectral: Array, item: tuple) -> tuple[Array, tuple]:
        index, band = lax.optimization_barrier(item)  # Sliced where it is read, it would not be vectorised.
        (y_band, inside), (d_band, _) = _band(y, index, bands), _band(d_y, index, bands)
        d_band += weights[index // bands] * (d_mean + 2 * d_square * y_band)
        spectrum = _spread(d_band * inside, into, 1, raw.dtype)
        x = _spread(_activate(band, scale, shift, slope), out.T, 0, raw.dtype)
        d_spectral += product("pqit,pqot->pqio", x, spectrum)
        d_x = _gather(product("pqio,pqot->pqit", spectral, spectrum), out, len(band), band.shape[2], kernel.dtype)
        d_x = jnp.where(_activate(band, scale, shift, 1) >= 0, d_x, slope * d_x)
        return d_spectral, ((d_x * scale[:, None, None]).astype(raw.dtype), _sums(d_x, band, 1))

    items = jnp.arange(len(y) * bands), raw.reshape(len(y) * bands, -1, *raw.shape[2:])
    d_spectral, (d_raw, sums) = lax.scan(one_band, jnp.zeros_like(spectral, kernel.dtype), items)
    d_shift, d_scale = sums.sum(0)
    d_kernel = _transform_kernel(d_spectral, taps.T[::-1])
    return d_raw.reshape(raw.shape), d_scale, d_shift, d_kernel, None


_block.defvjp(_forward, _backward)


@jax.custom_vjp
def _product(matrix: Float[Array, "rows m k"], x: Float[Array, "rows k n"]) -> Float[Array, "rows m n"]:
    """A product whose gradient transposes the small matrix beforehand."""
    return matrix @ x


_product.defvjp(
    lambda matrix, x: (matrix @ x, (lax.optimization_barrier(matrix.mT), x)),
    lambda saved, d_y: (d_y @ saved[1].mT, saved[0] @ d_y),
)


def _thin(x: Packed, kernel: Kernel) -> Packed:
    """A convolution as one product, and nine shifts of the side that has few channels."""
    groups, height, inputs, width, lanes = x.shape
    outputs = kernel.shape[3]

    def shifted(x: Array, tap: int) -> Array:
        down, right = tap // 3 - 1, tap % 3 - 1
        margins = (0, 0, 0), (-down, down, 0), (0, 0, 0), (-right, right, 0), (0, 0, 0)
        return lax.pad(x, jnp.zeros((), x.dtype), margins)

    def product(matrix: Array, x: Array) -> Array:
        x = x.reshape(groups * height, matrix.shape[1], -1)
        return _product(jnp.broadcast_to(matrix, (len(x), *matrix.shape)), x).reshape(groups, height, -1, width, lanes)

    if inputs < outputs:
        return product(kernel.reshape(-1, outputs).T, jnp.concatenate([shifted(x, tap) for tap in range(9)], 2))
    first, *others = map(shifted, jnp.split(product(kernel.swapaxes(2, 3).reshape(-1, inputs), x), 9, 2), range(9))
    return sum(others, first)
