"""The training loop: steps, logs, validation and checkpoints."""

import datetime
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import jax
import numpy as np
from flax import nnx

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.splits import Split
from srvp_jax.console import progress_bar, working
from srvp_jax.forecasting.sampler import Sampler
from srvp_jax.forecasting.studio import Studio
from srvp_jax.forecasting.video import validation_loss
from srvp_jax.model.platform import on_cpu
from srvp_jax.training import checkpoints
from srvp_jax.training.devices import Devices
from srvp_jax.training.folder import RunFolder
from srvp_jax.training.step import Metrics, TrainState
from srvp_jax.training.stepper import Stepper

log = logging.getLogger(__name__)

SLOW_STEP = 0.5
"""In seconds. A CPU that needs longer is training a model that was meant for a GPU."""


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can save first."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for first in received[:1]:
        signal.raise_signal(first)


@dataclass
class Loop:
    folder: RunFolder
    studio: Studio
    history: Panel
    split: Split
    devices: Devices
    graph: nnx.GraphDef
    states: list[TrainState]
    step: int
    """The number of steps finished."""

    def run(self) -> None:
        config = self.studio.config.train
        with working("compiling"):
            video = self.studio.render(self.history.rows(0, self.split.validation_start))
            starts = self.split.clip_starts
            take_step = Stepper(self.studio, video, starts, self.devices, self.graph, self.states, self.step)
            self.states = take_step.states
        with _stop_requests() as stop, progress_bar() as progress:
            bar = progress.add_task("training", total=config.steps, completed=self.step)
            since, clock = self.step, time.perf_counter()
            timed = min(self.step + 3, config.steps)  # The first two steps also fault their memory in.
            previous: list[Metrics] = []
            while self.step < config.steps:
                metrics = take_step()
                self.step += 1
                # Waiting for the step before keeps the device busy, and the host at most one step ahead.
                jax.block_until_ready(previous)
                previous = metrics
                progress.update(bar, completed=self.step)

                last = self.step == config.steps
                logs, saves = (last or self.step % n == 0 for n in (config.log_every, config.checkpoint_every))
                stops = self.devices.anyone(bool(stop)) if logs or jax.process_count() == 1 else False
                if on_cpu() and self.step == timed:
                    waiting = time.perf_counter()
                    jax.block_until_ready(metrics)
                    self._warn_if_slow(time.perf_counter() - waiting)
                if logs or saves or stops:
                    line = self._checked(metrics)
                if logs:
                    rate = (self.step - since) * config.batch_size * len(self.states) / (time.perf_counter() - clock)
                    self._log(line | {"clips_per_second": rate})
                    progress.update(bar, description=f"training, loss {line['loss']:,.1f}")
                    since, clock = self.step, time.perf_counter()
                if saves or stops:
                    paused = time.perf_counter()
                    with self.devices.together():
                        self._save(validate=saves, loss=line["loss"])
                    clock += time.perf_counter() - paused
                if stops:
                    log.info(f"Stopped at step {self.step}. The same command resumes.")
                    stop.append(signal.SIGINT)
                    break

    def _warn_if_slow(self, seconds: float) -> None:
        steps = self.studio.config.train.steps
        if seconds > SLOW_STEP * len(self.states):
            whole, thousand = (datetime.timedelta(seconds=round(seconds * n)) for n in (steps, 1000))
            log.warning(
                f"No GPU was found. On this CPU the whole run of {steps:,} steps takes about {whole} (h:mm:ss), at "
                f"{thousand} for each thousand. configs/quick.py is the same method at a size for laptops."
            )

    def _checked(self, metrics: list[Metrics]) -> dict[str, float]:
        """The mean over the models. Weights that have stopped being finite stay so, so no step goes unnoticed."""
        metrics = jax.device_get(metrics)
        line = {name: float(np.mean([own[name] for own in metrics])) for name in metrics[0]}
        if not np.isfinite(list(line.values())).all():
            raise self._diverged()
        return line

    def _diverged(self) -> UserError:
        steps = self.folder.steps()
        kept = f"The last good checkpoint, of step {steps[-1]}, is kept." if steps else "No checkpoint was saved."
        return UserError(
            f"The loss stopped being finite by step {self.step}. {kept} Try a lower --train.learning_rate."
        )

    def _log(self, line: dict[str, float]) -> None:
        if self.devices.leads:
            self.folder.log({"step": self.step, **line})

    def _save(self, validate: bool, loss: float) -> None:
        if not self.devices.leads:
            return
        steps = self.studio.config.train.steps
        states = jax.device_get(self.states)
        if validate:
            sampler = Sampler(self.studio, self.graph, [(state.params, state.statistics) for state in states])
            score = validation_loss(sampler, self.history, self.split.validation_origins)
            if not np.isfinite(score):
                raise self._diverged()
            self._log({"validation_ql": score})
            log.info(f"step {self.step:,} of {steps:,}: loss {loss:,.1f}, validation QL {score:.4f}")
        checkpoints.save(self.folder, self.step, states)
        self.folder.prune(steps)
