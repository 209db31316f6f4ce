"""Train many runs. Small models are no faster on two cores than on one, so on a CPU the runs go side by side."""

import logging
import logging.handlers
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.connection import Connection
from multiprocessing.queues import Queue
from pathlib import Path

import joblib
from joblib.externals import loky

from data_pipeline.errors import UserError
from data_pipeline.layouts import make_layout
from data_pipeline.panel import Panel
from srvp_jax.config import Config
from srvp_jax.console import console, progress_bar, send_messages
from srvp_jax.methods.video.folder import RunFolder
from srvp_jax.training.memory import host_memory
from srvp_jax.training.signals import stop_requests

log = logging.getLogger(__name__)

LIBRARY_BYTES = 1.5e9
"""What a process needs before it holds any activations."""
GPU_SHARE = 0.75
"""Of a GPU's memory, for all workers together. JAX would allow each process as much."""


@dataclass(frozen=True, eq=False)
class Job:
    panel: Panel
    history_rows: int
    config: Config
    folder: Path
    config_name: str | None = None

    def train(self) -> None:
        from srvp_jax.methods.video.train import (
            train_on,  # Not at the top: a worker settles on its cores before JAX loads.
        )

        train_on(self.panel, self.history_rows, self.config, self.folder, self.config_name)

    @property
    def trained(self) -> bool:
        folder = RunFolder(self.folder)
        return self.config.train.steps in folder.steps() and folder.forecasts.exists()

    @property
    def share_done(self) -> float:
        return max((line["step"] for line in RunFolder(self.folder).metrics()), default=0) / self.config.train.steps

    @cached_property
    def models(self) -> int:
        config, history = self.config, self.panel.rows(0, self.history_rows)
        return 1 if config.model.shared else make_layout(history, config.layout, config.video.size).patches

    @property
    def activations(self) -> int:
        """Roughly, the numbers that the encoder and the decoder keep for one step's gradient."""
        model, task, size = self.config.model, self.config.task, self.config.video.size
        stages = enumerate(zip(model.widths, model.depths, strict=False))
        frame = sum(width * depth * (size >> stage) ** 2 for stage, (width, depth) in stages)
        frames = self.config.train.batch_size * (task.context + task.horizon)
        return 2 * frames * (frame if model.network == "vgg" else sum(model.widths))


def train_all(
    panel: Panel,
    history_rows: int,
    configs: Mapping[Path, Config],
    workers: int | None = None,
    prepare: Callable[[], None] | None = None,
    config_name: str | None = None,
) -> None:
    """Train each config in its folder, or carry on there. Each worker process calls `prepare` before JAX loads."""
    if workers and workers > 1:  # Each process, this one too, would take three quarters of a GPU's memory at once.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jobs = [Job(panel, history_rows, config, folder, config_name) for folder, config in configs.items()]
    left = sorted((job for job in jobs if not job.trained), key=lambda job: (job.models, job.activations), reverse=True)
    for job in jobs:
        if job not in left:
            job.train()  # It trains nothing, but refuses a run that was made with other settings or data.
    if len(left) > 1 and (count := min(workers or _workers_that_fit(left), len(left))) > 1:
        from srvp_jax.training.devices import Devices

        devices = Devices.for_batch(left[0].config.train.batch_size)
        log.info(f"Training {len(left)} of {len(jobs)} runs on {devices}, {count} at a time.")
        _side_by_side(left, count, prepare)
        return
    for number, job in enumerate(left, 1):
        log.info(f"{job.folder.name} ({number} of {len(left)})")
        job.train()


def _workers_that_fit(jobs: list[Job]) -> int:
    from srvp_jax.model.platform import on_cpu

    if not on_cpu():
        return 1
    each = LIBRARY_BYTES + 4 * max(job.activations for job in jobs)
    return int(min(joblib.cpu_count(), 0.6 * host_memory() / each))


def _side_by_side(jobs: list[Job], count: int, prepare: Callable[[], None] | None) -> None:
    waiting, finished, told = list(jobs), 0, set()
    running: dict[Future, tuple[Job, loky.ProcessPoolExecutor]] = {}
    with _workers(count, prepare) as (idle, messages), progress_bar() as progress:
        bar = progress.add_task("training, %", total=100)
        while waiting or running:
            while waiting and idle:
                job, worker = waiting.pop(0), idle.pop()
                running[worker.submit(job.train)] = job, worker
            done, _ = wait(running, timeout=1, return_when=FIRST_COMPLETED)
            while not messages.empty():
                if (message := messages.get().getMessage()) not in told:
                    told.add(message)
                    log.warning(message)
            for future in done:
                job, worker = running.pop(future)
                try:
                    future.result()
                except UserError as error:
                    raise UserError(f"{job.folder.name}: {error}") from error
                except loky.BrokenProcessPool as error:
                    raise UserError(
                        f"The process that trained {job.folder.name} was killed, perhaps for lack of memory. "
                        "The same command resumes; with --workers 1 it needs less."
                    ) from error
                idle.append(worker)
                finished += 1
                log.info(f"Trained {job.folder.name} ({finished} of {len(jobs)}).")
            share = sum(job.share_done * job.models for job in jobs) / sum(job.models for job in jobs)
            progress.update(bar, completed=100 * share)


@contextmanager
def _workers(count: int, prepare: Callable[[], None] | None) -> Iterator[tuple[list[loky.ProcessPoolExecutor], Queue]]:
    """A pool of one process for each share of the cores, and the queue of their warnings."""
    cores = sorted(os.sched_getaffinity(0))[: joblib.cpu_count()] if hasattr(os, "sched_getaffinity") else []
    context = loky.backend.get_context()
    messages, (lifeline, held) = context.Queue(), context.Pipe(duplex=False)
    env = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    if not {"XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"} & os.environ.keys():
        env["XLA_CLIENT_MEM_FRACTION"] = f"{GPU_SHARE / count:.3f}"
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped")  # loky replaces a process whose memory has grown.
        settings = ((cores[number::count], lifeline, messages, prepare) for number in range(count))
        pools = [loky.ProcessPoolExecutor(1, initializer=_settle, initargs=own, env=env) for own in settings]
        for pool in pools:
            stack.enter_context(pool)
        stack.enter_context(lifeline)
        try:
            yield pools, messages
        except BaseException:
            held.close()  # Or leaving the pools would wait for their runs to finish.
            with stop_requests():  # They are saving.
                stack.close()
            raise
    held.close()


def _settle(cores: list[int], lifeline: Connection, messages: Queue, prepare: Callable[[], None] | None) -> None:
    """In a new worker."""
    if cores:
        os.sched_setaffinity(0, cores)
    if prepare:
        prepare()
    console.quiet = True
    send_messages(logging.handlers.QueueHandler(messages), logging.WARNING)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the parent too, which speaks for all.
    threading.Thread(target=_stop_with_parent, args=[lifeline], daemon=True).start()


def _stop_with_parent(lifeline: Connection) -> None:
    """The pipe closes however the parent ends, SIGKILL included. On SIGTERM, training saves and then stops."""
    with suppress(EOFError):
        lifeline.recv()
    os.kill(os.getpid(), signal.SIGTERM)
