"""Pieces of messages."""

import functools
import logging
from collections.abc import Iterable

import pandas as pd

tell = functools.cache(logging.getLogger("data_pipeline.sources").info)
"""Says what the reader chose or dropped: once, however many files it holds for. Each reading clears it."""


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and a count of the others."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(date: pd.Timestamp) -> str:
    """A date, with its time of day if it has one."""
    return str(date).removesuffix(" 00:00:00")
