"""A run's settings. The defaults are the paper's Video-Full. Imports nothing heavy, so that `--help` is quick."""

import dataclasses
import runpy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import TypeAdapter, ValidationError

from data_pipeline.errors import UserError, require
from data_pipeline.settings import DataConfig, LayoutConfig, TaskConfig, require_positive

_PACKAGE = Path(__file__).parent
# A wheel carries the presets inside the package; a checkout keeps them beside it.
PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class VideoConfig:
    """How series become frames."""

    encoding: str = "paper"
    """The transform. A tile shows the change (`paper`), a return and its volatility (`daily`), or a departure from
    recent seasons (`seasonal`). `profiles` gives the pinball objective recent rows, seasons and covariates, and
    `returns` a volatility model's forecast to correct."""
    size: int = 64
    """The side in pixels of a frame of 3x3 tiles or more. With fewer tiles, frames are smaller."""


@dataclass(frozen=True)
class ModelConfig:
    """The network and its sizes."""

    objective: Literal["elbo", "pinball"] = "elbo"
    """`elbo`: the paper's SRVP, which samples frames. `pinball`: a network that is trained on its quantiles."""
    network: str = "vgg"
    """The backbone, which encodes and decodes a frame: `vgg`, or `mlp`, which sees the grey levels as a vector. For
    the pinball objective: `pixel`, or `linear`, which leaves only the linear path."""
    widths: tuple[int, ...] = (64, 128, 256, 512)
    """The channels of each VGG stage, or the hidden widths of the MLP or of `pixel`'s residual blocks."""
    depths: tuple[int, ...] = (2, 2, 3, 3)
    """The convolution blocks in each VGG stage."""
    encoding_size: int = 128
    """The size of an encoded frame; for `pixel`, of the code of a target row."""
    state_size: int = 50
    """The size of the state y."""
    noise_size: int = 50
    """The size of the random variable z."""
    inference_width: int = 256
    """The size of the content w, and the width of the LSTM and of the MLP that infers the first state."""
    dynamics_width: int = 512
    """The width of the prior's MLP and the residual's."""
    obs_scale: float = 0.8
    """The standard deviation of a pixel around its prediction."""
    shared: bool = True
    """Whether one model serves every patch of the layout, or each has its own."""
    members: int = 3
    """For the pinball objective: the networks whose quantiles are averaged. All but the first learn from the
    validation span too."""
    dropout: float = 0.1
    """For the pinball objective: the share of hidden units that a step drops."""

    def __post_init__(self) -> None:
        sizes = "encoding_size", "state_size", "noise_size", "inference_width", "dynamics_width", "obs_scale"
        require_positive("model", self, *sizes, "members")
        require(0 <= self.dropout < 1, "--model.dropout must be at least 0 and below 1.")
        require(min(self.widths + self.depths, default=0) > 0, "--model.widths and --model.depths must be above zero.")
        require(
            self.network != "vgg" or len(self.widths) == len(self.depths),
            "--model.widths and --model.depths must give the same number of stages.",
        )

    @property
    def code_size(self) -> int:
        """What a decoder is given: the content w and the state y."""
        return self.inference_width + self.state_size

    @property
    def smallest_frame(self) -> int:
        return 2 ** len(self.widths) if self.network == "vgg" else 1


