"""One optimisation step, written once for a device's share of the batch."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from srvp_jax.config import TrainConfig
from srvp_jax.model.layers import Mode
from srvp_jax.model.platform import compiler_options

AXIS = "devices"
SHORTEST_WARMUP = 30
"""Adam's first steps move every weight by the whole rate. At the paper's, that makes the states explode."""
Metrics = dict[str, Array]
Batch = Any
"""Arrays whose first axis the devices share out."""


class Objective(Hashable, Protocol):
    """Hashable, since it is fixed when a step is compiled."""

    def __call__(self, network: Any, batch: Batch, key: Array, mode: Mode) -> Metrics:
        """The named terms whose weighted sum is minimised."""
        ...


class TrainState(NamedTuple):
    params: nnx.State
    statistics: nnx.State
    adam: optax.ScaleByAdamState


class Hyper(NamedTuple):
    """What a step takes as data, so that runs which differ only in these share one compiled program."""

    learning_rate: np.ndarray
    clip_norm: np.ndarray
    weight_decay: np.ndarray
    key: np.ndarray
    weights: dict[str, np.ndarray]
    """Of the loss's terms. One that is not named has a weight of 1."""


def hyper_at(config: TrainConfig, step: int, member: int = 0) -> Hyper:
    """For the step that follows `step` finished ones."""
    warmup = max(config.warmup_share * config.steps, SHORTEST_WARMUP)
    rate = config.learning_rate * min((step + 1) / warmup, 1) * (1 + np.cos(np.pi * step / config.steps)) / 2
    key = np.random.SeedSequence([config.seed, member, step]).generate_state(2)
    weights = {term: np.asarray(weight, np.float32) for term, weight in config.loss_weights(step).items()}
    size, clip_norm, decay = (np.asarray(x, np.float32) for x in (rate, config.clip_norm, config.weight_decay))
    return Hyper(size, clip_norm, decay, key, weights)


def initial_state(network: nnx.Module) -> TrainState:
    """On the host."""
    params, statistics = jax.device_get(nnx.state(network, nnx.Param, nnx.BatchStat))
    mean, square = (jax.tree.map(np.zeros_like, params) for _ in range(2))
    return TrainState(params, statistics, optax.ScaleByAdamState(np.zeros((), np.int32), mean, square))


def device_step(
    graph: nnx.GraphDef, objective: Objective, mode: Mode, state: TrainState, batch: Batch, hyper: Hyper
) -> tuple[TrainState, Metrics]:
    """Runs under `jax.shard_map` or `jax.pmap`, with the axis name AXIS."""

    def loss(params: nnx.State) -> tuple[Array, tuple[Metrics, nnx.State]]:
        network, key = nnx.merge(graph, params, state.statistics, copy=True), jnp.asarray(hyper.key)
        terms = objective(network, batch, jax.random.wrap_key_data(key), mode._replace(training=True, axis=AXIS))
        total = jnp.stack([hyper.weights.get(name, 1) * term for name, term in terms.items()]).sum()
        return total, ({"loss": total, **terms}, nnx.state(network, nnx.BatchStat))

    grads, (metrics, statistics) = jax.grad(loss, has_aux=True)(state.params)
    if lax.axis_size(AXIS) > 1:
        grads, metrics = lax.pmean((grads, metrics), AXIS)
    optimizer = optax.chain(optax.clip_by_global_norm(hyper.clip_norm), optax.scale_by_adam(0.9, 0.999, 1e-8))
    directions, (_, adam) = optimizer.update(grads, (optax.EmptyState(), state.adam))
    directions = optax.tree.add_scale(directions, hyper.weight_decay, state.params)
    params = optax.tree.add_scale(state.params, -hyper.learning_rate, directions)
    return TrainState(params, statistics, adam), metrics | {"gradient_norm": optax.tree.norm(grads)}


def sharded(step: Callable, mesh: Mesh) -> jax.stages.Wrapped:
    """`device_step` over a mesh: each device takes a share of the batch, and holds a copy of the state."""
    whole, split = PartitionSpec(), PartitionSpec(AXIS)
    mapped = jax.shard_map(step, mesh=mesh, in_specs=(whole, split, whole), out_specs=whole, check_vma=False)
    return jax.jit(mapped, donate_argnums=0, compiler_options=compiler_options())
