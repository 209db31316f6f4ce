"""Which column is the price. One asset's open, high, low, close and volume must never pass for five assets."""

import itertools

import numpy as np
import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import names
from data_pipeline.sources.numbers import holds_numbers
from data_pipeline.wording import listed

_MOST_FIELDS = 16  # more columns than this are not the fields of one asset


def price_column(frame: pd.DataFrame, config: DataConfig, notes: list[str], long: bool) -> str | None:
    """The column to read. None if the columns are series themselves, which in a `long` table they cannot be."""
    columns = list(frame.columns)
    if config.column is not None:
        found = [name for name in columns if name == config.column] or [
            name for name in columns if _loosely(name) == _loosely(config.column)
        ]
        require(len(found) == 1, f"--data.column {config.column} must name one of these: {listed(columns, 20)}.")
        return found[0]

    keys = [names.key_of(name) for name in columns]
    fields = sum(key in names.PRICES + names.OTHER_FIELDS for key in keys)
    # A few of many columns may be tickers that read like fields: LOW, OPEN, NAV.
    mostly_fields = 2 * fields > len(keys) or (fields > 3 and len(keys) <= _MOST_FIELDS)
    ranks = [("y", "target")] * long + [names.ADJUSTED, names.CLOSES] + [names.MAYBE_PRICES] * (long or mostly_fields)
    for rank in ranks:
        found = [
            name for (name, cells), key in zip(frame.items(), keys, strict=True) if key in rank and cells.notna().any()
        ]
        if not found:
            continue
        others = [name for name, cells in frame.items() if name not in found and holds_numbers(cells)]
        if len(found) > 1 or (others and fields == 1 and not long):
            raise _unclear(found + others)
        if others:
            notes.append(f"Read the column {found[0]!r}, and left out {listed(others)}. --data.column picks another.")
        return found[0]
    if not long:
        return None
    numeric = [name for name, cells in frame.items() if holds_numbers(cells)]
    require(numeric, "Found no column of numbers beside the dates and the series' names.")
    if len(numeric) > 1:
        raise _unclear(numeric)
    return numeric[0]


def refuse_bars(table: pd.DataFrame) -> None:
    """Stop at columns that are one asset's fields under names that we do not know."""
    if not 1 < table.shape[1] <= _MOST_FIELDS:
        return
    keys = {names.key_of(name) for name in table}
    if (
        {"open", "high", "low"} <= keys
        or keys & {"volume", "volumen"}
        or _has_range(table.dropna(axis=1, how="all").dropna().to_numpy()[:250])
    ):
        raise _unclear(list(table))


def _has_range(values: np.ndarray) -> bool:
    """Whether a column jumps about between two others, as a close does between the low and the high.

    Separate assets can keep their order too, but then one's place between the others changes slowly.
    """
    if len(values) < 15:
        return False
    for low, close, high in itertools.permutations(values.T[(values > 0).all(axis=0)], 3):
        if np.mean((low <= close) & (close <= high)) > 0.97 and np.median(high / low) < 1.5 and (high > low).sum() > 10:
            place = (close - low)[high > low] / (high - low)[high > low]
            if np.abs(np.diff(place)).mean() > 0.22:
                return True
    return False


def _loosely(name: str) -> str:
    return names.key_of(name) + "".join(filter(str.isdigit, name))


def _unclear(columns: list[str]) -> UserError:
    return UserError(
        f"It is unclear which column is the price: {listed(columns, 20)}. Name it with --data.column, "
        "or give --data.wide if each column is a series."
    )
