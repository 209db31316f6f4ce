"""The layers of a network whose latent state is a map, with a vector at each pixel. The pixels share every weight."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from data_pipeline.transforms.direct import Inputs
from srvp_jax.config import ModelConfig
from srvp_jax.model.layers import dense, scaled_normal, zeros

Map = Float[Array, "clips pixels state"]
Coefficients = dict[str, Float[Array, "clips pixels steps n"]]
HEADS = 4


class Sizes(NamedTuple):
    past: int
    """A pixel's channels at the origin."""
    ahead: int
    """Its channels at a target row."""
    rows: int
    """The target rows in a frame."""
    coefficients: tuple[tuple[str, int], ...]
    """What a decoder gives for each target row: names and sizes."""


class Dropout:
    """Without a key it drops nothing. It draws a byte for each number, as whole words would take a third of a step."""

    def __init__(self, key: Array | None, rate: float) -> None:
        self.key, self.rate, self.calls = key, rate, 0

    def kept(self, shape: tuple[int, ...], rate: float) -> Bool[Array, "..."]:
        if self.key is None:
            return jnp.ones(shape, bool)
        self.calls, size = self.calls + 1, math.prod(shape)
        words = jax.random.bits(jax.random.fold_in(self.key, self.calls), (-(-size // 4),), jnp.uint32)
        draws = jax.lax.optimization_barrier(words).view(jnp.uint8)
        return draws[:size].reshape(shape) >= round(256 * rate)

    def __call__(self, x: Array) -> Array:
        return x if self.key is None else x * self.kept(x.shape, self.rate) / (1 - self.rate)


def normalised(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(axis=-1, keepdims=True) + 1e-5)


class Residual(nnx.Module):
    def __init__(self, size: int, hidden: int, rngs: nnx.Rngs) -> None:
        self.up, self.down = dense(size, hidden, rngs, scaled_normal(1)), dense(hidden, size, rngs, scaled_normal(0.3))

    def __call__(self, state: Map, dropout: Dropout) -> Map:
        return state + self.down(dropout(nnx.relu(self.up(normalised(state)))))


class PerPatch(nnx.Module):
    """Weights that belong to particular series. They start at zero, which any other patch gets."""

    def __init__(self, patches: int, *shape: int) -> None:
        self.table = nnx.Param(np.zeros((patches, *shape), np.float32))

    def __call__(self, patches: Int[Array, " clips"], trust: ArrayLike) -> Array:
        return (jnp.take(self.table[...], patches, axis=0, mode="fill", fill_value=0).T * trust).T


class Mixing(nnx.Module):
    """What each pixel reads of its frame. It starts as the mean, and learns which pixels to weigh more: a convolution
    as wide as the frame, whose kernel differs from pixel to pixel."""

    def __init__(self, size: int, patches: int, pixels: int, rngs: nnx.Rngs) -> None:
        self.heads = math.gcd(size, HEADS)
        self.kernels, self.out = (
            PerPatch(patches, self.heads, pixels, pixels),
            dense(size, size, rngs, scaled_normal(0.1)),
        )

    def __call__(self, state: Map, patches: Int[Array, " clips"], inputs: Inputs) -> Map:
        shown = inputs.present[:, None, None]
        kernels = shown * (self.kernels(patches, inputs.trust) + 1 / jnp.maximum(shown.sum(axis=-1, keepdims=True), 1))
        heads = normalised(state).reshape(*state.shape[:2], self.heads, -1)
        return self.out(jnp.einsum("bhij,bjhc->bihc", kernels, heads).reshape(state.shape))


class PixelEncoder(nnx.Module):
    def __init__(self, config: ModelConfig, sizes: Sizes, rngs: nnx.Rngs) -> None:
        self.first = dense(sizes.past, config.state_size, rngs, scaled_normal(1))
        self.blocks = nnx.List([Residual(config.state_size, width, rngs) for width in config.widths])

    def __call__(self, past: Float[Array, "clips pixels past"], dropout: Dropout) -> Map:
        state = self.first(past)
        for block in self.blocks:
            state = block(state, dropout)
        return state


class PixelDecoder(nnx.Module):
    """A state gives a code for each row of its frame. A small MLP joins that with what is known of the row."""

    def __init__(self, config: ModelConfig, sizes: Sizes, rngs: nnx.Rngs) -> None:
        self.size = size = config.encoding_size
        self.codes = dense(config.state_size, sizes.rows * size, rngs, scaled_normal(0.5))
        self.row, self.hidden = (dense(inputs, size, rngs, scaled_normal(1)) for inputs in (sizes.ahead, size))
        self.heads = nnx.Dict({name: dense(size, count, rngs, zeros) for name, count in sizes.coefficients})

    def __call__(
        self, states: Float[Array, "clips pixels frames state"], ahead: Float[Array, "clips pixels steps ahead"]
    ) -> Coefficients:
        codes = self.codes(states).reshape(*ahead.shape[:2], -1, self.size)[:, :, : ahead.shape[2]] + self.row(ahead)
        codes += nnx.relu(self.hidden(codes))
        return {name: head(codes) / 2 for name, head in self.heads.items()}


class NoDecoder(nnx.Module):
    def __call__(self, states: Array, ahead: Array) -> Coefficients:
        return {}
