"""One optimisation step, written once for a device's share of the batch."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Bool, UInt8

from srvp_jax.config import TrainConfig
from srvp_jax.model.layers import Mode
from srvp_jax.model.loss import clip_loss, draw_noise
from srvp_jax.model.platform import compiler_options
from srvp_jax.model.srvp import SRVP

AXIS = "devices"
SHORTEST_WARMUP = 30
"""Adam's first steps move every weight by the whole rate. At the paper's, that makes the states explode."""
Metrics = dict[str, Array]


class TrainState(NamedTuple):
    params: nnx.State
    statistics: nnx.State
    adam: optax.ScaleByAdamState


class Batch(NamedTuple):
    """Runs of consecutive frames. Every window in a run is a clip."""

    frames: UInt8[Array | np.ndarray, "runs frames height width channels"]
    mask: Bool[Array | np.ndarray, "runs height width 1"]
    """The pixels that show a series."""


class Plan(NamedTuple):
    """What is fixed when a step is compiled."""

    window: int
    """The frames in a clip."""
    decoded: int
    """How many of them are decoded."""
    half: bool = False
    recompute: bool = False


class Hyper(NamedTuple):
    """What a step takes as data, so that runs which differ only in these share one compiled program."""

    learning_rate: np.ndarray
    clip_norm: np.ndarray
    key: np.ndarray


def hyper_at(config: TrainConfig, step: int, member: int = 0) -> Hyper:
    """For the step that follows `step` finished ones."""
    warmup = max(config.warmup_share * config.steps, SHORTEST_WARMUP)
    rate = config.learning_rate * min((step + 1) / warmup, 1) * (1 + np.cos(np.pi * step / config.steps)) / 2
    key = np.random.SeedSequence([config.seed, member, step]).generate_state(2)
    return Hyper(np.asarray(rate, np.float32), np.asarray(config.clip_norm, np.float32), key)


def initial_state(model: SRVP) -> TrainState:
    """On the host."""
    params, statistics = jax.device_get(nnx.state(model, nnx.Param, nnx.BatchStat))
    mean, square = (jax.tree.map(np.zeros_like, params) for _ in range(2))
    return TrainState(params, statistics, optax.ScaleByAdamState(np.zeros((), np.int32), mean, square))


def device_step(
    graph: nnx.GraphDef, plan: Plan, state: TrainState, batch: Batch, hyper: Hyper
) -> tuple[TrainState, Metrics]:
    """Runs under `jax.shard_map` or `jax.pmap`, with the axis name AXIS."""
    window, dtype = plan.window, jax.tree.leaves(state.params)[0].dtype
    runs, length = batch.frames.shape[:2]
    frames = batch.frames.reshape(runs * length, *batch.frames.shape[2:]).astype(dtype) / 255
    starts = (np.arange(runs)[:, None] * length + np.arange(length - window + 1)).ravel()
    clips = jnp.asarray(starts + np.arange(window)[:, None])
    mask = jnp.asarray(batch.mask)[starts // length]
    places = lax.axis_index(AXIS) * len(starts) + jnp.arange(len(starts))

    def loss(params: nnx.State) -> tuple[Array, tuple[Metrics, nnx.State]]:
        model = nnx.merge(graph, params, state.statistics, copy=True)
        noise = draw_noise(model, jax.random.wrap_key_data(jnp.asarray(hyper.key)), places, window, plan.decoded, dtype)
        terms, _, _ = clip_loss(model, frames, clips, noise, Mode(True, AXIS, plan.half, plan.recompute), mask)
        total = jnp.stack(terms).sum()
        return total, ({"loss": total, **terms._asdict()}, nnx.state(model, nnx.BatchStat))

    grads, (metrics, statistics) = jax.grad(loss, has_aux=True)(state.params)
    if lax.axis_size(AXIS) > 1:
        grads, metrics = lax.pmean((grads, metrics), AXIS)
    norm = optax.tree.norm(grads)
    grads = optax.tree.scale(jnp.minimum(1, hyper.clip_norm / norm), grads)
    directions, adam = optax.scale_by_adam(0.9, 0.999, 1e-8).update(grads, state.adam)
    params = optax.tree.add_scale(state.params, -hyper.learning_rate, directions)
    return TrainState(params, statistics, adam), metrics | {"gradient_norm": norm}


def sharded(step: Callable, mesh: Mesh) -> jax.stages.Wrapped:
    """`device_step` over a mesh: each device takes whole runs, and holds a copy of the state."""
    whole, split = PartitionSpec(), PartitionSpec(AXIS)
    mapped = jax.shard_map(step, mesh=mesh, in_specs=(whole, split, whole), out_specs=whole, check_vma=False)
    return jax.jit(mapped, donate_argnums=0, compiler_options=compiler_options())
