"""The encoders and decoders of frames: the paper's VGG, and an MLP for frames that are mere vectors."""

import math
from collections.abc import Sequence
from itertools import islice
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float

from srvp_jax.config import ModelConfig
from srvp_jax.model import plain, winograd
from srvp_jax.model.layers import MLP, BatchNorm, Mode, near_identity, normal
from srvp_jax.model.plain import Features, Kernel, Moments, Weights
from srvp_jax.model.platform import on_cpu
from srvp_jax.model.tiles import Places, Tiling, shorten, take

Frames = Float[Array, "frames height width channels"]
Shares = Float[Array, " frames"]
"""The share of the batch that each distinct frame makes up."""
FrameShape = tuple[int, int, int]


def platform_kernel() -> ModuleType:
    return winograd if on_cpu() else plain


def _take(features: Features, rows: Places, columns: Places) -> Features:
    down, across, _ = platform_kernel().AXES
    return features._replace(raw=take(take(features.raw, rows, down), columns, across))


def _convolve(features: Features, kernel: Kernel, weights: Weights, up: bool, mode: Mode) -> tuple[Array, Moments]:
    module = platform_kernel()
    return (module.convolve_in_pieces if mode.recompute else module.convolve)(features, kernel, weights, up)


class Block(nnx.Module):
    """Upsampling if asked, a 3x3 convolution, batch norm and leaky ReLU."""

    def __init__(self, inputs: int, outputs: int, up: bool, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(near_identity(rngs.params(), (3, 3, inputs, outputs)))
        self.norm = BatchNorm(outputs)
        self.up = up

    def __call__(self, features: Features, weights: Weights, mode: Mode) -> Features:
        raw, moments = _convolve(features, self.kernel[...], weights, self.up, mode)
        return Features(raw, *self.norm(moments, mode))


def _stage(blocks: Sequence[Block], features: Features, weights: Weights, mode: Mode) -> Features:
    """Blocks in a row. To recompute, the gradient keeps only what goes into the first."""

    def run(blocks: Sequence[Block], arrays: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x = Features(*arrays, features.slope)
        for block in blocks:
            x = block(x, weights, mode)
        return x[:3]

    return Features(*(nnx.remat(run) if mode.recompute else run)(blocks, features[:3])) if blocks else features


class VGGEncoder(nnx.Module):
    def __init__(self, config: ModelConfig, frame: FrameShape, rngs: nnx.Rngs, tiling: Tiling | None = None) -> None:
        height, width, channels = frame
        self.depths, self.tiling = config.depths, tiling or (tuple(range(height)), tuple(range(width)))
        self.blocks = nnx.List[Block]()
        for outputs, depth in zip(config.widths, config.depths, strict=True):
            for _ in range(depth):
                self.blocks.append(Block(channels, outputs, False, rngs))
                channels = outputs
        stages = len(config.widths)
        shape = height >> stages, width >> stages, channels, config.encoding_size
        self.kernel = nnx.Param(normal(0.08)(rngs.params(), shape))
        self.norm = BatchNorm(config.encoding_size)

    def __call__(self, frames: Frames, shares: Shares, mode: Mode) -> Float[Array, "frames encoding"]:
        kernel = platform_kernel()
        ones = jnp.ones(frames.shape[-1], frames.dtype)
        features = Features(kernel.pack(frames.astype(jnp.bfloat16) if mode.half else frames), ones, 0 * ones, slope=1)
        blocks, (rows, columns) = iter(self.blocks), (shorten(labels, self.depths) for labels in self.tiling)
        for depth, down, across in zip(self.depths, rows.stages, columns.stages, strict=True):
            features = _take(features, down.inputs, across.inputs)
            weights = shares[:, None, None] * np.outer(down.weights, across.weights).astype(shares.dtype)
            features = _stage(list(islice(blocks, depth)), features, weights, mode)
            features = plain.max_pool(_take(features, down.pairs, across.pairs), kernel.AXES)
        features = _take(features, rows.outputs, columns.outputs)
        x = plain.activate(features._replace(raw=kernel.unpack(features.raw, len(frames))))
        x = jnp.tensordot(x, self.kernel[...], 3)
        scale, shift = self.norm(plain.moments(x, shares), mode)
        return jnp.tanh(x * scale + shift)


class VGGDecoder(nnx.Module):
    def __init__(self, config: ModelConfig, frame: FrameShape, rngs: nnx.Rngs) -> None:
        height, width, channels = frame
        stages = len(config.widths)
        shape = config.code_size, height >> stages, width >> stages, config.widths[-1]
        # The state starts louder than the content. Or training would long settle for painting each clip's mean.
        std = np.repeat([0.02, 0.2], [config.inference_width, config.state_size])
        self.kernel = nnx.Param(normal(std[:, None, None, None])(rngs.params(), shape))
        self.norm = BatchNorm(config.widths[-1])
        # The encoder in reverse: each stage starts by upsampling and ends at the next one's width.
        layers: list[tuple[int, int, bool]] = []
        for stage in reversed(range(stages)):
            inputs, depth = config.widths[stage], config.depths[stage]
            outputs = [inputs] * (depth - 1) + [(channels, *config.widths)[stage]]
            layers += [(inputs, size, not block) for block, size in enumerate(outputs)]
        self.blocks = nnx.List([Block(*layer, rngs) for layer in layers[:-1]])
        self.last_kernel = nnx.Param(normal(0.02)(rngs.params(), (3, 3, *layers[-1][:2])))
        self.depths, self.last_up = config.depths, layers[-1][2]

    def __call__(self, codes: Float[Array, "frames code"], mode: Mode) -> Frames:
        kernel = platform_kernel()
        weights = jnp.full((len(codes), 1, 1), 1 / len(codes), codes.dtype)
        x = jnp.tensordot(codes, self.kernel[...], 1)
        features = Features(
            kernel.pack(x.astype(jnp.bfloat16) if mode.half else x), *self.norm(plain.moments(x, weights), mode)
        )
        blocks = iter(self.blocks)
        for depth in reversed(self.depths):
            features = _stage(list(islice(blocks, depth)), features, weights, mode)
        raw, _ = _convolve(features, self.last_kernel[...], weights, self.last_up, mode)
        return jax.nn.sigmoid(kernel.unpack(raw, len(codes)).astype(codes.dtype))


class MLPEncoder(nnx.Module):
    def __init__(self, config: ModelConfig, frame: FrameShape, rngs: nnx.Rngs) -> None:
        self.mlp = MLP([math.prod(frame), *config.widths, config.encoding_size], rngs)
        self.norm = BatchNorm(config.encoding_size)

    def __call__(self, frames: Frames, shares: Shares, mode: Mode) -> Float[Array, "frames encoding"]:
        x = self.mlp(frames.reshape(len(frames), -1) - 0.5)
        scale, shift = self.norm(plain.moments(x, shares), mode)
        return jnp.tanh(x * scale + shift)


class MLPDecoder(nnx.Module):
    def __init__(self, config: ModelConfig, frame: FrameShape, rngs: nnx.Rngs) -> None:
        self.mlp = MLP([config.code_size, *config.widths[::-1], math.prod(frame)], rngs)
        self.frame = frame

    def __call__(self, codes: Float[Array, "frames code"], mode: Mode) -> Frames:
        return jax.nn.sigmoid(self.mlp(codes)).reshape(-1, *self.frame)
