"""Messages and progress bars. They go to standard error, which leaves standard output to results."""

import datetime
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    SpinnerColumn,
    Task,
    TextColumn,
    TimeRemainingColumn,
)

LINE_SECONDS = 20.0
JAX_BACKENDS = "jax._src.xla_bridge"
"""The logger that tells of a GPU or TPU that is present but unused."""

# Markup is off so that a series named `[red]` stays text.
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


class ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage())


def send_messages(handler: logging.Handler, level: int) -> None:
    """Send our own messages to `handler`. Of other libraries', only errors show, and JAX's on unused devices."""
    logging.basicConfig(level=logging.ERROR)
    _quiet_orbax()
    for name, least in {"srvp_jax": level, "data_pipeline": level, JAX_BACKENDS: logging.WARNING}.items():
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(least)
    logging.getLogger(JAX_BACKENDS).addFilter(_name_the_extra)


def _name_the_extra(record: logging.LogRecord) -> bool:
    if "CUDA-enabled jaxlib is not installed" in record.getMessage():
        record.msg += " To use the GPU, install the extra `cuda`, as in `uv run --extra cuda`."
    return True


def _quiet_orbax() -> None:
    """It logs each error that it raises, and then its pending reads fail: 120 lines for one damaged checkpoint."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    report = sys.unraisablehook
    sys.unraisablehook = lambda event: None if str(event.exc_value) == "Event loop is closed" else report(event)


class _Lines(Progress):
    """For a log file or a notebook, where nothing can be drawn over: a plain line now and then."""

    def start(self) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._print_lines, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _print_lines(self) -> None:
        while not self._stopped.wait(LINE_SECONDS):
            for task in self.tasks:
                self.console.print(_line(task))


def _line(task: Task) -> str:
    count = f"{task.completed:,.0f}/{task.total:,.0f}, " if task.total else ""
    seconds, word = (task.time_remaining, "left") if task.time_remaining else (task.elapsed or 0, "so far")
    return f"{task.description}: {count}{datetime.timedelta(seconds=round(seconds))} {word}"


def _progress(*columns: ProgressColumn) -> Progress:
    # The speed is taken over ten minutes, as one piece of work can outlast the default half minute.
    if console.is_interactive:
        return Progress(*columns, console=console, transient=True, refresh_per_second=4, speed_estimate_period=600)
    return _Lines(console=console, disable=True, auto_refresh=False, speed_estimate_period=600)


def progress_bar() -> Progress:
    description = TextColumn("{task.description}", markup=False)
    return _progress(description, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())


@contextmanager
def working(description: str) -> Iterator[None]:
    """Progress for work that has no steps to count."""
    with _progress(SpinnerColumn(), TextColumn(description, markup=False)) as progress:
        progress.add_task(description, total=None)
        yield
