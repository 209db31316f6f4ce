"""The convolution kernel for accelerators: XLA's own convolution, on frames laid out as usual."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from srvp_jax.model.pieces import in_pieces

Kernel = Float[Array, "3 3 in out"]
Moments = Float[Array, "2 out"]
Weights = Float[Array, "frames #height #width"]
"""For batch norm: each frame's share of the batch, times the weight of each pixel in its frame's mean."""
AXES = 1, 2, 3
"""Those of the rows, the columns and the channels in this kernel's layout."""


class Features(NamedTuple):
    """A convolution's raw output and the batch norm and leaky ReLU that it still awaits.

    Whatever reads it applies them, so the activations never have to be stored.
    """

    raw: Array
    scale: Float[Array, " channels"]
    shift: Float[Array, " channels"]
    slope: float = 0.2


def pack(images: Float[Array, "frames height width channels"]) -> Array:
    """Into this kernel's layout, which is the usual one."""
    return images


def unpack(raw: Array, frames: int) -> Float[Array, "frames height width channels"]:
    return raw


def activate(features: Features) -> Array:
    x = features.raw * features.scale + features.shift
    return jax.nn.leaky_relu(x, features.slope).astype(features.raw.dtype)


def max_pool(features: Features, axes: tuple[int, int, int]) -> Features:
    """2x2 maxima. What the features await is monotone, so it can wait until they are a quarter of the size."""
    sign = jnp.where(features.scale < 0, -1, 1).astype(features.raw.dtype)
    sign = sign.reshape(-1, *[1] * (features.raw.ndim - 1 - axes[2]))
    return features._replace(raw=sign * _maxima(axes[:2], sign * features.raw))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _maxima(axes: tuple[int, int], x: Array) -> Array:
    return _maxima_and_corners(axes, x)[0]


def _maxima_and_corners(axes: tuple[int, int], x: Array) -> tuple[Array, Array]:
    rows = [lax.slice_in_dim(x, first, None, 2, axes[0]) for first in (0, 1)]
    best, *others = [lax.slice_in_dim(row, first, None, 2, axes[1]) for row in rows for first in (0, 1)]
    corners = jnp.zeros_like(best)
    for corner, other in enumerate(others, 1):
        best, corners = jnp.maximum(best, other), jnp.where(other > best, corner, corners)
    return best, corners


def _to_corners(axes: tuple[int, int], corners: Array, d_best: Array) -> tuple[Array]:
    """One pass of vector arithmetic, where the gradient of a slice would pad and add four times."""
    within = axes[0] + 1, axes[1] + 2
    places = jnp.expand_dims(jnp.arange(4).reshape(2, 2), [i for i in range(corners.ndim + 2) if i not in within])
    d_x = jnp.where(jnp.expand_dims(corners, within) == places, jnp.expand_dims(d_best, within), 0)
    return (d_x.reshape([2 * size if axis in axes else size for axis, size in enumerate(corners.shape)]),)


_maxima.defvjp(_maxima_and_corners, _to_corners)


def moments(raw: Float[Array, "*places channels"], weights: Float[Array, "*#places"]) -> Float[Array, "2 channels"]:
    """The weighted mean and mean square over each frame, summed over the frames."""
    x = raw.astype(weights.dtype)
    # An axis at a time: over several, XLA adds thousands of terms in a row, which rounds a hundred times as much.
    powers = [weights[..., None] * power for power in (x, x * x)]
    while powers[0].ndim > 2:
        powers = [power.mean(1) for power in powers]
    return jnp.stack([power.sum(0) for power in powers])


def convolve(features: Features, kernel: Kernel, weights: Weights, up: bool) -> tuple[Array, Moments]:
    """Activate, upsample if asked, and convolve with same padding. Returns the raw output and its `moments`."""
    x = activate(features)
    if up:
        # Doubling each pixel and then convolving is a transposed convolution with neighbouring taps summed:
        # each output pixel takes 2x2 products instead of 3x3.
        fold = (np.eye(4, 3) + np.eye(4, 3, -1)).astype(kernel.dtype)[::-1]
        raw = _transposed(x, jnp.einsum("ah,bw,hwio->aboi", fold, fold, kernel, precision="highest").astype(x.dtype))
    else:
        raw = _convolution(x, kernel.astype(x.dtype), 1)
    return raw, moments(raw, weights)


def convolve_in_pieces(features: Features, kernel: Kernel, weights: Weights, up: bool) -> tuple[Array, Moments]:
    """The same for some frames at a time. The gradient computes each piece again, and so holds one's activations."""

    def one_piece(raw: Array, shared: tuple[Array, Array, Kernel], weights: Weights) -> tuple[Array, Moments]:
        return convolve(Features(raw, *shared[:2], features.slope), shared[2], weights, up)

    return in_pieces(one_piece, features.raw, (features.scale, features.shift, kernel), weights)


def _convolution(x: Array, kernel: Array, stride: int) -> Array:
    layouts = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, kernel, (stride, stride), [(1, 1), (1, 1)], dimension_numbers=layouts)


@jax.custom_vjp
def _transposed(x: Float[Array, "frames height width in"], kernel: Float[Array, "4 4 out in"]) -> Array:
    """The transpose of a convolution of stride 2, with that convolution's own gradients.

    XLA's GPU backend maps just these forms to cuDNN. For any other it writes out the zeros between pixels, and
    multiplies them too.
    """
    frames, height, width, _ = x.shape
    doubled = jax.ShapeDtypeStruct((frames, 2 * height, 2 * width, kernel.shape[2]), x.dtype)
    return jax.linear_transpose(lambda y: _convolution(y, kernel, 2), doubled)(x)[0]


def _transposed_gradients(saved: tuple[Array, Array], d_y: Array) -> tuple[Array, Array]:
    x, kernel = saved
    d_x, to_kernel = jax.vjp(lambda kernel: _convolution(d_y, kernel, 2), kernel)
    return d_x, to_kernel(x)[0]


_transposed.defvjp(lambda x, kernel: (_transposed(x, kernel), (x, kernel)), _transposed_gradients)
