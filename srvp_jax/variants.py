"""The paper's variants. Each says how it differs from Video-Full, so it applies to a config of any size."""

from collections.abc import Callable

from srvp_jax.config import Config


def _per_pixel(config: Config) -> float:
    """The `obs_scale` at which a series' single pixel weighs as much in the loss as its whole tile does."""
    return config.model.obs_scale * 3 / config.video.size


def shuffled(config: Config) -> Config:
    return config.override(layout={"kind": "shuffled"})


def independent(config: Config) -> Config:
    return config.override(layout={"patch": 1}, model={"shared": False})


def deepinsight(config: Config) -> Config:
    return config.override(layout={"kind": "deepinsight"}, model={"obs_scale": _per_pixel(config)})


def vector(config: Config) -> Config:
    widths = (config.model.inference_width,) * 2
    return config.override(model={"network": "mlp", "widths": widths, "obs_scale": _per_pixel(config)})


VARIANTS: dict[str, Callable[[Config], Config]] = {
    "Video-Full": lambda config: config,
    "Video-Shuffled": shuffled,
    "Video-Ind": independent,
    "Video-DeepInsight": deepinsight,
    "Vector": vector,
}
