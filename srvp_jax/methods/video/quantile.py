"""The model that is trained on its forecasts: an ensemble of QuantileVideo networks.

The first member never sees the validation span, so it alone chooses the checkpoint and gives calibration its errors.
The others learn from every row, since the last rows say most about the next. Users get the mean of all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import ClassVar

import jax
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Float

from data_pipeline.heatmap import Frames
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import Split
from data_pipeline.transforms.direct import ClipSource, DirectTransform, Inputs, PerClip, Pixels
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast, Forecaster
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.model.backbones import Pixel
from srvp_jax.model.pixels import Dropout
from srvp_jax.model.platform import compiler_options
from srvp_jax.model.quantiles import UNKNOWN, Examples, Pinball, QuantileVideo
from srvp_jax.training.devices import Devices
from srvp_jax.training.step import TrainState, initial_state
from srvp_jax.training.stepper import Stepper

FULL_BATCH_STEPS = 24
"""Beyond this horizon a batch has fewer series, so that a step costs about the same."""
MORE_PASSES = 1, 2, 4, 8
"""The members' factors on the passes. More weight decay holds the later ones back, and their errors differ more."""
SHAPE_ROWS = 32
"""Of the blank panel that shows the shapes of a transform's inputs."""
VALUES_AT_ONCE = 2**13
"""Pixels times steps, in a call that forecasts. All calls have one shape, so they compile once and round alike."""


@cache
def _compiled(function: Callable) -> Callable:
    """Not on import: asking for the platform starts JAX, which several hosts must first agree on."""
    return jax.jit(function, static_argnums=0, compiler_options=compiler_options())


def _quantiles(graph: nnx.GraphDef, params: nnx.State, inputs: Inputs, patches: jax.Array) -> jax.Array:
    return nnx.merge(graph, params)(inputs, patches)


def _state(graph: nnx.GraphDef, params: nnx.State, inputs: Inputs, patches: jax.Array) -> jax.Array:
    return nnx.merge(graph, params).encode(inputs, patches, Dropout(None, 0))[0]


@lru_cache(maxsize=1)
def _source(model: QuantileModel, panel: Panel) -> ClipSource:
    _source.cache_clear()  # Two at once would double the memory.
    return model.transform.source(panel, model.pixels)


class Draws:
    """Draws clips whose targets lie before row `stop`. Later origins are likelier, and so are fuller frames."""

    def __init__(self, source: ClipSource, stop: int) -> None:
        self.source, self.stop, self.shown = source, stop, source.present[: stop - 1].sum(axis=-1)
        self.odds = (self.shown * np.sqrt(np.arange(stop - 1))[:, None]).cumsum()

    def __call__(self, rng: np.random.Generator, count: int) -> Examples:
        origins, patches = np.divmod(self.odds.searchsorted(rng.random(count) * self.odds[-1]), self.shown.shape[1])
        inputs, (targets, costs) = self.source.inputs(patches, origins), self.source.targets(patches, origins)
        early = origins[:, None] + np.arange(1, targets.shape[1] + 1) < self.stop
        weights = (np.isfinite(targets) & early[..., None] & inputs.present[:, None]) * costs[:, None]
        return Examples(inputs, patches, np.where(weights > 0, targets, 0), weights / (weights.mean() or 1))


