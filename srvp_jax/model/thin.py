"""The CPU's convolution into or out of a frame's few channels: one product, and nine shifts of the thin side."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from srvp_jax.model.bands import Packed, activate, cut, floats, through_activation, written
from srvp_jax.model.plain import Features, Kernel


def convolve_thin(features: Features, kernel: Kernel) -> Packed:
    inputs, outputs = kernel.shape[2:]
    if inputs < outputs:
        x, ones = activate(*features), jnp.ones(9 * inputs, kernel.dtype)
        taps = jnp.concatenate([_shifted(x, tap) for tap in range(9)], 2)
        return _pointwise(1, taps, ones, 0 * ones, kernel.reshape(-1, outputs).T)
    taps = _pointwise(features.slope, *features[:3], kernel.swapaxes(2, 3).reshape(-1, inputs))
    first, *others = map(_shifted, jnp.split(taps, 9, 2), range(9), strict=True)
    return sum(others, first)


def _shifted(x: Packed, tap: int) -> Packed:
    down, right = tap // 3 - 1, tap % 3 - 1
    margins = (0, 0, 0), (-down, down, 0), (0, 0, 0), (-right, right, 0), (0, 0, 0)
    return lax.pad(x, jnp.zeros((), x.dtype), margins)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _pointwise(slope: float, raw: Packed, scale: Array, shift: Array, matrix: Float[Array, "out in"]) -> Packed:
    """The activation and a 1x1 convolution, a row at a time."""

    def one_row(row: Array) -> Array:
        return jnp.tensordot(matrix, activate(floats(row)[0, 0], scale, shift, slope), 1)

    y = lax.map(one_row, cut(raw, len(raw) * raw.shape[1]))
    return y.reshape(*raw.shape[:2], *y.shape[1:])


def _backward(slope: float, saved: tuple[Array, ...], d_y: Packed) -> tuple:
    raw, scale, shift, matrix = saved
    transposed = written(matrix.T)

    def one_row(item: tuple) -> tuple:
        row, d_row = lax.optimization_barrier(item)
        row, d_row = floats(row), d_row[0, 0]
        x = activate(row, scale, shift, slope).reshape(len(scale), -1)
        d_x = jnp.tensordot(transposed, d_row, 1)[None, None]
        return jnp.inner(d_row.reshape(len(d_row), -1), x), *through_activation(d_x, row, scale, shift, slope)

    d_matrix, d_raw, sums = lax.map(one_row, tuple(cut(x, len(raw) * raw.shape[1]) for x in (raw, d_y)))
    d_shift, d_scale = sums.sum(0)
    return floats(d_raw.reshape(raw.shape)), d_scale, d_shift, d_matrix.sum(0)


_pointwise.defvjp(lambda slope, *inputs: (_pointwise(slope, *inputs), inputs), _backward)
