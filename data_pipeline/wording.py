"""Pieces of messages."""

import functools
import logging
from collections.abc import Iterable

import pandas as pd

STEP_ZERO, STEP = pd.Timestamp("2200-01-01"), pd.Timedelta(seconds=1)
"""Rows that have steps instead of dates get times that no real table has, so that all else can treat them alike."""

tell = functools.cache(logging.getLogger("data_pipeline.sources").info)
"""Says what the reader chose or dropped: once, however many files it holds for. Each reading clears it."""


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and a count of the others."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def are_steps(dates: pd.DatetimeIndex) -> bool:
    return bool((dates[:1] >= STEP_ZERO).any())


def shown(dates: pd.DatetimeIndex) -> pd.Index:
    """As the user wrote them: dates, or whole-number steps."""
    return ((dates - STEP_ZERO) // STEP).rename("step") if are_steps(dates) else dates


def moment(date: pd.Timestamp) -> str:
    """A date, with its time of day if it has one."""
    return f"step {(date - STEP_ZERO) // STEP}" if date >= STEP_ZERO else str(date).removesuffix(" 00:00:00")