@dataclass(frozen=True)
class TrainConfig:
    """The optimisation."""

    steps: int = 3000
    """The number of Adam steps."""
    batch_size: int = 128
    """The clips in a step, over all devices. For the pinball objective, the pixels of all its clips."""
    run_length: int = 4
    """The most consecutive windows in a stretch. Stretches are shortened until a batch holds at least eight."""
    decoded_frames: int | None = None
    """Decode only this many of a clip's frames, drawn at random, for a cheaper estimate of the loss. Default: all."""
    learning_rate: float = 3e-3
    """Adam's peak rate. It rises linearly over the warm-up, then falls along a cosine."""
    weight_decay: float = 0.0
    """Each step shrinks the weights by this times the learning rate, as in AdamW."""
    passes: float = 6
    """For the pinball objective: about the most passes of the first network over the data. Made-up series fill the
    rest of the batches. Of each four networks, the others make two, four and eight times as many passes, and their
    weight decay grows by the root of that."""
    warmup_share: float = 0.15
    """The share of the steps that warm up. At least 30 do."""
    clip_norm: float = 1000.0
    """Gradients with a larger global norm are scaled down to it."""
    nll_weight: float = 1.0
    """In SRVP's loss, the weight of the frames' negative log-likelihood."""
    kl_y_weight: float = 1.0
    """The weight of the first state's KL divergence from its prior."""
    kl_z_weight: float = 1.0
    """The weight of the KL divergence of each step's random variable from its prior."""
    residual_norm_weight: float = 1.0
    """The weight of the size of the residual steps."""
    kl_warmup_share: float = 0.0
    """The share of the steps over which both KL weights rise linearly from zero."""
    warm_start: str | None = None
    """A run whose best weights to start from. It must not have seen the test span's dates."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The type of the convolutions' inputs; weights and statistics stay float32. `auto` takes the faster one."""
    seed: int = 0
    """Seeds the weights, the batches and the forecasts' draws."""
    log_every: int = 50
    """The steps between lines of metrics.jsonl."""
    checkpoint_every: int = 250
    """The steps between checkpoints. Each is scored on the validation span."""

    def __post_init__(self) -> None:
        counts = "steps", "batch_size", "run_length", "learning_rate", "clip_norm", "log_every", "checkpoint_every"
        require_positive("train", self, *counts)
        require(self.decoded_frames is None or self.decoded_frames > 0, "--train.decoded_frames must be above zero.")
        require(
            self.weight_decay >= 0 and self.passes > 0,
            "--train.passes must be above zero, and --train.weight_decay not below.",
        )
        require(0 <= self.warmup_share < 1, "--train.warmup_share must be at least 0 and below 1.")
        require(0 <= self.seed < 2**32, "--train.seed must lie between 0 and 2**32 - 1.")
        require(0 <= self.kl_warmup_share <= 1, "--train.kl_warmup_share must lie between 0 and 1.")
        for term, weight in self.loss_weights(self.steps).items():
            require(0 <= weight < float("inf"), f"--train.{term}_weight must be finite, and not negative.")

    def loss_weights(self, step: int) -> dict[str, float]:
        """By the terms' names, for the step that follows `step` finished ones."""
        warm = min(step / (self.kl_warmup_share * self.steps), 1) if self.kl_warmup_share else 1
        kl = {"kl_y": warm * self.kl_y_weight, "kl_z": warm * self.kl_z_weight}
        return {"nll": self.nll_weight, **kl, "residual_norm": self.residual_norm_weight}


@dataclass(frozen=True)
class ForecastConfig:
    """How futures are sampled."""

    samples: int = 128
    """The futures drawn at each origin. With 0, training stores no test forecasts."""
    validation_samples: int = 16
    """The futures drawn at each past origin, to score a checkpoint or to calibrate."""
    calibrate: bool = True
    """Reshape the samples like the model's past errors."""
    calibration_start: int = 100
    """Errors count from this many origins before the end of the rows for fitting."""
    calibration_memory: float = 125
    """The half-life, in rows, of an error's weight."""
    calibration_stride: int = 1
    """The rows between the origins whose errors count. A prime number visits every hour and weekday."""
    calibration_prior: float = 0.0
    """Calibration starts as if the forecasts had been right at this many origins, so a few errors move them little."""
    width_trust: float = 0.0
    """From 0 to 1: how far the width of a forecast follows the samples, and not the encoding's own estimate."""
    bias_trust: float = 0.0
    """From 0 to 1: how much of the median of past errors is added. With 0, calibration leaves the point alone."""

    def __post_init__(self) -> None:
        require(self.samples >= 0, "--forecast.samples cannot be negative.")
        require_positive("forecast", self, "validation_samples", "calibration_start", "calibration_memory")
        require_positive("forecast", self, "calibration_stride")
        require(
            0 <= self.calibration_prior < float("inf"), "--forecast.calibration_prior must be finite, and not negative."
        )
        for name in "width_trust", "bias_trust":
            require(0 <= getattr(self, name) <= 1, f"--forecast.{name} must lie between 0 and 1.")

    @property
    def draws(self) -> int:
        return self.samples or ForecastConfig.samples


_ONLY_SRVP = {
    "video": "size",
    "model": "depths noise_size inference_width obs_scale shared",
    "train": "run_length decoded_frames nll_weight kl_y_weight kl_z_weight residual_norm_weight kl_warmup_share",
    "forecast": "validation_samples width_trust",
}
"""Stored runs of the quantile network hold these at their defaults, and a new default would refuse them."""


