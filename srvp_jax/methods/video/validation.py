"""Scores checkpoints on the validation span, at a cost that does not grow with the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import Split
from srvp_jax.forecasting.forecast import DECILES, quantile_loss
from srvp_jax.methods.calibration import corrected, histogram, normal_scores_of
from srvp_jax.methods.video.models import VideoModel
from srvp_jax.training.step import TrainState

MOST_ORIGINS = 512
MOST_FORECASTS = 2**15
"""Origins times series."""


@dataclass(frozen=True, eq=False)
class Validation:
    model: VideoModel
    history: Panel
    split: Split

    @cached_property
    def origins(self) -> Origins:
        """All of the span's, or a fixed draw of those with an outcome. A stride could keep to one hour of the day."""
        origins, most = self.split.validation_origins, min(MOST_ORIGINS, MOST_FORECASTS // len(self.history.series))
        if len(origins) <= most:
            return origins
        observed = np.isfinite(self.history.outcomes).any(axis=1)[self.history.future_rows(origins)].any(axis=1)
        return np.sort(np.random.default_rng(0).permutation(origins[observed])[:most])

    @property
    def terms(self) -> dict[str, float]:
        calibrated = self.model.renderer.config.forecast.calibrate
        return {"validation_origins": len(self.origins), "validation_calibrated": int(calibrated)}

    def loss(self, states: Sequence[TrainState]) -> float:
        """The quantile loss of the forecasts as a user gets them. Their calibration is from these origins' errors."""
        history, config = self.history, self.model.renderer.config.forecast
        actual = history.outcomes[history.future_rows(self.origins)]
        forecast = self.model.forecasters(states)[1].forecast(history, self.origins)
        if config.calibrate:
            forecast = corrected(forecast, [histogram(normal_scores_of(forecast, actual, self.origins))], config)
        deviation = pd.DataFrame(history.values[: self.split.validation_start]).std(ddof=0).to_numpy()
        losses = quantile_loss(actual, forecast.floored(history, self.origins).at(DECILES))
        return float((losses / np.where(deviation > 0, deviation, np.inf))[np.isfinite(actual)].mean())
