"""Start or resume a run."""

import dataclasses
import logging
from contextlib import nullcontext
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.panel import Panel
from data_pipeline.sources import as_table, load_table
from data_pipeline.splits import Split, first_test_row, split_history
from data_pipeline.wording import moment
from srvp_jax.config import Config
from srvp_jax.forecasting.studio import Studio
from srvp_jax.training import checkpoints
from srvp_jax.training.devices import Devices
from srvp_jax.training.folder import Description, RunFolder, differences, fingerprint, library_versions
from srvp_jax.training.loop import Loop
from srvp_jax.training.run import Run, studio_of

log = logging.getLogger(__name__)


def train(config: Config, workdir: str | Path, data: pd.DataFrame | None = None) -> Run | None:
    """Train in `workdir`, or carry on there, and store the test forecasts. `data` stands in for the config's source.

    Of several hosts, only the first keeps the folder and returns the run.
    """
    panel = Panel(load_table(config.data) if data is None else as_table(data, config.data), config.task)
    return train_on(panel, first_test_row(panel.dates, config.data), config, Path(workdir))


def train_on(panel: Panel, history_rows: int, config: Config, workdir: Path) -> Run | None:
    require(history_rows > 0, f"Too few rows: the data have {len(panel)}, and the test span takes them all.")
    history = panel.rows(0, history_rows)
    split = split_history(history, config.data.validation_share)
    folder, devices = RunFolder(workdir), Devices.for_batch(config.train.batch_size)
    with folder.locked() if devices.leads else nullcontext():
        step = max(folder.steps(), default=0) if devices.leads else 0
        studio = _continued(folder, config, panel, history_rows) if step else _fresh(config, history, split)
        graph, states = checkpoints.new_models(studio)
        if step < config.train.steps:
            states = checkpoints.restore(folder, step, states) if step else states
        if devices.leads:
            encoding = dataclasses.asdict(studio.encoding)  # type: ignore[call-overload]
            description = Description(
                config, fingerprint(panel.table), studio.layout, encoding, history_rows, library_versions()
            )
            folder.describe(description, panel.table)
            folder.rewind(step)
        resumed, states = devices.from_leader((np.int32(step), states))
        if resumed < config.train.steps:
            log.info(
                f"{f'Resuming at step {resumed:,}' if resumed else 'Training'} on {devices}: "
                f"{len(panel.series)} series, {history_rows:,} rows up to {moment(history.dates[-1])}, in {workdir}"
            )
            _run(Loop(folder, studio, history, split, devices, graph, states, int(resumed)))
        if not devices.leads:
            return None
        run = Run(workdir)
        if config.forecast.samples:
            run.store_forecasts()
        return run


def _fresh(config: Config, history: Panel, split: Split) -> Studio:
    require(
        np.isfinite(history.outcomes[split.validation_start :]).any(), "The validation span holds no observed value."
    )
    return Studio.fit(config, history.rows(0, split.validation_start))


def _continued(folder: RunFolder, config: Config, panel: Panel, history_rows: int) -> Studio:
    stored = folder.description()
    found = differences(stored, config, fingerprint(panel.table), history_rows)
    require(
        not found, f"{folder.path} holds another run, and is left alone: {'; '.join(found)}. Give another --workdir."
    )
    return studio_of(dataclasses.replace(stored, config=config))


def _run(loop: Loop) -> None:
    try:
        loop.run()
    except (jax.errors.JaxRuntimeError, MemoryError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "ut of memory" in str(error):
            raise UserError(
                "The device ran out of memory. Lower --train.batch_size, or use a smaller config."
            ) from error
        raise
