"""The training loop: steps, logs, validation and checkpoints."""

import datetime
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh

from data_pipeline.errors import UserError, require
from data_pipeline.loaders import load_batches
from data_pipeline.panel import Panel
from data_pipeline.splits import Split
from data_pipeline.windows import Windows, choose_run_length
from srvp_jax.console import progress_bar, working
from srvp_jax.forecasting.sampler import Sampler
from srvp_jax.forecasting.studio import Studio
from srvp_jax.forecasting.video import validation_loss
from srvp_jax.model.platform import on_cpu, takes_half
from srvp_jax.training import checkpoints
from srvp_jax.training.devices import Devices
from srvp_jax.training.folder import RunFolder
from srvp_jax.training.memory import host_memory
from srvp_jax.training.step import Batch, Metrics, TrainState, device_step, hyper_at, sharded

log = logging.getLogger(__name__)

SLOW_STEP = 0.5
"""In seconds. A CPU that needs longer is training a model that was meant for a GPU."""


@lru_cache(maxsize=4)
def _step_function(graph: nnx.GraphDef, window: int, half: bool, mesh: Mesh) -> jax.stages.Wrapped:
    """Kept, so that models of one shape compile once."""
    return sharded(partial(device_step, graph, window, half), mesh)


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
            take_step = self._prepare()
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

    def _prepare(self) -> Callable[[], list[Metrics]]:
        config, mask, starts = self.studio.config, self.studio.heatmap.mask, self.split.clip_starts
        train, window = config.train, config.task.context + config.task.horizon
        length = choose_run_length(train.batch_size, min(train.run_length, len(starts) // 2), self.devices.mesh.size)
        runs = train.batch_size // length
        windows = Windows(
            starts, window, length, runs, self.studio.patches_of_models, train.seed, self.devices.share(runs)
        )
        video = self.studio.render(self.history.rows(0, self.split.validation_start))
        self.states = self.devices.replicate(self.states)

        def batch(patches: np.ndarray, frames: np.ndarray) -> Batch:
            return self.devices.split(Batch(frames, mask[patches]))

        patches, frames = next(load_batches("memory", video, windows, range(1)))
        function = _step_function(self.graph, window, takes_half(config), self.devices.mesh)
        lowered = function.lower(self.states[0], batch(patches[0], frames[0]), hyper_at(train, 0))
        with ThreadPoolExecutor(1) as pool:  # TensorFlow takes about as long to import as XLA to compile.
            compiling = pool.submit(lowered.compile)
            batches = load_batches(config.data.loader, video, windows, range(self.step, train.steps))
        compiled = compiling.result()
        if on_cpu() and (analysis := compiled.memory_analysis()):  # The system would kill the process without a word.
            needed = len(self.devices.mesh.local_devices) * (analysis.temp_size_in_bytes + analysis.alias_size_in_bytes)
            require(
                needed < 0.7 * host_memory(),
                f"No GPU was found, and a step needs {needed / 1e9:.0f} GB, too much of the "
                f"{host_memory() / 1e9:.0f} GB here. Lower --train.batch_size, or use configs/quick.py.",
            )

        def take_step() -> list[Metrics]:
            metrics = []
            for model, share in enumerate(zip(*next(batches), strict=True)):
                self.states[model], own = compiled(self.states[model], batch(*share), hyper_at(train, self.step, model))
                metrics.append(own)
            return metrics

        return take_step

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
