"""Pieces of messages."""

from collections.abc import Iterable

import pandas as pd

Notes = list[str]
"""What was chosen or dropped, for the user."""


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and a count of the others."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(date: pd.Timestamp) -> str:
    """A date, with its time of day if it has one."""
    return str(date).removesuffix(" 00:00:00")
