"""Which rows train, validate and test."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.loading import load_panel
from data_pipeline.panel import Origins, Panel
from data_pipeline.settings import DataConfig, TaskConfig

YEAR = 252


def first_test_row(dates: pd.DatetimeIndex, config: DataConfig) -> int:
    """The rows before this one are for fitting; the others are the test span."""
    if config.test_start is not None:
        return int(dates.searchsorted(pd.Timestamp(config.test_start)))
    return len(dates) - (min(YEAR, len(dates) // 5) if config.test_rows is None else config.test_rows)


def load_for_training(config: DataConfig, task: TaskConfig, data: pd.DataFrame | None = None) -> tuple[Panel, int]:
    """The panel of `data`, or else of the config's source, and the number of its rows before the test span."""
    panel = load_panel(config if data is None else data, task, config)
    rows = first_test_row(panel.dates, config)
    # A default test span leaves training enough rows: two seasons if the data have them, and else two windows.
    if config.test_start is None and config.test_rows is None:
        windows = task.first_value + 2 * (task.context + task.horizon)
        trainings = max(2 * panel.season, windows), windows
        needs = [max(n + task.horizon, math.ceil(n / (1 - config.validation_share))) for n in trainings]
        rows = max(rows, next((n for n in needs if n <= len(panel)), 0))
    require(rows > 0, f"Too few rows: the data have {len(panel)}, and the test span takes them all.")
    split_history(panel.rows(0, rows), config.validation_share)  # Refuses a short history before any other work.
    return panel, rows


def origins_of(start: int, stop: int, task: TaskConfig) -> Origins:
    """Every origin whose targets all lie in rows `start` to `stop - 1`."""
    return np.arange(start - 1, stop - task.horizon)


@dataclass(frozen=True)
class Split:
    """The rows for fitting: those before `validation_start` train, and the rest validate."""

    validation_start: int
    clip_starts: range
    """The first rows of the windows that lie wholly in the training rows."""
    validation_origins: Origins


def split_history(history: Panel, validation_share: float) -> Split:
    task, rows = history.task, len(history)
    validation_start = rows - max(round(validation_share * rows), task.horizon)
    window = task.context + task.horizon
    require(
        validation_start >= task.first_value + 2 * window,
        f"Too few rows: {rows} come before the test span, and training needs at least "
        f"{task.first_value + 2 * window} besides the {rows - validation_start} that validate. Shorten --task.horizon.",
    )
    starts = range(task.first_value, validation_start - window + 1)
    return Split(validation_start, starts, origins_of(validation_start, rows, task))
