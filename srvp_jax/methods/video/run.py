"""A stored run. Opening one executes none of its content, and imports JAX only once something must be computed."""

import dataclasses
import logging
import zipfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import UInt8

from data_pipeline.cache import replacing
from data_pipeline.encodings import ENCODINGS
from data_pipeline.errors import require, require_local
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from srvp_jax.console import working
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.calibration import Errors
from srvp_jax.methods.video.folder import Description, RunFolder, fingerprint
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.versions import code_key

if TYPE_CHECKING:
    from srvp_jax.methods.video.forecaster import VideoForecaster

log = logging.getLogger(__name__)

Film = UInt8[np.ndarray, "frames patches height width channels"]


def renderer_of(description: Description) -> Renderer:
    config = description.config
    return Renderer(config, description.layout, ENCODINGS[config.video.encoding](**description.encoding))


class Run:
    """A run folder at one checkpoint: `step`, or else the best on the validation span."""

    def __init__(self, path: str | Path, step: int | None = None) -> None:
        require_local(Path(path))
        self.path = Path(path).resolve()
        self._folder = RunFolder(Path(path).absolute())
        self._description = self._folder.description()
        with self._folder.reading("run.json"):
            self.config, self.renderer = self._description.config, renderer_of(self._description)
        self.steps = self._folder.steps()
        self.step = self._folder.best_step() if step is None else step
        require(self.step in self.steps, f"{path} has no checkpoint of step {step}, only of {self.steps}.")
        self.name = self.path.name if step is None else f"{self.path.name}@{step}"

    def __repr__(self) -> str:
        return f"Run({self.path.name!r}, step {self.step} of {self.steps})"

    def at(self, step: int) -> "Run":
        return Run(self.path, step)

    @cached_property
    def panel(self) -> Panel:
        """The data that the run was given, test span included."""
        return Panel(self._folder.table(), self.config.task)

    @cached_property
    def history(self) -> Panel:
        """The rows that it was fitted and selected on."""
        return self.panel.rows(0, self._description.history_rows)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """metrics.jsonl, with a row for each step that was logged."""
        return pd.DataFrame(self._folder.metrics() or {"step": []}).groupby("step").last()

    @cached_property
    def forecaster(self) -> "VideoForecaster":
        from srvp_jax.methods.video.forecaster import VideoForecaster
        from srvp_jax.methods.video.sampler import Sampler
        from srvp_jax.training import checkpoints

        graph, blank = checkpoints.new_models(self.renderer)
        weights = [(state.params, state.statistics) for state in checkpoints.restore(self._folder, self.step, blank)]
        errors = Errors(self._stored["errors"]) if "errors" in self._stored else None
        return VideoForecaster(Sampler(self.renderer, graph, weights), self.history, errors)

    def own(self, panel: Panel) -> Panel:
        """The run's series out of `panel`, in the run's order and under its task."""
        return Panel(panel.select(self.renderer.layout.series).table, self.config.task)

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        """For the run's series, in the order that they have in `panel`."""
        own, stored = self.own(panel), self._stored
        known = "origins" in stored and np.isin(origins, stored["origins"]).all()
        if known and fingerprint(own.table[: origins[-1] + 1]) == fingerprint(self.panel.table[: origins[-1] + 1]):
            parts = [stored[part][origins - stored["origins"][0]] for part in ("point", "p_up", "quantiles")]
        else:
            made = self.forecaster.forecast(own, origins)
            parts = [made.point, made.p_up, made.quantiles]
        order = [own.series.index(name) for name in panel.series if name in own.series]
        return Forecast(*(part[:, :, order] for part in parts))

    def film(self, panel: Panel, origin: int) -> tuple[Film, Film]:
        """The context and the future as they came, and the same with the median of the predicted futures."""
        own, task = self.own(panel), self.config.task
        video = self.renderer.render(own)
        true = video[:, origin - task.context + 1 : origin + task.horizon + 1].swapaxes(0, 1)
        samples = self.config.forecast.validation_samples
        (futures,) = self.forecaster.sampler.futures(video, own.dates, np.array([origin]), samples, whole_frames=True)
        predicted = np.rint(np.median(futures, axis=0) * self.renderer.heatmap.mask).astype(np.uint8)
        return true, np.concatenate([true[: task.context], predicted])

    @property
    def _key(self) -> str:
        """What stored forecasts depend on, besides what a run folder never changes."""
        return f"{code_key()} {self.step} {dataclasses.asdict(self.config.forecast)}"

    @cached_property
    def _stored(self) -> dict[str, np.ndarray]:
        """forecasts.npz saves work and no more: where it is missing, stale or damaged, its content is made again."""
        with (
            suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
            np.load(self._folder.forecasts) as file,
        ):
            if file["key"] == self._key:
                return dict(file)
            if code_key() not in str(file["key"]) and self.step == self._folder.best_step():
                log.info(
                    f"{self.name} has forecasts of other code or libraries, so they are made again. "
                    f"`srvp train --workdir {self.path}` stores them."
                )
        return {}

    def store_forecasts(self) -> None:
        """Store the test span's forecasts, and the errors that calibration starts from."""
        if self._stored:
            return
        stored = {"key": np.array(self._key)}
        if self.config.forecast.calibrate:
            with working("calibrating"):
                stored["errors"] = self.forecaster.errors.counts
        if len(origins := origins_of(len(self.history), len(self.panel), self.config.task)):
            made = self.forecaster.forecast(self.panel, origins)
            made.require_finite(self.panel.series, "The weights are saved, but their test")
            stored |= {"origins": origins, **{part: vars(made)[part] for part in ("point", "p_up", "quantiles")}}
        with replacing(self._folder.forecasts) as scratch:
            np.savez(scratch, allow_pickle=False, **stored)
        self._stored = stored
