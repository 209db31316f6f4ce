"""Train many runs. Small models are no faster on two cores than on one, so on a CPU the runs go side by side.

JAX is imported only inside functions, since a worker settles on its cores before JAX loads.
"""

import logging.handlers
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing.connection import Connection
from multiprocessing.queues import Queue
from pathlib import Path

import joblib
from joblib.externals import loky
from threadpoolctl import threadpool_limits

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from srvp_jax.config import Config
from srvp_jax.console import console, progress_bar, send_messages
from srvp_jax.methods.video.folder import RunFolder
from srvp_jax.training.memory import host_memory, keep_freed_memory, share_gpu
from srvp_jax.training.signals import stop_requests

log = logging.getLogger(__name__)

LIBRARY_BYTES = 1.5e9
"""What a process needs before it holds any activations."""
ACTIVATION_BYTES = 32
"""Roughly what all layers keep for the gradient, for each number in the first one's output."""
GPU_SHARE = 0.75
"""Of a GPU's memory, for all workers together. JAX would allow each process as much."""


def train_all(
    panel: Panel,
    history_rows: int,
    configs: Mapping[Path, Config],
    workers: int | None = None,
    config_name: str | None = None,
) -> None:
    """Train each config in its folder, or carry on there."""
    if workers and workers > 1:
        share_gpu()
    train, left = partial(_train, panel, history_rows, config_name), {}
    # The longest go first: those with a model for each patch, and then the largest.
    for folder, config in sorted(configs.items(), key=lambda run: (run[1].model.shared, -_bytes(run[1]))):
        if config.train.steps in RunFolder(folder).steps() and RunFolder(folder).forecasts.exists():
            train(config, folder)  # It trains nothing, but refuses a run that was made with other settings or data.
        else:
            left[folder] = config
    if len(left) > 1 and (count := min(workers or _workers_that_fit(left), len(left))) > 1:
        from srvp_jax.training.devices import Devices

        devices = Devices.for_batch(next(iter(left.values())).train.batch_size)
        log.info(f"Training {len(left)} of {len(configs)} runs on {devices}, {count} at a time.")
        _side_by_side(train, left, count)
        return
    for number, (folder, config) in enumerate(left.items(), 1):
        log.info(f"{folder.name} ({number} of {len(left)})")
        train(config, folder)


def _train(panel: Panel, history_rows: int, config_name: str | None, config: Config, folder: Path) -> None:
    from srvp_jax.methods.video.train import train_on

    train_on(panel, history_rows, config, folder, config_name)


def _bytes(config: Config) -> float:
    frames = config.train.batch_size * (config.task.context + config.task.horizon)
    return LIBRARY_BYTES + ACTIVATION_BYTES * frames * config.frame_activations


def _workers_that_fit(configs: Mapping[Path, Config]) -> int:
    from srvp_jax.model.platform import on_cpu

    return int(min(joblib.cpu_count(), 0.6 * host_memory() / max(map(_bytes, configs.values())))) if on_cpu() else 1


def _side_by_side(train: Callable, configs: Mapping[Path, Config], count: int) -> None:
    warn_once = cache(log.warning)
    with _workers(count) as (pool, messages), progress_bar() as progress:
        bar = progress.add_task("training, steps", total=sum(config.train.steps for config in configs.values()))
        left = {pool.submit(train, config, folder): folder.name for folder, config in configs.items()}
        while left:
            done, _ = wait(left, timeout=1, return_when=FIRST_COMPLETED)
            while not messages.empty():
                warn_once(messages.get().getMessage())
            for future in done:
                name = left.pop(future)
                try:
                    future.result()
                except UserError as error:
                    raise UserError(f"{name}: {error}") from error
                except BrokenExecutor as error:
                    advice = "The same command resumes; with --workers 1 it needs less."
                    raise UserError(f"A worker was killed, perhaps for lack of memory. {advice}") from error
                log.info(f"Trained {name} ({len(configs) - len(left)} of {len(configs)}).")
            taken = (max((line["step"] for line in RunFolder(folder).metrics()), default=0) for folder in configs)
            progress.update(bar, completed=sum(taken))


@contextmanager
def _workers(count: int) -> Iterator[tuple[ProcessPoolExecutor, Queue]]:
    """The processes, and the queue of their warnings."""
    context = loky.backend.get_context()  # Unlike Python's own, it does not run the user's script again in each.
    numbers, messages, (lifeline, held) = context.Queue(), context.Queue(), context.Pipe(duplex=False)
    for number in range(count):
        numbers.put(number)
    pool = ProcessPoolExecutor(count, context, _settle, (numbers, count, lifeline, messages))
    with lifeline, held, pool:
        try:
            yield pool, messages
        except BaseException:
            held.close()  # Or leaving the pool would wait for its runs to finish.
            with stop_requests():  # They are saving.
                pool.shutdown()
            raise


def _settle(numbers: Queue, count: int, lifeline: Connection, messages: Queue) -> None:
    """In a new worker."""
    cores = sorted(os.sched_getaffinity(0))[: joblib.cpu_count()] if hasattr(os, "sched_getaffinity") else []
    if own := cores[numbers.get() :: count]:
        os.sched_setaffinity(0, own)
    threadpool_limits(1)
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", f"{GPU_SHARE / count:.3f}")
    keep_freed_memory()
    console.quiet = True
    send_messages(logging.handlers.QueueHandler(messages), logging.WARNING)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the parent too, which speaks for all.
    threading.Thread(target=_stop_with_parent, args=[lifeline], daemon=True).start()


def _stop_with_parent(lifeline: Connection) -> None:
    """The pipe closes however the parent ends, SIGKILL included. On SIGTERM, training saves and then stops."""
    lifeline.poll(None)
    os.kill(os.getpid(), signal.SIGTERM)
