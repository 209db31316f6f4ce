"""What a run needs of a video model. There is one for each objective."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.errors import require
from data_pipeline.heatmap import Frames
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import Split
from data_pipeline.transforms.direct import DirectTransform
from srvp_jax.forecasting.forecast import Forecaster
from srvp_jax.methods.video.generative import Generative
from srvp_jax.methods.video.quantile import QuantileModel
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.model.backbones import Pixel
from srvp_jax.training.devices import Devices
from srvp_jax.training.step import TrainState
from srvp_jax.training.stepper import Stepper


class VideoModel(Protocol):
    overfits: ClassVar[bool]
    """Whether its errors are so much smaller on the rows that it was trained on that they cannot calibrate it."""

    @property
    def renderer(self) -> Renderer: ...

    def initial_states(self) -> list[TrainState]:
        """One for each network."""
        ...

    def stepper(self, history: Panel, split: Split, devices: Devices, states: list[TrainState], step: int) -> Stepper:
        """For the steps that follow `step` finished ones."""
        ...

    def forecasters(self, states: Sequence[TrainState]) -> tuple[Forecaster, Forecaster]:
        """Before calibration: one for the user, and a cheaper one that has not seen the validation span."""
        ...

    def predicted_frames(self, states: Sequence[TrainState], panel: Panel, origin: int) -> Frames: ...

    def latent_states(
        self, states: Sequence[TrainState], panel: Panel, origins: Origins
    ) -> tuple[Float[np.ndarray, "origins places state"], pd.Index]: ...


_MODELS: dict[str, Callable[[Renderer], VideoModel]] = {"elbo": Generative, "pinball": QuantileModel}


def model_of(renderer: Renderer) -> VideoModel:
    config, parts = (
        renderer.config,
        (isinstance(renderer.transform, DirectTransform), isinstance(renderer.backbone, Pixel)),
    )
    require(
        set(parts) == {config.model.objective == "pinball"},
        f"The {config.model.objective} objective, the {config.video.encoding} encoding and the {config.model.network} "
        "backbone do not go together. For series that are not prices, configs/series.py has the pinball objective, "
        "and configs/seasonal.py has SRVP.",
    )
    return _MODELS[config.model.objective](renderer)
