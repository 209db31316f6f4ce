"""The convolution kernel for CPUs: Winograd's F(4x4, 3x3) as batched matrix products.

It gives the results of `plain`, with 36 products for each 4x4 tile instead of 144, or 25 where upsampling is folded in.
Frames are the innermost axis, so every transform is vector arithmetic and no product needs its left side transposed,
which XLA does at a third of the speed. They are cut into chunks that pass through the cache one at a time.
"""

import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from srvp_jax.model.plain import Features, Resample, activate, max_pool

Packed = Float[Array, "groups height channels width lanes"]
Band = Float[Array, "rows channels width lanes"]
Spectrum = Float[Array, "points points channels tiles"]

TILE = 4
THIN = 4
# These points round less than the usual 0, ±1, ±2. Upsampling has no component at -1.
POINTS = 0, 1, -1, 2, -2


def _evaluate(terms: int) -> Float[np.ndarray, "points terms"]:
    """Evaluates a polynomial at POINTS and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _transforms(up: bool) -> tuple[np.ndarray, ...]:
    """For the kernel; for the input and the output; and for the output's gradient and the input's."""
    taps, into, out = _evaluate(3), np.linalg.inv(_evaluate(TILE + 2)).T, _evaluate(TILE).T
    if not up:
        return taps, into, out, into, out
    double = np.eye(TILE // 2 + 2)[(np.arange(TILE + 2) + 1) // 2]
    used = np.arange(TILE + 2) != POINTS.index(-1)
    return taps[used], (into @ double)[used], out[:, used], into[used], (out[::2] + out[1::2])[:, used]


def pack(images: Float[Array, "frames height width channels"]) -> Packed:
    frames = len(images)
    lanes = min((48, 32, 64), key=lambda lanes: -frames % lanes)
    lanes = int(os.environ.get("LANES", lanes)) if frames > 100 else lanes
    images = jnp.pad(images, [(0, -frames % lanes), (0, 0), (0, 0), (0, 0)])
    return images.reshape(-1, lanes, *images.shape[1:]).transpose(0, 2, 4, 3, 1)


def unpack(raw: Packed, frames: int) -> Float[Array, "frames height width channels"]:
    images = raw.transpose(0, 4, 1, 3, 2)
    return images.reshape(-1, *images.shape[2:])[:frames]


def _mix(matrix: np.ndarray, parts: list[Array], axis: int) -> Array:
    """The matrix's combinations of `parts`, along a new axis. XLA vectorises this form far better than a stack."""
    columns = matrix.T.reshape(len(parts), -1, *[1] * (parts[0].ndim - axis)).astype(parts[0].dtype)
    terms = [column * jnp.expand_dims(part, axis) for column, part in zip(columns, parts, strict=True)]
    # Without the barrier XLA would compute each value again for every use.
    return lax.optimization_barrier(sum(terms[1:], terms[0]))


def _spread(x: Band, matrix: np.ndarray, halo: int) -> Spectrum:
    """Cut into tiles, each with `halo` pixels around it, and transform them. The band brings its halo rows."""
    span = matrix.shape[1]
    stride = span - 2 * halo
    rows, _, width, _ = x.shape
    x = jnp.pad(x, [(0, (2 * halo - rows) % stride), (0, 0), (halo, halo + -width % stride), (0, 0)])
    x = lax.optimization_barrier(x)

    def taps(x: Array, axis: int) -> list[Array]:
        return [lax.slice_in_dim(x, i, x.shape[axis] - span + i + 1, stride, axis) for i in range(span)]

    x = _mix(matrix, [tap.swapaxes(0, 1) for tap in taps(x, 0)], 2)
    x = _mix(matrix, [jnp.moveaxis(tap, 2, 0) for tap in taps(x, 3)], 1)
    return x.reshape(*x.shape[:3], -1)


