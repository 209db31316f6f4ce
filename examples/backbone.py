"""Add a backbone. This one is a single linear layer each way.

python examples/backbone.py
"""

import math

import jax
from flax import nnx

import srvp_jax as srvp
from srvp_jax.model.backbones import Backbone


class Layer(nnx.Module):
    def __init__(self, inputs: int, shape: tuple[int, ...], squash: str, rngs: nnx.Rngs) -> None:
        self.linear, self.shape, self.squash = nnx.Linear(inputs, math.prod(shape), rngs=rngs), shape, squash

    def __call__(self, x: jax.Array, *for_batch_norm: object) -> jax.Array:
        return getattr(jax.nn, self.squash)(self.linear(x.reshape(len(x), -1))).reshape(-1, *self.shape)


class Linear(Backbone):
    def encoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return Layer(math.prod(self.frame), (self.config.encoding_size,), "tanh", rngs)

    def decoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return Layer(self.config.code_size, self.frame, "sigmoid", rngs)


if __name__ == "__main__":
    srvp.train(srvp.load_config("smoke").override(model={"network": Linear}, data={"loader": "memory"}), "runs/linear")
    run = srvp.load_run("runs/linear", backbone=Linear)  # The folder holds the class's name, and none of its code.
    print(srvp.evaluate(run, baselines="random_walk").ranking()[["ql", "mase", "coverage"]])
