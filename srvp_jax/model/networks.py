"""The encoders and decoders of frames: the paper's VGG, and an MLP for frames that are mere vectors."""

import math
from types import ModuleType

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float

from srvp_jax.config import ModelConfig
from srvp_jax.model import plain, winograd
from srvp_jax.model.layers import MLP, BatchNorm, Mode, small_normal
from srvp_jax.model.plain import Features, Resample
from srvp_jax.model.platform import on_cpu

Frames = Float[Array, "frames height width channels"]
Shares = Float[Array, " frames"]
"""The share of the batch that each distinct frame makes up."""
FrameShape = tuple[int, int, int]


def platform_kernel() -> ModuleType:
    return winograd if on_cpu() else plain


class Block(nnx.Module):
    """Pooling or upsampling if asked, a 3x3 convolution, batch norm and leaky ReLU."""

    def __init__(self, inputs: int, outputs: int, resample: Resample, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(small_normal(rngs.params(), (3, 3, inputs, outputs)))
        self.norm = BatchNorm(outputs)
        self.resample = resample

    def __call__(self, features: Features, shares: Shares, mode: Mode) -> Features:
        raw, moments = platform_kernel().convolve(features, self.kernel[...], shares, self.resample)
        return Features(raw, *self.norm(moments, mode))


class VGGEncoder(nnx.Module):
    def __init__(self, config: ModelConfig, frame: FrameShape, rngs: nnx.Rngs) -> None:
        height, width, channels = frame
        self.blocks = nnx.List[Block]()
        for stage, (outputs, depth) in enumerate(zip(config.widths, config.depths, strict=True)):
            for block in range(depth):
                self.blocks.append(Block(channels, outputs, "pool" if stage and not block else None, rngs))
                channels = outputs
        stages = len(config.widths)
        shape = height >> stages, width >> stages, channels, config.encoding_size
        self.kernel = nnx.Param(small_normal(rngs.params(), shape))
        self.norm = BatchNorm(config.encoding_size)

    def __call__(self, frames: Frames, shares: Shares, mode: Mode) -> Float[Array, "frames encoding"]:
        kernel = platform_kernel()
        ones = jnp.ones(frames.shape[-1], frames.dtype)
        features = Features(kernel.pack(frames.astype(jnp.bfloat16) if mode.half else frames), ones, 0 * ones, slope=1)
        for block in self.blocks:
            features = block(features, shares, mode)
        features = kernel.max_pool(features)
        x = plain.activate(features._replace(raw=kernel.unpack(features.raw, len(frames))))
        x = jnp.tensordot(x, self.kernel[...], 3)
        scale, shift = self.norm(plain.moments(x, shares), mode)
        return jnp.tanh(x * scale + shift)


class VGGDecoder(nnx.Module):
    def __init__(self, config: ModelConfig, frame: FrameShape, rngs: nnx.Rngs) -> None:
        height, width, channels = frame
        stages = len(config.widths)
        shape = config.inference_width + config.state_size, height >> stages, width >> stages, config.widths[-1]
        self.kernel = nnx.Param(small_normal(rngs.params(), shape))
        self.norm = BatchNorm(config.widths[-1])
        # The encoder in reverse: each stage starts by upsampling and ends at the next one's width.
        layers: list[tuple[int, int, Resample]] = []
        for stage in reversed(range(stages)):
            inputs, depth = config.widths[stage], config.depths[stage]
            outputs = [inputs] * (depth - 1) + [(channels, *config.widths)[stage]]
            layers += [(inputs, size, None if block else "up") for block, size in enumerate(outputs)]
        self.blocks = nnx.List([Block(*layer, rngs) for layer in layers[:-1]])
        self.last_kernel = nnx.Param(small_normal(rngs.params(), (3, 3, *layers[-1][:2])))
        self.last_resample = layers[-1][2]

    def __call__(self, codes: Float[Array, "frames code"], mode: Mode) -> Frames:
        kernel = platform_kernel()
        shares = jnp.full(len(codes), 1 / len(codes), codes.dtype)
        x = jnp.tensordot(codes, self.kernel[...], 1)
        features = Features(
            kernel.pack(x.astype(jnp.bfloat16) if mode.half else x), *self.norm(plain.moments(x, shares), mode)
        )
        for block in self.blocks:
            features = block(features, shares, mode)
        raw, _ = kernel.convolve(features, self.last_kernel[...], shares, self.last_resample)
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
        self.mlp = MLP([config.inference_width + config.state_size, *config.widths[::-1], math.prod(frame)], rngs)
        self.frame = frame

    def __call__(self, codes: Float[Array, "frames code"], mode: Mode) -> Frames:
        return jax.nn.sigmoid(self.mlp(codes)).reshape(-1, *self.frame)