def _gather(spectrum: Spectrum, matrix: np.ndarray, height: int, width: int) -> Band:
    """Transform back to tiles, and join them."""
    side, channels = len(matrix), spectrum.shape[2]
    rows, columns = -(-height // side), -(-width // side)
    x = spectrum.reshape(*spectrum.shape[:3], rows, columns, -1)
    x = _mix(matrix, list(jnp.unstack(x, axis=1)), 4)
    x = _mix(matrix, [part.swapaxes(0, 1) for part in x], 1)
    return x.reshape(rows * side, channels, columns * side, -1)[:height, :, :width]


def _transform_kernel(kernel: Float[Array, "3 3 m n"], taps: np.ndarray) -> Float[Array, "points points m n"]:
    both = np.kron(taps, taps).astype(kernel.dtype)
    return (both @ kernel.reshape(both.shape[1], -1)).reshape(len(taps), len(taps), *kernel.shape[2:])


def _bands(output: tuple[int, ...], kernel: Array) -> int:
    """The number of bands that a group of frames is cut into."""
    _, height, _, width, lanes = output
    tiles = max(int(os.environ.get("TILES", 256)), max(kernel.shape))
    bands = 1
    while height % (2 * bands * TILE) == 0 and height * width * lanes >= 2 * bands * TILE**2 * tiles:
        bands *= 2
    return bands


def _band(x: Packed, index: Array, bands: int, halo: int) -> tuple[Band, Array]:
    """A band with `halo` rows above and below it, and which of its rows lie inside the frame."""
    groups, height = x.shape[:2]
    size = height // bands
    rows = index % bands * size + jnp.arange(-halo, size + halo)
    inside = ((rows >= 0) & (rows < height))[:, None, None, None]
    x = x.reshape(groups * height, *x.shape[2:])
    if not halo:
        return lax.dynamic_slice_in_dim(x, index * size, size), inside
    return x.at[index // bands * height + rows].get(mode="clip", wrap_negative_indices=False), inside


def _activate(raw: Array, scale: Array, shift: Array, slope: float) -> Array:
    return activate(Features(raw, scale[:, None, None], shift[:, None, None], slope))


def _sums(a: Band, b: Band, weights: Array | float) -> Float[Array, "2 channels"]:
    """The weighted sums of `a` and of `a * b`. Adding the rows first is one pass of vector arithmetic."""
    second = np.arange(2)[:, None, None] == 1
    rows = sum(a[row][:, None] * jnp.where(second, b[row][:, None], 1) for row in range(len(a))) * weights
    return lax.optimization_barrier(rows).sum((2, 3)).T


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _block(
    slope: float, up: bool, raw: Packed, scale: Array, shift: Array, kernel: Array, weights: Array
) -> tuple[Packed, Array]:
    taps, into, out, _, _ = _transforms(up)
    spectral = _transform_kernel(kernel.swapaxes(2, 3), taps)
    groups, height, _, width, lanes = raw.shape
    height, width = height << up, width << up
    shape = groups, height, kernel.shape[3], width, lanes
    bands = _bands(shape, kernel)

    def one_band(index: Array) -> tuple[Band, Array]:
        x, inside = _band(raw, index, bands, 1)
        x = _activate(x, scale, shift, slope) * inside
        y = _gather(spectral @ _spread(x, into, 1), out, height // bands, width)
        return y, _sums(y, y, weights[index // bands])

    y, sums = lax.map(one_band, jnp.arange(groups * bands))
    return y.reshape(shape), sums.sum(0) / (height * width)


def _forward(slope: float, up: bool, *inputs: Array) -> tuple[tuple[Packed, Array], tuple[Array, ...]]:
    y, moments = _block(slope, up, *inputs)
    return (y, moments), (*inputs, y)


def _backward(slope: float, up: bool, saved: tuple[Array, ...], cotangents: tuple[Packed, Array]) -> tuple:
    """The input's gradient is a convolution too, and the kernel's shares its transform of the output's gradient."""
    raw, scale, shift, kernel, weights, y = saved
    d_y, d_moments = cotangents
    d_mean, d_square = d_moments[..., None, None] / (y.shape[1] * y.shape[3])
    taps, _, _, into, out = _transforms(up)
    spectral = _transform_kernel(kernel[::-1, ::-1], taps)
    bands = _bands(y.shape, kernel)

    def one_band(d_spectral: Array, index: Array) -> tuple[Array, tuple[Array, ...]]:
        band = _band(raw, index, bands, 0)[0]
        x = _activate(band, scale, shift, slope)
        (y_band, inside), (d_band, _) = _band(y, index, bands, 1), _band(d_y, index, bands, 1)
        spectrum = _spread((d_band + weights[index // bands] * (d_mean + 2 * d_square * y_band)) * inside, into, 1)
        d_spectral += jnp.einsum("abit,abot->abio", _spread(x, out.T, 0), spectrum)
        d_x = _gather(spectral @ spectrum, out, x.shape[0], x.shape[2])
        d_x = jnp.where(band * scale[:, None, None] + shift[:, None, None] >= 0, d_x, slope * d_x)
        return d_spectral, (d_x * scale[:, None, None], _sums(d_x, band, 1))

    d_spectral, (d_raw, sums) = lax.scan(one_band, jnp.zeros_like(spectral), jnp.arange(len(y) * bands))
    d_kernel = _transform_kernel(d_spectral, taps.T)[::-1, ::-1]
    d_shift, d_scale = sums.sum(0)
    return d_raw.reshape(raw.shape), d_scale, d_shift, d_kernel, None


_block.defvjp(_forward, _backward)


def convolve(
    features: Features, kernel: Float[Array, "3 3 in out"], weights: Float[Array, " frames"], resample: Resample
) -> tuple[Packed, Float[Array, "2 out"]]:
    """As `plain.convolve`."""
    raw, scale, shift, slope = features
    groups, lanes = raw.shape[0], raw.shape[-1]
    weights = jnp.pad(weights, (0, groups * lanes - len(weights))).reshape(groups, lanes)
    if resample == "pool":
        raw = max_pool(_activate(raw, scale, shift, slope), (1, 3))
        scale, shift, slope = jnp.ones_like(scale), jnp.zeros_like(shift), 1
    if min(kernel.shape[2:]) < THIN and resample != "up":
        y = _thin(Features(raw, scale, shift, slope), kernel)
        return y, (jnp.stack([y.mean((1, 3)), (y * y).mean((1, 3))]) * weights[:, None]).sum((1, 3))
    return _block(slope, resample == "up", raw, scale, shift, kernel, weights)


@jax.custom_vjp
def _product(matrix: Float[Array, "rows m k"], x: Float[Array, "rows k n"]) -> Float[Array, "rows m n"]:
    return matrix @ x


_product.defvjp(
    lambda matrix, x: (matrix @ x, (lax.optimization_barrier(matrix.mT), x)),
    lambda saved, d: (d @ saved[1].mT, saved[0] @ d),
)


def _thin(features: Features, kernel: Float[Array, "3 3 in out"]) -> Packed:
    """With few channels on one side, one product and nine shifts of that side cost less than any transform."""
    x = _activate(*features)
    groups, height, inputs, width, lanes = x.shape
    outputs = kernel.shape[3]

    def shifted(x: Array, tap: int) -> Array:
        row, column = divmod(tap, 3)
        return lax.pad(
            x,
            jnp.zeros((), x.dtype),
            [(0, 0, 0), (1 - row, row - 1, 0), (0, 0, 0), (1 - column, column - 1, 0), (0, 0, 0)],
        )

    def product(matrix: Array, x: Array) -> Array:
        x = x.reshape(groups * height, matrix.shape[1], -1)
        return _product(jnp.broadcast_to(matrix, (len(x), *matrix.shape)), x).reshape(groups, height, -1, width, lanes)

    if inputs < outputs:
        return product(kernel.reshape(-1, outputs).T, jnp.concatenate([shifted(x, tap) for tap in range(9)], 2))
    parts = jnp.split(product(kernel.swapaxes(2, 3).reshape(-1, inputs), x), 9, 2)
    return sum(shifted(part, tap) for tap, part in enumerate(parts))
