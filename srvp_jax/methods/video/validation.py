"""Scores checkpoints on the validation span, at a cost that does not grow with the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flax import nnx

from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import Split
from srvp_jax.forecasting.forecast import Forecast, quantile_loss
from srvp_jax.methods.video.forecaster import Contexts
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.sampler import Sampler
from srvp_jax.training.step import TrainState

MOST_ORIGINS = 512
MOST_FORECASTS = 2**15
"""Origins times series."""


@dataclass(frozen=True, eq=False)
class Validation:
    renderer: Renderer
    graph: nnx.GraphDef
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
    def drawn(self) -> int | None:
        """The number of origins, where they are not all of the span's."""
        return len(self.origins) if len(self.origins) < len(self.split.validation_origins) else None

    def loss(self, states: Sequence[TrainState]) -> float:
        """The quantile loss of the model's own forecasts, before any calibration."""
        return self._loss(Sampler(self.renderer, self.graph, [(state.params, state.statistics) for state in states]))

    @cached_property
    def _loss(self) -> Callable[[Sampler], float]:
        """What passes over all rows is done once, for every checkpoint."""
        history, samples = self.history, self.renderer.config.forecast.validation_samples
        contexts, actual = (
            Contexts(self.renderer, history, self.origins),
            history.outcomes[history.future_rows(self.origins)],
        )
        deviation = np.nanstd(history.values[: self.split.validation_start], axis=0)

        def loss(sampler: Sampler) -> float:
            quantiles = Forecast.from_samples(contexts.samples(sampler, samples)).quantiles
            assert quantiles is not None
            losses = quantile_loss(actual, quantiles) / np.where(deviation > 0, deviation, np.inf)
            return float(losses[np.isfinite(actual)].mean())

        return loss
