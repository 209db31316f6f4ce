"""Dense layers, batch norm and their initial weights."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax
from jaxtyping import Float

Draw = Callable[[np.random.Generator, Sequence[int]], np.ndarray]


def _initializer(draw: Draw) -> nnx.Initializer:
    """Draws with NumPy: JAX's own initialisers compile a program for each shape, which takes seconds."""

    def initialize(key: Array, shape: Sequence[int], dtype: type = np.float32) -> Array:
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        return jax.device_put(draw(rng, shape).astype(dtype))

    return initialize  # type: ignore[return-value]


def _orthogonal(rng: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    q, r = np.linalg.qr(rng.normal(size=(max(shape), min(shape))))
    return (q * np.sign(np.diag(r))).T if shape[0] < shape[1] else q * np.sign(np.diag(r))


def _near_identity(rng: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    """A 3x3 kernel that passes each channel on, three times as strongly as the noise from all its other taps."""
    kernel = rng.standard_normal(shape, np.float32)
    kernel[1, 1] += 3 * kernel[..., 0].size ** 0.5 * np.eye(shape[2], shape[3])
    return 0.02 * kernel


near_identity = _initializer(_near_identity)
fan_in_uniform = _initializer(lambda rng, shape: rng.uniform(-1, 1, shape) / shape[0] ** 0.5)
orthogonal = _initializer(_orthogonal)
zeros = _initializer(lambda rng, shape: np.zeros(shape))


def normal(std: float | np.ndarray) -> nnx.Initializer:
    return _initializer(lambda rng, shape: std * rng.standard_normal(shape, np.float32))


def scaled_normal(gain: float) -> nnx.Initializer:
    """A layer's outputs start at `gain` times the size of its inputs."""
    return _initializer(lambda rng, shape: gain * rng.standard_normal(shape) / shape[0] ** 0.5)


def dense(inputs: int, outputs: int, rngs: nnx.Rngs, init: nnx.Initializer = fan_in_uniform) -> nnx.Linear:
    return nnx.Linear(inputs, outputs, kernel_init=init, bias_init=zeros, rngs=rngs)


class MLP(nnx.Module):
    def __init__(self, sizes: Sequence[int], rngs: nnx.Rngs, init: nnx.Initializer = fan_in_uniform) -> None:
        self.layers = nnx.List([dense(inputs, outputs, rngs, init) for inputs, outputs in pairwise(sizes)])

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for layer in self.layers[:-1]:
            x = layer(x)
            x = jax.nn.relu(x)
        return self.layers[-1](x)


class Mode(NamedTuple):
    """How a network is run."""

    training: bool = False
    """Whether batch norm takes the batch's statistics, or its running ones."""
    axis: str | None = None
    """The name of the axis of devices over which the batch is split equally."""
    half: bool = False
    """Whether convolutions take bfloat16."""
    recompute: bool = False
    """Whether the gradient computes activations again, which saves memory and changes no result."""


class BatchNorm(nnx.Module):
    """Batch norm as a scale and a shift, from moments that the convolution before it has summed."""

    def __init__(self, channels: int) -> None:
        ones, nothing = np.ones(channels, np.float32), np.zeros(channels, np.float32)
        self.scale, self.bias = nnx.Param(jax.device_put(ones)), nnx.Param(jax.device_put(nothing))
        self.mean, self.var = nnx.BatchStat(jax.device_put(nothing)), nnx.BatchStat(jax.device_put(ones))

    def __call__(
        self, moments: Float[Array, "2 channels"], mode: Mode
    ) -> tuple[Float[Array, " channels"], Float[Array, " channels"]]:
        mean, var = self.mean[...], self.var[...]
        if mode.training:
            mean, square = lax.pmean(moments, mode.axis) if mode.axis else moments
            var = jnp.maximum(square - mean**2, 0)
            self.mean[...] = 0.9 * self.mean[...] + 0.1 * mean
            self.var[...] = 0.9 * self.var[...] + 0.1 * var
        scale = self.scale[...] * lax.rsqrt(var + 1e-5)
        return scale, self.bias[...] - mean * scale
