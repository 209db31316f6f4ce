"""What encodes and decodes a frame, around the latent dynamics."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from flax import nnx

from srvp_jax.config import Config, ModelConfig
from srvp_jax.model.networks import FrameShape, MLPDecoder, MLPEncoder, VGGDecoder, VGGEncoder
from srvp_jax.model.pixels import NoDecoder, PixelDecoder, PixelEncoder, Sizes
from srvp_jax.model.tiles import Tiling

PAPER_TILES = 3


@dataclass(frozen=True)
class Backbone(ABC):
    config: ModelConfig
    frame: FrameShape
    """Height, width and channels."""
    tiling: Tiling | None = None
    """If it is given, every frame is flat within its tiles."""

    @staticmethod
    def pixels(tiles: int, config: Config) -> int:
        """The length of a frame's side that has this many tiles."""
        return tiles

    @abstractmethod
    def encoder(self, rngs: nnx.Rngs) -> nnx.Module:
        """Called with `Frames` from 0 to 1, their `Shares` and the `Mode`. Gives `encoding_size` numbers for each."""

    @abstractmethod
    def decoder(self, rngs: nnx.Rngs) -> nnx.Module:
        """Called with codes of `code_size` numbers and the `Mode`. Gives a frame from 0 to 1 for each."""


class Vgg(Backbone):
    """The paper's."""

    @staticmethod
    def pixels(tiles: int, config: Config) -> int:
        """Tiles keep their size, as far as the stages allow."""
        size, unit = config.video.size, config.model.smallest_frame
        return min(size, -(-size * tiles // (PAPER_TILES * unit)) * unit)

    def encoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return VGGEncoder(self.config, self.frame, rngs, self.tiling)

    def decoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return VGGDecoder(self.config, self.frame, rngs)


class Mlp(Backbone):
    """For frames that are mere vectors."""

    def encoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return MLPEncoder(self.config, self.frame, rngs)

    def decoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return MLPDecoder(self.config, self.frame, rngs)


@dataclass(frozen=True)
class Pixel(Backbone):
    """For the pinball objective. It keeps a state for each pixel, and is called as `model/pixels.py` shows."""

    sizes: Sizes = Sizes(0, 0, 0, ())  # noqa: RUF009 (a tuple)

    def encoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return PixelEncoder(self.config, self.sizes, rngs)

    def decoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return PixelDecoder(self.config, self.sizes, rngs)


class Linear(Pixel):
    """Decodes nothing, which leaves the linear path alone."""

    def decoder(self, rngs: nnx.Rngs) -> nnx.Module:
        return NoDecoder()


BACKBONES: dict[str, type[Backbone]] = {"vgg": Vgg, "mlp": Mlp, "pixel": Pixel, "linear": Linear}
