"""Start or resume a run."""

import dataclasses
import hashlib
import logging
import uuid
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.splits import split_history
from data_pipeline.wording import moment
from srvp_jax.config import Config
from srvp_jax.methods.video.folder import ELSEWHERE, FORMAT, Description, RunFolder, fingerprint
from srvp_jax.methods.video.models import model_of
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.resuming import Command, differences, stored_or_new_data
from srvp_jax.methods.video.run import Run
from srvp_jax.methods.video.validation import Validation
from srvp_jax.methods.video.warm_start import source_of, with_layout, with_weights
from srvp_jax.training import checkpoints
from srvp_jax.training.devices import Devices
from srvp_jax.training.events import logging_to
from srvp_jax.training.loop import Loop
from srvp_jax.training.memory import if_out_of_memory
from srvp_jax.versions import key_of, library_versions

log = logging.getLogger(__name__)


def train(config: Config, workdir: str | Path, data: pd.DataFrame | None = None) -> Run | None:
    """Train in `workdir`, or carry on there, and store the test forecasts. `data` stands in for the config's source.

    A stored run whose settings differ from `config` is refused. It carries on from its stored data, unless `data` or
    the config's file is there to be compared with them. Of several hosts, only the first keeps the folder and returns
    the run.
    """
    return train_on(*stored_or_new_data(config, Path(workdir), Command(), data), config, Path(workdir))


@dataclasses.dataclass(frozen=True)
class VideoMethod:
    """A config as a Method, for backtests."""

    config: Config
    folder: Path

    def fit(self, history: Panel) -> Run:
        """Trains in a folder named for all that shapes the weights, so a second call finds the work done."""
        edits = [uuid.uuid4() for kind in self.config.classes if kind]  # A user's class may have changed.
        source = source_of(self.config, history)
        key = key_of(history, self.config, source and joblib.hash(checkpoints.arrays_of(source.states)), *edits)
        workdir = Path(self.folder) / f"{history.dates[-1].date()}-{key}"
        trained = train_on(dataclasses.replace(history, task=self.config.task), len(history), self.config, workdir)
        return trained or Run(workdir, None, *self.config.classes)


@if_out_of_memory("Use fewer series or rows, smaller frames, or a machine with more.")
def train_on(
    panel: Panel, history_rows: int, config: Config, workdir: Path, config_name: str | None = None
) -> Run | None:
    history = panel.rows(0, history_rows)
    split = split_history(history, config.data.validation_share)
    training = history.rows(0, split.validation_start)
    folder, devices, data = RunFolder(workdir), Devices.for_batch(config.train.batch_size), fingerprint(panel)
    shared = data, history_rows, config.data.validation_share, dataclasses.replace(config, data=DataConfig())
    checksum = np.frombuffer(hashlib.sha256(repr(shared).encode()).digest(), np.uint8)
    same = np.array_equal(devices.from_leader(checksum), checksum)
    with ExitStack() as stack:
        with devices.together():
            require(same, "This host's data or settings differ from the first host's. To resume, let it see the run.")
            if devices.leads:
                stack.enter_context(folder.locked())
            if step := max(folder.steps(), default=0) if devices.leads else 0:
                description = _continued(folder, step, config, data, history_rows)
                renderer = Renderer.stored(config, description.layout, description.encoding)
            else:
                observed = np.isfinite(history.outcomes[split.validation_start :]).any()
                require(observed, "The validation span holds no observed value.")
                source, renderer = source_of(config, history), Renderer.fit(config, training)
                renderer = with_layout(renderer, source) if source else renderer
                fitted = renderer.layout, vars(renderer.transform)
                description = Description(config, data, *fitted, history_rows, library_versions())
            model = model_of(renderer)
            states = model.initial_states()
            if not step and source:
                states = with_weights(states, source, config)
            if 0 < step < config.train.steps:
                states = checkpoints.restore(folder, step, states)
            if devices.leads:
                if step < config.train.steps:
                    folder.forecasts.unlink(missing_ok=True)
                name = config_name or description.config_name
                folder.describe(dataclasses.replace(description, config_name=name), panel)
                folder.rewind(step)
            add_line = stack.enter_context(logging_to(folder)) if devices.leads else lambda line: None
        resumed, states = devices.from_leader((np.int32(step), states))
        if resumed < config.train.steps:
            log.info(
                f"{f'Resuming at step {resumed:,}' if resumed else 'Training'} on {devices}: "
                f"{len(panel.series)} series, {history_rows:,} rows up to {moment(history.dates[-1])}, in {workdir}"
            )
        stepper, validation = partial(model.stepper, history, split, devices), Validation(model, history, split)
        Loop(folder, add_line, config, devices, stepper, validation.loss, validation.terms, states, int(resumed)).run()
        with devices.together():
            run = Run(workdir, None, *config.classes) if devices.leads else None
            if run and config.forecast.samples:
                with if_out_of_memory("The weights are saved. Run the command again with fewer --forecast.samples."):
                    run.store_forecasts()
        return run


def _continued(folder: RunFolder, step: int, config: Config, data: dict[str, str], history_rows: int) -> Description:
    stored = folder.description()
    found = differences(stored, step, config, data, history_rows)
    require(
        not found,
        f"{folder.path} holds another run, and is left alone: {'; '.join(found)}. Give {ELSEWHERE}. To carry on with "
        "the stored settings and data, give no flag but the folder's (from Python, the run's `config`).",
    )
    later = {first: versions for first, versions in stored.later_versions.items() if first < step}
    if step < config.train.steps and library_versions() != [stored.versions, *later.values()][-1]:
        later[step] = library_versions()
    return dataclasses.replace(stored, config=config, format=FORMAT, later_versions=later)
