"""Which column is the price. One asset's open, high, low, close and volume must never pass for five assets."""

import itertools

import numpy as np
import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import names
from data_pipeline.sources.numbers import holds_numbers
from data_pipeline.wording import Notes, listed

_MOST_FIELDS = 16  # more columns than this are not the fields of one asset


def price_columns(frame: pd.DataFrame, config: DataConfig, notes: Notes, long: bool) -> list[str]:
    """The column to read, and any that stands in for a series with no value there.

    Empty if the columns are series themselves, which in a `long` table they cannot be.
    """
    columns = list(frame.columns)
    if config.column is not None:
        found = named_columns(frame, config.column)
        require(
            len(found) == 1,
            f"Found no single column {config.column!r} among {listed(columns, 20)}. Name one with --data.column.",
        )
        return found

    keys = [names.key_of(name) for name in columns]
    if not long and len(set(keys)) == 1 < len(set(map(_loosely, columns))):  # as value_1 and value_2
        return []
    fields = sum(map(names.is_field, columns))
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
        # An index has no dividends, so vendors leave its adjusted close empty.
        closes = [name for name, key in zip(columns, keys, strict=True) if key in names.CLOSES]
        return found + closes if rank == names.ADJUSTED and len(closes) == 1 else found
    if not long:
        return []
    numeric = [name for name, cells in frame.items() if holds_numbers(cells)]
    require(numeric, "Found no column of numbers beside the dates and the series' names.")
    if len(numeric) > 1:
        raise _unclear(numeric)
    return numeric


def named_columns(frame: pd.DataFrame, column: str) -> list[str]:
    return [name for name in frame if name == column] or [name for name in frame if _loosely(name) == _loosely(column)]


def as_prices(values: pd.DataFrame, field: str, notes: Notes) -> pd.DataFrame:
    """CRSP negates a price that is the mean of bid and ask, and writes zero where there is none."""
    if names.key_of(field) != "prc" or not (values <= 0).any(axis=None):
        return values
    notes.append(f"As in CRSP, a negative {field} is read as a mean of bid and ask, without its sign; zero as a gap.")
    return values.abs().mask(values == 0)


def refuse_bars(table: pd.DataFrame, by_values: bool) -> None:
    """Stop at volumes and, `by_values`, at columns that are one asset's fields under names that we do not know."""
    keys = {names.key_of(name) for name in table}
    volumes = "volumen" in keys or any(names.split_field(name)[0].lower() == "volume" for name in table)
    bars = (
        by_values
        and table.shape[1] <= _MOST_FIELDS
        and ({"open", "high", "low"} <= keys or _has_range(table.dropna(axis=1, how="all").dropna().to_numpy()[:250]))
    )
    if table.shape[1] > 1 and (bars or volumes):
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
        "choose series with --data.tickers, or give --data.wide if each column is a series."
    )