@dataclass(frozen=True, eq=False)
class QuantileModel:
    renderer: Renderer
    overfits: ClassVar[bool] = True

    @property
    def transform(self) -> DirectTransform:
        assert isinstance(self.renderer.transform, DirectTransform)
        return self.renderer.transform

    @cached_property
    def pixels(self) -> Pixels:
        return self.renderer.heatmap.series_of_pixel.reshape(self.renderer.layout.patches, -1)

    @cached_property
    def _networks(self) -> list[QuantileVideo]:
        config, backbone, first = self.renderer.config, self.renderer.backbone, np.zeros(1, int)
        assert isinstance(backbone, Pixel)
        table = pd.DataFrame(1.0, pd.date_range("2000", periods=SHAPE_ROWS), self.renderer.layout.series)
        like = self.transform.source(Panel(table, config.task), self.pixels).inputs(first, first)
        rngs = nnx.Rngs(config.train.seed)
        return [
            QuantileVideo(backbone, like, len(self.pixels), QUANTILE_LEVELS, rngs) for _ in range(config.model.members)
        ]

    @cached_property
    def graph(self) -> nnx.GraphDef:
        return nnx.graphdef(self._networks[0])

    def initial_states(self) -> list[TrainState]:
        return [initial_state(network) for network in self._networks]

    def stepper(self, history: Panel, split: Split, devices: Devices, states: list[TrainState], step: int) -> Stepper:
        config, horizon, pixels = self.renderer.config, history.task.horizon, self.pixels.shape[1]
        size = config.train.batch_size * min(1, 2 * FULL_BATCH_STEPS / (FULL_BATCH_STEPS + horizon))
        clips = max(round(size / pixels / devices.mesh.size), 1) * devices.mesh.size
        stops = [split.validation_start] + [len(history)] * (len(states) - 1)
        draws = [Draws(_source(self, history), stop) for stop in stops]
        # More passes would teach the network these rows by heart. Made-up series fill the rest of the batches.
        # Series move together, so a row's first value teaches more than the others, and counts twice.
        values = history.observed[: stops[0]].sum() + history.observed[: stops[0]].any(axis=1).sum()
        real = config.train.passes * values / (config.train.steps * clips * pixels)
        shares = np.minimum(real * np.resize(MORE_PASSES, len(states)), 1)
        made_up = self.transform.made_up(history, pixels) if real < 1 else None
        others = made_up and Draws(made_up, len(made_up.present) - horizon)

        def batch(step: int, member: int) -> Examples:
            rng = np.random.default_rng([config.train.seed, member, step])
            count = rng.binomial(clips, shares[member]) if others else clips
            parts = [draws[member](rng, count)] if count else []
            if others and count < clips:
                made = others(rng, clips - count)
                inputs = made.inputs._replace(calendar=np.zeros_like(made.inputs.calendar))
                parts.append(made._replace(inputs=inputs, patches=np.full_like(made.patches, UNKNOWN)))
            return jax.tree.map(lambda *arrays: _narrow(np.concatenate(arrays)[devices.share(clips)]), *parts)

        def load() -> Iterator[list[Examples]]:
            return ([batch(at, member) for member in range(len(states))] for at in range(step, config.train.steps))

        decays = np.sqrt(shares / shares[0]).tolist() if others else ()
        return Stepper(config, self.graph, Pinball(), batch(0, 0), load, devices, states, step, decays)

    def forecasters(self, states: Sequence[TrainState]) -> tuple[Forecaster, Forecaster]:
        return QuantileForecaster(self, states), QuantileForecaster(self, states[:1])

    def in_calls(self, panel: Panel, origins: Origins) -> Iterator[tuple[ClipSource, PerClip, PerClip, int]]:
        """Every patch at every origin, in calls of one size, with the number of clips that are not padding."""
        (count, pixels), source = self.pixels.shape, _source(self, panel)
        size = max(VALUES_AT_ONCE // (pixels * max(panel.task.horizon, FULL_BATCH_STEPS)), 1)
        for first in range(0, len(origins) * count, size):
            clips = np.arange(first, min(first + size, len(origins) * count))
            rows, patches = np.divmod(np.resize(clips, size), count)
            yield source, patches, origins[rows], len(clips)

    def by_series(self, parts: list[np.ndarray]) -> Float[np.ndarray, "origins series *any"]:
        """From [clips, pixels, ...] for each call."""
        joined = np.concatenate(parts).reshape(-1, self.pixels.size, *parts[0].shape[2:])
        return joined[:, np.argsort(self.pixels.ravel())[-len(self.renderer.layout.series) :]]

    def predicted_frames(self, states: Sequence[TrainState], panel: Panel, origin: int) -> Frames:
        """Those of the median."""
        rows, table = panel.future_rows(np.array([origin]))[0], panel.table.astype(float)
        (median,) = QuantileForecaster(self, states).forecast(panel, np.array([origin])).point
        table.iloc[rows] = panel.target.levels(panel.levels[: origin + 1], median)
        return self.renderer.render(replace(panel, table=table), rows).swapaxes(0, 1)

    def latent_states(
        self, states: Sequence[TrainState], panel: Panel, origins: Origins
    ) -> tuple[Float[np.ndarray, "origins series state"], pd.Index]:
        """The last member's, at each series' pixel."""
        parts = [
            np.asarray(_compiled(_state)(self.graph, states[-1].params, source.inputs(patches, rows), patches))[:count]
            for source, patches, rows, count in self.in_calls(panel, origins)
        ]
        return self.by_series(parts), pd.Index(self.renderer.layout.series, name="series")


def _narrow(array: np.ndarray) -> np.ndarray:
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)


@dataclass(frozen=True, eq=False)
class QuantileForecaster:
    model: QuantileModel
    states: Sequence[TrainState]

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        parts, members = [], [jax.device_put(state.params) for state in self.states]
        for source, patches, rows, count in self.model.in_calls(panel, origins):
            inputs = jax.device_put(source.inputs(patches, rows))
            each = [_compiled(_quantiles)(self.model.graph, params, inputs, patches) for params in members]
            quantiles = np.sort(np.mean(each, axis=0))  # Sorting quantiles that cross can only lower their loss.
            parts.append(source.values(quantiles, patches, rows)[:count].swapaxes(1, 2))
        return Forecast.from_quantiles(self.model.by_series(parts).swapaxes(1, 2)).floored(panel, origins)
