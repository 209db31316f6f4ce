"""The paper's model: SRVP, trained on clips of frames by the evidence lower bound, and sampled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import jax
import joblib
import numpy as np
import pandas as pd
from flax import nnx
from jax import Array
from jaxtyping import Float, UInt8

from data_pipeline.batches import load_batches
from data_pipeline.heatmap import Frames
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import Split
from data_pipeline.windows import Windows, stretch_length
from srvp_jax.forecasting.forecast import Forecaster
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.sampled import SampledForecaster
from srvp_jax.methods.video.sampler import Sampler
from srvp_jax.model.layers import Mode
from srvp_jax.model.loss import Clips, Elbo
from srvp_jax.model.platform import compiler_options
from srvp_jax.model.srvp import SRVP
from srvp_jax.training.devices import Devices
from srvp_jax.training.step import TrainState, initial_state
from srvp_jax.training.stepper import Stepper
from srvp_jax.versions import key_of

CLIP_ACTIVATIONS = 2**21
"""In a call that infers states: the clips times a frame's activations."""


def _last_state(
    graph: nnx.GraphDef, params: nnx.State, statistics: nnx.State, clips: UInt8[Array, "time clips *frame"]
) -> Array:
    network, frames = nnx.merge(graph, params, statistics), clips.reshape(-1, *clips.shape[2:]) / np.float32(255)
    encodings = network.encoder(frames, np.zeros(len(frames), np.float32), Mode()).reshape(*clips.shape[:2], -1)
    no_noise = np.zeros((), np.float32)
    return network.observe(encodings, no_noise, no_noise).states[-1]


@dataclass(frozen=True, eq=False)
class Generative:
    renderer: Renderer
    overfits: ClassVar[bool] = False

    @cached_property
    def graph(self) -> nnx.GraphDef:
        """The structure that the networks share."""
        return nnx.graphdef(self._networks[0])

    @cached_property
    def _networks(self) -> list[SRVP]:
        renderer, rngs = self.renderer, nnx.Rngs(self.renderer.config.train.seed)
        return [SRVP(renderer.backbone, renderer.config.task, rngs) for _ in renderer.patches_of_models]

    def initial_states(self) -> list[TrainState]:
        return [initial_state(network) for network in self._networks]

    def stepper(self, history: Panel, split: Split, devices: Devices, states: list[TrainState], step: int) -> Stepper:
        training = history.rows(0, split.validation_start)
        renderer, task, train = self.renderer, self.renderer.config.task, self.renderer.config.train
        window, starts = task.context + task.horizon, split.clip_starts
        length = stretch_length(train.batch_size, min(train.run_length, len(starts) // 2), devices.mesh.size)
        count = train.batch_size // length
        windows = Windows(starts, window, length, count, renderer.patches_of_models, train.seed, devices.share(count))
        frame = renderer.backbone.frame

        def load() -> Iterator[list[Clips]]:
            # The numbers stand for the transform, whose code may be the user's own.
            numbers, heatmap = renderer.transform.encode(training), renderer.heatmap
            key, steps = key_of(training, heatmap.layout, frame, joblib.hash(numbers)), range(step, train.steps)
            loaded = load_batches(renderer.config.data.loader, key, lambda: heatmap.paint(numbers), windows, steps)
            known = np.isfinite(numbers).all(axis=-1) & np.isfinite(training.outcomes)
            return (
                list(map(Clips, frames, map(heatmap.shown, known[rows], patches, strict=True), strict=True))
                for (patches, frames), (_, rows) in zip(loaded, map(windows.batch, steps), strict=True)
            )

        shape = *windows.batch(0)[1][0].shape, *frame
        blank = Clips(np.zeros(shape, np.uint8), np.ones((*shape[:-1], 1), bool))
        objective = Elbo(window, min(train.decoded_frames or window, window))
        return Stepper(renderer.config, self.graph, objective, blank, load, devices, states, step)

    def sampler(self, states: Sequence[TrainState]) -> Sampler:
        return Sampler(self.renderer, self.graph, [(state.params, state.statistics) for state in states])

    def forecasters(self, states: Sequence[TrainState]) -> tuple[Forecaster, Forecaster]:
        sampler, config = self.sampler(states), self.renderer.config.forecast
        return SampledForecaster(sampler, config.draws, True), SampledForecaster(sampler, config.validation_samples)

    def latent_states(
        self, states: Sequence[TrainState], panel: Panel, origins: Origins
    ) -> tuple[Float[np.ndarray, "origins patches state"], pd.Index]:
        """The state y at the last context frame, with the first state and each z at its posterior mean."""
        config, video = self.renderer.config, self.renderer.render(panel)
        size = min(len(origins), max(CLIP_ACTIVATIONS // config.frame_activations, 1))
        # Whole batches, so that one program is compiled.
        rows = np.resize(origins, (-(-len(origins) // size), 1, size)) + np.arange(1 - panel.task.context, 1)[:, None]
        infer = jax.jit(partial(_last_state, self.graph), compiler_options=compiler_options())
        patches = [
            np.concatenate([infer(state.params, state.statistics, video[patch, r]) for r in rows])
            for state, own in zip(states, self.renderer.patches_of_models, strict=True)
            for patch in own
        ]
        return np.stack(patches, axis=1)[: len(origins)], pd.RangeIndex(len(patches), name="patch")

    def predicted_frames(self, states: Sequence[TrainState], panel: Panel, origin: int) -> Frames:
        """The median of the futures."""
        renderer, origins = self.renderer, np.array([origin])
        samples, video = renderer.config.forecast.validation_samples, renderer.render(panel)
        (futures,) = self.sampler(states).futures(video, panel.dates, origins, samples, whole_frames=True)
        return np.rint(np.median(futures, axis=0) * renderer.heatmap.mask).astype(np.uint8)
