"""A stored run. Opening one executes none of its content, and imports JAX only once something must be computed."""

import dataclasses
import logging
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from data_pipeline import cache
from data_pipeline.errors import require, require_local
from data_pipeline.heatmap import Frames
from data_pipeline.loading import load_as_fitted
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of, split_history
from data_pipeline.wording import listed, moment, shown
from srvp_jax.console import working
from srvp_jax.forecasting.forecast import Forecast, Forecaster
from srvp_jax.methods.calibration import CalibratedForecaster, Errors
from srvp_jax.methods.video.folder import RunFolder, fingerprint
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.versions import key_of

if TYPE_CHECKING:
    from srvp_jax.methods.video.models import VideoModel
    from srvp_jax.training.step import TrainState

log = logging.getLogger(__name__)


class Run:
    """A run folder at one checkpoint: `step`, or else the best on the validation span.

    A run that was trained with a `backbone` or a `transform` of the user's own is given that class again.
    """

    def __init__(
        self, path: str | Path, step: int | None = None, backbone: type | None = None, transform: type | None = None
    ) -> None:
        require_local(Path(path))
        self.path = Path(path).resolve()
        self._folder = RunFolder(Path(path).absolute())
        self._description = self._folder.description()
        self.config = self._description.config.with_classes(backbone, transform)
        with self._folder.reading("run.json"):
            self.renderer = Renderer.stored(self.config, self._description.layout, self._description.encoding)
        self.steps = self._folder.steps()
        self.step = self._folder.best_step() if step is None else step
        require(self.step in self.steps, f"{path} has no checkpoint of step {step}, only of {self.steps}.")
        self.name = self.path.name if step is None else f"{self.path.name}@{step}"

    def __repr__(self) -> str:
        return f"Run({self.path.name!r}, step {self.step} of {self.steps})"

    def at(self, step: int) -> Run:
        return Run(self.path, step, *self.config.classes)

    @cached_property
    def panel(self) -> Panel:
        """The data that the run was given, test span included."""
        return self._folder.panel(self.config.task)

    @cached_property
    def history(self) -> Panel:
        """The rows that it was fitted and selected on."""
        return self.panel.rows(0, self._description.history_rows)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """metrics.jsonl, with a row for each step that was logged."""
        return pd.DataFrame(self._folder.metrics() or {"step": []}).groupby("step").last()

    @property
    def draws(self) -> int:
        """The paths in a forecast."""
        return self.config.forecast.draws * self.renderer.transform.paths

    @cached_property
    def model(self) -> VideoModel:
        from srvp_jax.methods.video.models import model_of

        return model_of(self.renderer)

    @cached_property
    def states(self) -> list[TrainState]:
        from srvp_jax.training import checkpoints

        return checkpoints.restore(self._folder, self.step, self.model.initial_states())

    @cached_property
    def forecaster(self) -> Forecaster:
        forecaster, cheaper = self.model.forecasters(self.states)
        if not self.config.forecast.calibrate:
            return forecaster
        config = dataclasses.replace(self.config.forecast, samples=self.draws)
        if self.model.overfits:
            unseen = len(split_history(self.history, self.config.data.validation_share).validation_origins)
            config = dataclasses.replace(config, calibration_start=min(config.calibration_start, unseen))
        # Widths need a few rows to settle.
        errors = Errors(cheaper, config, self.renderer.fewest_rows + self.config.task.horizon)
        with working("calibrating"):
            counts = self._stored["errors"] if "errors" in self._stored else errors.at_end(self.history)
        return CalibratedForecaster(forecaster, errors, counts, self.history.dates[-1])

    def own(self, panel: Panel) -> Panel:
        """The run's series out of `panel`, in the run's order and under its task. One that it lacks is all gaps."""
        table = panel.table.reindex(columns=list(self.renderer.layout.series))
        return dataclasses.replace(panel, table=table, task=self.config.task)

    def for_series(self, panel: Panel) -> Run:
        """The same weights, for a panel that may have series that they were not trained on."""
        if not (added := [name for name in panel.series if name not in self.renderer.layout.series]):
            return self
        require(
            self.config.model.shared and self.config.layout.kind != "deepinsight",
            f"{self.name} has weights for each of its series, so it cannot forecast {listed(added)}. Train again.",
        )
        run = self.at(self.step)
        run.renderer = dataclasses.replace(self.renderer, layout=self.renderer.layout.with_series(added))
        validation = self.history.dates[split_history(self.history, self.config.data.validation_share).validation_start]
        training = run.own(panel).rows(0, max(panel.dates.searchsorted(validation), 1))
        run.renderer = dataclasses.replace(run.renderer, transform=self.renderer.transform.with_series(training))
        run.history, run.states = run.own(self.history), self.states
        return run

    def fit(self, history: Panel) -> Self:
        """As a Method, a run keeps its weights."""
        return self

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        if (run := self.for_series(panel)) is not self:
            return run.forecast(panel, origins)
        own, stored, last = self.own(panel), self._stored, self.history.dates[-1]
        first, needed = panel.dates[origins[0]], self.renderer.fewest_rows
        require(first >= last, f"The model saw data up to {moment(last)}, so it cannot forecast from {moment(first)}.")
        require(origins[0] + 1 >= needed, f"Too few rows: a forecast needs {needed} up to its origin.")
        known = np.isin(origins, stored.get("origins", ())).all()
        if known and fingerprint(own.rows(0, origins[-1] + 1)) == fingerprint(self.panel.rows(0, origins[-1] + 1)):
            made = Forecast(stored["point"], stored["p_up"], stored["quantiles"], tails=stored["tails"])
            made = made.take(origins - stored["origins"][0])
        else:
            if not stored and self._folder.forecasts.exists() and self.step == self._folder.best_step():
                log.info(f"{self.name}'s stored forecasts are stale. `srvp train --workdir {self.path}` renews them.")
            own = own if origins[-1] + own.task.horizon < len(own) else own.extended()
            made = self.forecaster.forecast(own, origins).floored(own, origins)
        return made.take([own.series.index(name) for name in panel.series], axis=2)

    def latent_states(
        self, data: pd.DataFrame | None = None, start: str | None = None, end: str | None = None
    ) -> pd.DataFrame:
        """For each date of `data`, or of the run's own, the latent state that a forecast from it starts at.

        A column is a place (a patch or a series) and a component of its state.
        """
        panel = self.panel if data is None else self.own(load_as_fitted(self.panel, self.config.data, data))
        rows = pd.Series(range(len(panel)), shown(panel.dates)).iloc[self.renderer.fewest_rows - 1 :].loc[start:end]
        require(len(rows), f"No date there has the {self.renderer.fewest_rows} rows up to it that a state needs.")
        states, places = self.model.latent_states(self.states, panel.extended(), rows.to_numpy())
        columns = pd.MultiIndex.from_product([places, range(states.shape[-1])], names=[places.name, "component"])
        return pd.DataFrame(states.reshape(len(rows), -1), rows.index, columns)

    def frames(self, panel: Panel, rows: np.ndarray) -> Frames:
        return self.renderer.render(self.own(panel), rows).swapaxes(0, 1)

    def predicted_frames(self, panel: Panel, origin: int) -> Frames:
        return self.model.predicted_frames(self.states, self.own(panel), origin)

    @property
    def _key(self) -> str:
        return key_of(self.panel, self.step, self.config.forecast)

    @cached_property
    def _stored(self) -> dict[str, np.ndarray]:
        """forecasts.npz saves work and no more: where it is missing, stale or damaged, its content is made again."""
        return cache.load(self._key, self._folder.forecasts)

    def store_forecasts(self) -> None:
        """Store the test span's forecasts, and the errors that calibration starts from."""
        if self._stored:
            return
        self._folder.forecasts.unlink(missing_ok=True)
        stored = {}
        if isinstance(self.forecaster, CalibratedForecaster):
            stored["errors"] = self.forecaster.counts
        if len(origins := origins_of(len(self.history), len(self.panel), self.config.task)):
            made = self.forecast(self.panel, origins)
            made.require_finite(self.panel, origins, "The weights are saved, but their test")
            stored |= {"origins": origins, **made.arrays()}
        cache.store(self._key, stored, self._folder.forecasts)
        self._stored = stored
