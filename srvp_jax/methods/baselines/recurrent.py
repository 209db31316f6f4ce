"""The network of the `lstm` baseline. It has a module to itself because it imports JAX."""

from collections.abc import Callable

import jax
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float

BATCH = 64
CHECK_EVERY = 100


class Network(nnx.Module):
    def __init__(self, width: int, horizon: int, rngs: nnx.Rngs) -> None:
        self.cell = nnx.OptimizedLSTMCell(1, width, rngs=rngs)
        self.head = nnx.Linear(width, horizon, rngs=rngs)

    def __call__(self, lags: Float[Array, "cases lags"]) -> Float[Array, "cases steps"]:
        blank = jax.numpy.zeros((len(lags), self.head.in_features))
        (_, hidden), _ = jax.lax.scan(lambda carry, x: self.cell(carry, x), (blank, blank), lags.T[..., None])
        return self.head(hidden)


def train_lstm(
    x: np.ndarray, y: np.ndarray, x_held: np.ndarray, y_held: np.ndarray, width: int, steps: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Adam on the squared error. The weights that are kept are those with the lowest error on the held-back cases."""
    graph, weights = nnx.split(Network(width, y.shape[1], nnx.Rngs(0)))
    optimizer = optax.adam(optax.cosine_decay_schedule(1e-2, steps))

    @jax.jit
    def apply(weights: nnx.State, x: Array) -> Array:
        return nnx.merge(graph, weights)(x)

    @jax.jit
    def step(weights: nnx.State, state: optax.OptState, x: Array, y: Array) -> tuple[nnx.State, optax.OptState]:
        gradients = jax.grad(lambda weights: optax.squared_error(apply(weights, x), y).mean())(weights)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state

    state, kept = optimizer.init(weights), []
    for done, batch in enumerate(np.random.default_rng(0).integers(len(x), size=(steps, BATCH)), 1):
        weights, state = step(weights, state, x[batch], y[batch])
        if done % CHECK_EVERY == 0 or done == steps:
            kept.append((np.mean((np.asarray(apply(weights, x_held)) - y_held) ** 2), weights))
    _, best = min(kept, key=lambda pair: pair[0])
    return lambda x: np.asarray(apply(best, x), float)
