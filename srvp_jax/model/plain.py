"""The convolution kernel for accelerators: XLA's own convolution, on frames laid out as usual."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

Resample = Literal["pool", "up", None]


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


def max_pool(x: Array, axes: tuple[int, int] = (1, 2)) -> Array:
    for axis in axes:
        first, second = jnp.unstack(x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :]), axis=axis + 1)
        x = jnp.where(first >= second, first, second)
    return x


def moments(
    raw: Float[Array, "frames *pixels channels"], weights: Float[Array, " frames"]
) -> Float[Array, "2 channels"]:
    """The mean and the mean square over each frame, summed over frames with these weights."""
    x = raw.astype(weights.dtype).reshape(len(raw), -1, raw.shape[-1])
    return (jnp.stack([x.mean(1), (x * x).mean(1)]) * weights[:, None]).sum(1)


def convolve(
    features: Features, kernel: Float[Array, "3 3 in out"], weights: Float[Array, " frames"], resample: Resample
) -> tuple[Array, Float[Array, "2 out"]]:
    """Activate, resample, and convolve with same padding. Returns the raw output and its `moments`."""
    x = max_pool(activate(features)) if resample == "pool" else activate(features)
    dilation = 2 if resample == "up" else 1
    if resample == "up":
        # Doubling each pixel and then convolving is a transposed convolution with neighbouring taps summed:
        # each output pixel takes 2x2 products instead of 3x3.
        fold = (np.eye(4, 3) + np.eye(4, 3, -1)).astype(kernel.dtype)
        kernel = jnp.einsum("ah,bw,hwio->abio", fold, fold, kernel, precision="highest")
    padding = [(dilation, dilation)] * 2
    raw = lax.conv_general_dilated(
        x, kernel.astype(x.dtype), (1, 1), padding, (dilation, dilation), dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    return raw, moments(raw, weights)
