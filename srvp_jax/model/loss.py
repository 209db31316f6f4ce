"""The training loss: the negative evidence lower bound, plus the size of the residual steps."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Shaped, UInt8

from srvp_jax.model.layers import Mode
from srvp_jax.model.networks import Frames
from srvp_jax.model.srvp import SRVP, Gaussian, States


class Noise(NamedTuple):
    """Every random choice in a training step."""

    y: Float[Array, "clips state"]
    z: Float[Array, "time-1 clips noise"]
    content_frames: Int[Array, "context clips"]
    decoded_frames: Int[Array, "decoded clips"] | None = None
    """None stands for all."""


class Loss(NamedTuple):
    """Each term is summed over a clip and averaged over clips. Their sum is minimised."""

    nll: Array
    kl_y: Array
    kl_z: Array
    residual_norm: Array


def draw_noise(
    model: SRVP, key: Array, places: Int[Array, " clips"], time: int, decoded: int, dtype: jnp.dtype
) -> Noise:
    """Keyed by each clip's place in the whole batch, so that it does not matter which device holds the clip."""
    y, z = model.config.state_size, model.config.noise_size
    sizes = [y, (time - 1) * z, time, time if decoded < time else 0]
    normal = jax.vmap(lambda place: jax.random.normal(jax.random.fold_in(key, place), (sum(sizes),), dtype))(places)
    noise_y, noise_z, for_content, for_decoding = lax.split(normal, sizes, axis=1)
    return Noise(
        noise_y,
        noise_z.reshape(-1, time - 1, z).swapaxes(0, 1),
        for_content.argsort()[:, : model.context].T,
        for_decoding.argsort()[:, :decoded].T if decoded < time else None,
    )


def _at_times(x: Shaped[Array, "time clips *any"], times: Int[Array, "some clips"] | None) -> Array:
    return x if times is None else x[times, jnp.arange(x.shape[1])]


def clip_loss(
    model: SRVP,
    frames: Frames,
    clips: Int[Array, "time clips"],
    noise: Noise,
    mode: Mode,
    mask: Bool[Array, "frames height width 1"] | None = None,
) -> tuple[Loss, States, Float[Array, "decoded clips height width channels"]]:
    """The loss, the states and the decoded frames of `clips`, which index the distinct `frames`.

    Each frame is encoded once. Batch norm weighs it by how often it is used, as if every clip had its own copy.
    Where only some frames of a clip are decoded, their likelihood is scaled up to an unbiased estimate of the whole's.
    """
    shares = jnp.zeros(len(frames), frames.dtype).at[clips].add(1) / clips.size
    encodings = model.encoder(frames, shares, mode)[clips]
    content = model.infer_content(_at_times(encodings, noise.content_frames))
    states, first_state, posterior = model.observe(encodings, noise.y, noise.z)
    prior = Gaussian.from_head(model.prior(states[:-1]))
    decoded = model.decode(content, _at_times(states, noise.decoded_frames), mode)

    scale, chosen = model.config.obs_scale, _at_times(clips, noise.decoded_frames)
    nll = 0.5 * ((decoded - frames[chosen]) / scale) ** 2 + math.log(scale * math.sqrt(2 * math.pi))
    nll = nll if mask is None else nll * mask[chosen]
    nll = nll.mean(2).mean(2) * math.prod(nll.shape[2:4])  # XLA would merge two sums into one that rounds more.
    terms = Loss(
        nll=nll * (len(clips) / len(decoded)),
        kl_y=first_state.kl(Gaussian(jnp.zeros(()), jnp.ones(()))),
        kl_z=posterior.kl(prior),
        residual_norm=optax.safe_norm(jnp.diff(states, axis=0), 0.0, axis=-1),
    )
    return Loss(*(term.sum() / clips.shape[1] for term in terms)), states, decoded


class Clips(NamedTuple):
    """Stretches of consecutive frames. Every window in a stretch is a clip."""

    frames: UInt8[Array | np.ndarray, "stretches frames height width channels"]
    mask: Bool[Array | np.ndarray, "stretches frames height width 1"]
    """The pixels that show a series, where it was observed."""


class Elbo(NamedTuple):
    """`clip_loss` as an objective, on one device's share of a batch."""

    window: int
    """The frames in a clip."""
    decoded: int
    """How many of them are decoded."""

    def __call__(self, network: SRVP, batch: Clips, key: Array, mode: Mode) -> dict[str, Array]:
        (stretches, length, *frame), dtype = batch.frames.shape, network.posterior.kernel.dtype
        frames = batch.frames.reshape(stretches * length, *frame).astype(dtype) / 255
        starts = (np.arange(stretches)[:, None] * length + np.arange(length - self.window + 1)).ravel()
        clips = jnp.asarray(starts + np.arange(self.window)[:, None])
        places = lax.axis_index(mode.axis) * len(starts) + jnp.arange(len(starts))
        noise = draw_noise(network, key, places, self.window, self.decoded, dtype)
        return clip_loss(network, frames, clips, noise, mode, lax.collapse(jnp.asarray(batch.mask), 0, 2))[0]._asdict()
