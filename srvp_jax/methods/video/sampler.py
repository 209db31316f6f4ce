"""Sampled futures of a video, made in calls of one fixed shape, so memory does not grow with samples or origins."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Float, UInt8
from scipy.special import ndtri

from data_pipeline.heatmap import Video
from data_pipeline.panel import Origins
from srvp_jax.config import Config
from srvp_jax.forecasting.draws import uniform_draws
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.model.layers import Mode
from srvp_jax.model.platform import compiler_options, device_memory, takes_half

BUNDLE = 16
"""The samples that share one encoding of their context."""
MOST_BUNDLES = 24
CPU_BYTES = 2**31
"""For a call on each core. More would be no faster."""


def bundles_per_device(config: Config) -> int:
    """Those that fit in a quarter of an accelerator's memory: a training may hold the rest."""
    # At its widest, the decoder holds up to four arrays of float32.
    each = BUNDLE * config.task.horizon * config.frame_activations * 16
    return int(np.clip((memory // 4 if (memory := device_memory()) else CPU_BYTES) // each, 1, MOST_BUNDLES))


def _sample(
    graph: nnx.GraphDef,
    mode: Mode,
    weights: tuple[nnx.State, nnx.State],
    contexts: UInt8[Array, "bundles context height width channels"],
    noise: Float[Array, "bundles samples noise"],
    averaging: Float[Array, "tiles height width"] | None,
) -> Float[Array, "bundles samples steps *tiles channels"]:
    """Future frames in grey levels, or with `averaging` their tiles' means."""
    model = nnx.merge(graph, *weights)
    frames = contexts.swapaxes(0, 1).reshape(-1, *contexts.shape[2:]) / np.float32(255)
    encodings = model.encoder(frames, jnp.zeros(len(frames), frames.dtype), mode).reshape(
        model.context, len(contexts), 1, -1
    )
    noise_y, noise_z = jnp.split(noise, [model.config.state_size], axis=-1)
    noise_z = jnp.moveaxis(noise_z.reshape(*noise.shape[:2], -1, model.config.noise_size), 2, 0)
    future = 255 * model.predict(encodings, noise_y, noise_z, mode)
    if averaging is not None:
        future = jnp.einsum("...hwc,thw->...tc", future, averaging, precision="highest")
    return jnp.moveaxis(future, 0, 2)


@lru_cache(maxsize=8)
def _sample_function(graph: nnx.GraphDef, mode: Mode, mesh: Mesh) -> jax.stages.Wrapped:
    """Each device takes an equal share of the bundles."""
    whole, split = PartitionSpec(), PartitionSpec(*mesh.axis_names)
    specs = whole, split, split, whole
    mapped = jax.shard_map(partial(_sample, graph, mode), mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    return jax.jit(mapped, compiler_options=compiler_options())


class Sampler:
    """`weights` holds the parameters and the running statistics of each of the renderer's models."""

    def __init__(self, renderer: Renderer, graph: nnx.GraphDef, weights: Sequence[tuple[nnx.State, nnx.State]]) -> None:
        config, mesh = renderer.config, Mesh(np.array(jax.local_devices()), "bundles")
        self.renderer, self.sample = renderer, _sample_function(graph, Mode(half=takes_half(config)), mesh)
        everywhere = NamedSharding(mesh, PartitionSpec())
        self.weights, self.averaging = jax.device_put((list(weights), renderer.heatmap.averaging), everywhere)
        self.bundles = mesh.size * bundles_per_device(config)

    def noise(self, date: pd.Timestamp, samples: int) -> Float[np.ndarray, "bundles samples noise"]:
        config = self.renderer.config
        size = config.model.state_size + (config.task.context + config.task.horizon - 1) * config.model.noise_size
        draws = uniform_draws(config.train.seed, date, samples + -samples % BUNDLE, size)
        return ndtri(draws).astype(np.float32).reshape(-1, BUNDLE, size)

    def _results(
        self, model: int, jobs: Iterator[tuple[np.ndarray, np.ndarray]], averaging: Array | None
    ) -> Iterator[np.ndarray]:
        """A result for each context and bundle of noise. The device works on one call while the last is read."""
        pending: deque[Array] = deque()
        while call := list(islice(jobs, self.bundles)):
            contexts, noise = map(np.stack, zip(*call, *[call[0]] * (self.bundles - len(call)), strict=True))
            pending.append(self.sample(self.weights[model], contexts, noise, averaging))
            if len(pending) > 1:
                yield from np.asarray(pending.popleft())
        for result in pending:
            yield from np.asarray(result)

    def futures(
        self, video: Video, dates: pd.DatetimeIndex, origins: Origins, samples: int, whole_frames: bool = False
    ) -> Iterator[Float[np.ndarray, "samples steps patches *tiles channels"]]:
        """For each origin, the mean grey levels of the tiles in its sampled futures, or their whole frames."""
        context, bundles = self.renderer.config.task.context, -(-samples // BUNDLE)
        averaging = None if whole_frames else self.averaging

        def jobs(patches: Sequence[int]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for origin in origins:
                # Patches share their draws, which are the slow part here. Joint paths are paired up later.
                noise = self.noise(dates[origin], samples)
                yield from (
                    (video[patch, origin - context + 1 : origin + 1], part) for patch in patches for part in noise
                )

        models = self.renderer.patches_of_models
        streams = [self._results(model, jobs(patches), averaging) for model, patches in enumerate(models)]
        for _ in origins:
            patches = [
                np.concatenate(list(islice(stream, bundles)))
                for stream, own in zip(streams, models, strict=True)
                for _ in own
            ]
            yield np.stack(patches, axis=2)[:samples].astype(float)
