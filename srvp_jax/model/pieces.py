"""Apply a function to a batch one piece at a time, so that its gradient needs little memory beyond its input's.

`lax.map` under `jax.checkpoint` gives the same values. But the arrays that it fills depend on nothing, so XLA makes
those of all layers at once, and then needs more memory than it saves.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

MOST_PIECES = 16
Function = Callable[[Array, Any, Array], tuple[Array, Array]]
"""From some frames, what all frames share and the frames' weights, to an output for each frame and a sum over them."""


def _split(*arrays: Array) -> list[Array]:
    pieces = max(count for count in range(1, MOST_PIECES + 1) if len(arrays[0]) % count == 0)
    return [x.reshape(pieces, -1, *x.shape[1:]) for x in arrays]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def in_pieces(function: Function, x: Array, shared: Any, weights: Array) -> tuple[Array, Array]:
    x, weights = _split(x, weights)

    def fill(y: Array, index: Array) -> tuple[Array, Array]:
        piece, total = function(x[index], shared, weights[index])
        return lax.dynamic_update_index_in_dim(y, piece, index, 0), total

    like, _ = jax.eval_shape(function, x[0], shared, weights[0])
    y, totals = lax.scan(fill, jnp.full((len(x), *like.shape), x[(0,) * x.ndim], like.dtype), jnp.arange(len(x)))
    return lax.collapse(y, 0, 2), totals.sum(0)


def _backward(function: Function, saved: tuple[Array, Any, Array], cotangents: tuple[Array, Array]) -> tuple:
    (x, shared, weights), (d_y, d_total) = saved, cotangents
    x, weights, d_y = _split(x, weights, d_y)

    def overwrite(index: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        x, d_shared = carry
        piece = lax.optimization_barrier(x[index])  # Or XLA would copy all of x, to read it while it writes.
        _, back = jax.vjp(lambda piece, shared: function(piece, shared, weights[index]), piece, shared)
        d_piece, d_more = back((d_y[index], d_total))
        return lax.dynamic_update_index_in_dim(x, d_piece, index, 0), jax.tree.map(jnp.add, d_shared, d_more)

    d_x, d_shared = lax.fori_loop(0, len(x), overwrite, (x, jax.tree.map(jnp.zeros_like, shared)))
    return lax.collapse(d_x, 0, 2), d_shared, None


in_pieces.defvjp(lambda function, *inputs: (in_pieces(function, *inputs), inputs), _backward)
