"""A video model that forecasts quantiles directly: encode, take residual latent steps, decode. And its loss."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax
from jaxtyping import Float, Int
from scipy.special import ndtri

from data_pipeline.transforms.direct import Inputs
from srvp_jax.model.backbones import Pixel
from srvp_jax.model.layers import Mode, dense, scaled_normal, zeros
from srvp_jax.model.pixels import Dropout, Map, Mixing, PerPatch, Residual, Sizes

TARGET_FRAME_ROWS, MOST_FRAMES = 24, 3
"""A predicted frame holds up to this many rows, or more where the horizon would take more frames than this."""
EMBEDDING = 16
FORGET = 0.2
"""How often training hides a pixel's embedding, its calendar, or its frame. It must then read the series itself."""
UNTRAINED_WIDTH = np.log1p(np.exp(-0.5)).item()
UNKNOWN = 2**30
"""The patch of series that have no weights of their own."""


def squashed(x: Array | np.ndarray) -> Array:
    """Linear near zero, and a square root far out."""
    return lax.rsqrt(jnp.sqrt(1 + x * x / 4)) * x


class QuantileVideo(nnx.Module):
    def __init__(self, backbone: Pixel, like: Inputs, patches: int, levels: np.ndarray, rngs: nnx.Rngs) -> None:
        config, (_, steps, pixels, ahead), past = backbone.config, like.ahead.shape, like.past.shape[-1]
        self.levels, self.rate = tuple(levels.tolist()), config.dropout
        self.frames, calendar = min(-(-steps // TARGET_FRAME_ROWS), MOST_FRAMES), like.calendar.shape[-1]
        self.rows, size = -(-steps // self.frames), config.state_size
        counts = dict(shift=1, paths=like.paths.shape[-1], offsets=like.offsets.shape[-1])
        counts |= dict(widths=1 + like.spreads.shape[-1], shape=len(levels))
        sizes = Sizes(past + calendar + EMBEDDING, ahead + calendar, self.rows, tuple(counts.items()))
        backbone = replace(backbone, sizes=sizes)

        self.embedding, self.encoder = PerPatch(patches, pixels, EMBEDDING), backbone.encoder(rngs)
        self.mixing = Mixing(size, patches, pixels, rngs)
        self.ahead = dense(self.rows * ahead + calendar + self.frames, size, rngs, scaled_normal(0.7))
        self.dynamics, self.decoder = Residual(size, config.dynamics_width, rngs), backbone.decoder(rngs)
        # The linear path: these weights, and coefficients that depend on the step alone.
        self.linear = dense(past, steps, rngs, zeros)
        self.fixed = nnx.Dict({name: nnx.Param(np.zeros((steps, n), np.float32)) for name, n in counts.items()})

    def encode(self, inputs: Inputs, patches: Int[Array, " clips"], dropout: Dropout) -> tuple[Map, Array]:
        """The state at the origin, and the calendar that each pixel is shown."""
        pixels = inputs.present.shape
        calendar = inputs.calendar[:, None] * dropout.kept((*pixels, 1, 1), FORGET)
        embedding = self.embedding(patches, inputs.trust) * dropout.kept((*pixels, 1), FORGET)
        state = self.encoder(jnp.concatenate([squashed(inputs.past), calendar[:, :, 0], embedding], axis=-1), dropout)
        return state + self.mixing(state, patches, inputs) * dropout.kept((*pixels, 1), FORGET), calendar

    def __call__(
        self, inputs: Inputs, patches: Int[Array, " clips"], key: Array | None = None
    ) -> Float[Array, "clips steps pixels levels"]:
        """With a key, as in training. The quantiles may cross."""
        dropout = Dropout(key, self.rate)
        state, calendar = self.encode(inputs, patches, dropout)
        # From here on: [clips, pixels, steps, channels].
        ahead, paths, base = (part.swapaxes(1, 2) for part in (squashed(inputs.ahead), inputs.paths, inputs.base))
        ahead, paths = lax.optimization_barrier((ahead, paths))

        states, steps = [], ahead.shape[2]
        padded = jnp.pad(ahead, [(0, 0), (0, 0), (0, self.frames * self.rows - steps), (0, 0)])
        for frame, rows in enumerate(jnp.split(padded, self.frames, axis=2)):
            which = jnp.broadcast_to(jnp.eye(self.frames)[frame], (*state.shape[:2], self.frames))
            known = rows.reshape(*state.shape[:2], -1), calendar[:, :, min((frame + 1) * self.rows, steps) - 1], which
            state = self.dynamics(state + self.ahead(jnp.concatenate(known, axis=-1)), dropout)
            states.append(dropout(state))

        decoded = self.decoder(jnp.stack(states, axis=2), jnp.concatenate([ahead, calendar], axis=-1))
        of = {name: fixed[...] + decoded.get(name, 0) for name, fixed in self.fixed.items()}
        shift = of["shift"][..., 0] + 0.3 * self.linear(squashed(inputs.past))
        shift += (of["paths"] * paths).sum(axis=-1) + (of["offsets"] * inputs.offsets[:, :, None]).sum(axis=-1)
        base = base if base.shape[-1] > 1 else base * ndtri(self.levels).astype(np.float32)
        median, widths = base[..., len(self.levels) // 2, None], nnx.softplus(of["widths"] - 0.5) / UNTRAINED_WIDTH
        width = widths[..., :1] + (widths[..., 1:] * inputs.spreads.swapaxes(1, 2)).sum(axis=-1, keepdims=True)
        return (median + shift[..., None] + width * (base - median + of["shape"] / 4)).swapaxes(1, 2)


class Examples(NamedTuple):
    inputs: Inputs
    patches: Int[Array | np.ndarray, " clips"]
    targets: Float[np.ndarray, "clips steps pixels"]
    weights: Float[np.ndarray, "clips steps pixels"]
    """Zero where there is no outcome."""


@dataclass(frozen=True)
class Pinball:
    """The loss whose minimum is at the true quantiles."""

    def __call__(self, network: QuantileVideo, batch: Examples, key: Array, mode: Mode) -> dict[str, Array]:
        quantiles = network(
            batch.inputs, jnp.asarray(batch.patches), jax.random.fold_in(key, lax.axis_index(mode.axis))
        )
        errors = batch.targets[..., None] - quantiles
        slopes = (np.array(network.levels, np.float32) - (errors < 0)) * batch.weights[..., None]
        return {"pinball": 2 * (slopes * errors).mean()}