@dataclass(frozen=True)
class Config:
    data: DataConfig = field(default_factory=DataConfig)
    task: TaskConfig = field(default_factory=TaskConfig)
    layout: LayoutConfig = field(default_factory=LayoutConfig)
    video: VideoConfig = field(default_factory=VideoConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    forecast: ForecastConfig = field(default_factory=ForecastConfig)

    def __post_init__(self) -> None:
        unit = self.model.smallest_frame
        require(
            self.video.size > 0 and self.video.size % unit == 0,
            f"--video.size must be a multiple of {unit}, as each of the model's stages halves it.",
        )
        if self.model.objective == "pinball":
            foreign = [
                f"--{section}.{name}"
                for section, names in _ONLY_SRVP.items()
                for name in names.split()
                if getattr(getattr(self, section), name) != getattr(type(getattr(self, section)), name)
            ]
            foreign += ["--layout.kind deepinsight"] * (self.layout.kind == "deepinsight")
            foreign += ["--train.precision bfloat16"] * (self.train.precision == "bfloat16")
            require(
                not foreign,
                f"Only SRVP has {', '.join(foreign)}, and this config trains the quantile network. For SRVP, use "
                "configs/seasonal.py in place of series.py, or configs/daily_srvp.py in place of daily.py.",
            )

    @property
    def frame_activations(self) -> int:
        """The numbers in the first layer's output for one frame: a measure of the model's size."""
        return self.model.widths[0] * (self.video.size**2 if self.model.network == "vgg" else 1)

    @property
    def classes(self) -> list[type | None]:
        """The backbone and the transform, where they are the user's own."""
        return [
            name.kind if isinstance(name, ClassName) else None for name in (self.model.network, self.video.encoding)
        ]

    def with_classes(self, backbone: type | None, transform: type | None) -> Config:
        """A stored config, with the classes that it names."""
        config = self
        for section, name, kind in ("model", "network", backbone), ("video", "encoding", transform):
            if kind and kind.__name__ == getattr(getattr(self, section), name):
                config = config.override(**{section: {name: kind}})
        return config

    def override(self, **sections: dict[str, Any]) -> Config:
        """A copy with some fields changed, as in `config.override(train={"steps": 500})`."""
        changed = {}
        for name, fields in sections.items():
            require(name in vars(self), f"A config has no section {name}, only {', '.join(vars(self))}.")
            section = getattr(self, name)
            changed[name] = dataclasses.replace(section, **{k: _typed(section, name, k, v) for k, v in fields.items()})
        return dataclasses.replace(self, **changed)


class ClassName(str):
    """A user's class as a setting. It is stored and compared as its name, and is never imported by that name."""

    kind: type

    @classmethod
    def of(cls, kind: type) -> ClassName:
        name = cls(kind.__name__)
        name.kind = kind
        return name


def class_named[T](name: str, kinds: Mapping[str, type[T]], role: str) -> type[T]:
    require(
        isinstance(name, ClassName) or name in kinds,
        f"There is no {role} {name}, only {', '.join(kinds)}. If it is a class of your own, pass the class, as in "
        f"load_run(path, {role}={name}).",
    )
    return name.kind if isinstance(name, ClassName) else kinds[name]


def _typed(section: Any, section_name: str, name: str, value: Any) -> Any:
    """The value as its field's type, such as a tuple for a list, so that a config equals its stored copy."""
    types = get_type_hints(type(section))
    require(name in types, f"A config has no field {section_name}.{name}.")
    if isinstance(value, type) and name in ("network", "encoding"):
        return ClassName.of(value)
    try:
        return TypeAdapter(types[name]).validate_python(str(value) if isinstance(value, Path) else value)
    except ValidationError as error:
        raise UserError(f"{section_name}.{name} cannot be {value!r}. {error.errors()[0]['msg']}.") from error


def load_config(name: str | Path) -> Config:
    """The config of a preset such as `quick`, or of a Python file that defines `get_config()`."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.py"))}
    path = presets.get(str(name), Path(name))
    require(path.is_file(), f"The config {name} is neither a file nor one of {', '.join(presets)}.")
    try:
        config = runpy.run_path(str(path))["get_config"]()
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"The config {path} failed in or before get_config(): {type(error).__name__}: {error}"
        ) from error
    require(isinstance(config, Config), f"get_config() in {path} must return a srvp_jax.config.Config.")
    return config
