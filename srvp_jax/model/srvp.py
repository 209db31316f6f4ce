"""The latent model: a content w, a state y that moves by residual steps, and a random z that drives each step."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax
from jaxtyping import Float

from data_pipeline.settings import TaskConfig
from srvp_jax.model.backbones import Backbone
from srvp_jax.model.layers import MLP, Mode, dense, fan_in_uniform, orthogonal, scaled_normal, zeros

Encodings = Float[Array, "time *batch encoding"]
States = Float[Array, "time *batch state"]
State = Float[Array, "*batch state"]

PAPER_STEPS = 14
"""The residual steps in one of the paper's clips."""


class Gaussian(NamedTuple):
    mean: Array
    std: Array

    @classmethod
    def from_head(cls, output: Array) -> Gaussian:
        mean, raw_std = jnp.split(output, 2, axis=-1)
        return cls(mean, jax.nn.softplus(raw_std) + 1e-8)

    def sample(self, noise: Array) -> Array:
        return self.mean + self.std * noise

    def kl(self, other: Gaussian) -> Array:
        spread = (self.std**2 + (self.mean - other.mean) ** 2) / (2 * other.std**2)
        return jnp.log(other.std / self.std) + spread - 0.5


class Observed(NamedTuple):
    """What the model infers from frames that it has seen."""

    states: States
    first_state: Gaussian
    posterior: Gaussian


def _set_biases(layer: nnx.Linear, **parts: float) -> None:
    """One value for each of the equal parts into which the layer's output is split."""
    biases = np.repeat(list(parts.values()), layer.out_features // len(parts))
    layer.bias = nnx.Param(jax.device_put(biases.astype(np.float32)))


class SRVP(nnx.Module):
    def __init__(self, backbone: Backbone, task: TaskConfig, rngs: nnx.Rngs) -> None:
        config = self.config = backbone.config
        self.context = task.context
        encoding, y, z = config.encoding_size, config.state_size, config.noise_size
        narrow, wide = config.inference_width, config.dynamics_width
        self.encoder: Any = backbone.encoder(rngs)
        self.decoder: Any = backbone.decoder(rngs)
        self.content = nnx.List([dense(encoding, narrow, rngs), dense(narrow, narrow, rngs)])
        self.initial = MLP([task.context * encoding, narrow, narrow, 2 * y], rngs)
        self.lstm = nnx.OptimizedLSTMCell(
            encoding,
            narrow,
            kernel_init=fan_in_uniform,
            recurrent_kernel_init=fan_in_uniform,
            bias_init=zeros,
            rngs=rngs,
        )
        self.posterior = dense(narrow, 2 * z, rngs, scaled_normal(9))
        self.prior = MLP([y, wide, wide, wide, 2 * z], rngs)
        self.residual = MLP([y + z, wide, wide, wide, y], rngs, orthogonal)
        # The state grows by a factor at each step. A longer clip starts with smaller ones, or it would overflow.
        self.residual.layers[-1].kernel[...] *= min(PAPER_STEPS / (task.context + task.horizon - 1), 1)
        # From the first step, z tells more of its own frame than of noise or earlier frames: the posterior's gain is
        # high, the Gaussians are narrow, and the LSTM's forget gate is shut.
        for head in self.initial.layers[-1], self.posterior, self.prior.layers[-1]:
            _set_biases(head, mean=0, raw_std=-2)
        _set_biases(self.lstm.dense_h, input=0, forget=-4, cell=0, output=0)

    def infer_content(self, encodings: Encodings) -> Float[Array, "*batch content"]:
        return jnp.tanh(self.content[1](jax.nn.relu(self.content[0](encodings)).sum(0)))

    def advance(self, y: State, z: Float[Array, "*batch noise"]) -> State:
        return y + self.residual(jnp.concatenate([y, z], axis=-1))

    def observe(self, encodings: Encodings, noise_y: State, noise_z: Float[Array, "time-1 *batch noise"]) -> Observed:
        """The states at the observed frames, with each z drawn from its posterior."""
        first_state = Gaussian.from_head(self.initial(jnp.concatenate(list(encodings[: self.context]), axis=-1)))
        blank = jnp.zeros((*encodings.shape[1:-1], self.config.inference_width), encodings.dtype)
        _, hidden = lax.scan(lambda carry, encoding: self.lstm(carry, encoding), (blank, blank), encodings)
        posterior = Gaussian.from_head(self.posterior(hidden[1:]))

        first = first_state.sample(noise_y)
        _, later = lax.scan(lambda y, z: (self.advance(y, z),) * 2, first, posterior.sample(noise_z))
        return Observed(jnp.concatenate([first[None], later]), first_state, posterior)

    def imagine(self, y: State, noise_z: Float[Array, "time *batch noise"]) -> States:
        """The states after `y`, with each z drawn from its prior."""

        def step(y: State, noise: Array) -> tuple[State, State]:
            y = self.advance(y, Gaussian.from_head(self.prior(y)).sample(noise))
            return y, y

        return lax.scan(step, y, noise_z)[1]

    def decode(
        self, content: Float[Array, "*batch content"], states: States, mode: Mode
    ) -> Float[Array, "time *batch height width channels"]:
        content = jnp.broadcast_to(content, (*states.shape[:-1], content.shape[-1]))
        codes = jnp.concatenate([content, states], axis=-1)
        frames = self.decoder(codes.reshape(-1, codes.shape[-1]), mode)
        return frames.reshape(*states.shape[:-1], *frames.shape[1:])

    def predict(
        self, encodings: Encodings, noise_y: State, noise_z: Float[Array, "time+steps-1 *batch noise"], mode: Mode
    ) -> Float[Array, "steps *batch height width channels"]:
        """The frames after the observed ones. Encodings broadcast against the noise, so many samples can share them."""
        seen = len(encodings) - 1
        last = self.observe(encodings, noise_y, noise_z[:seen]).states[-1]
        return self.decode(self.infer_content(encodings[-self.context :]), self.imagine(last, noise_z[seen:]), mode)
