"""Columns that help a forecast, and are not forecast themselves.

A table of covariates has a row for each date, and a column for each pair of a covariate's name and a series. The
series `SHARED` stands for all of them. A column holds floats or, for a category, text.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

SHARED = "*"  # not "", which pandas takes for an unused level
MOST_CATEGORIES = 32

Categories = dict[str, list[str]]
"""For each covariate, the commonest values of a category, or nothing for numbers."""


def no_covariates() -> pd.DataFrame:
    return pd.DataFrame(index=pd.DatetimeIndex([]), columns=pd.MultiIndex.from_tuples([], names=["name", "series"]))


def categories_of(covariates: pd.DataFrame, dates: pd.DatetimeIndex) -> Categories:
    """As they are on `dates`."""
    categories = {}
    for name in covariates.columns.unique(0):
        text = covariates[name].reindex(dates).select_dtypes(exclude="number").to_numpy().ravel()
        categories[name] = pd.Series(text).value_counts().index[:MOST_CATEGORIES].tolist()
    return categories


def as_numbers(
    covariates: pd.DataFrame, categories: Categories, dates: pd.DatetimeIndex, series: Sequence[str]
) -> Float[np.ndarray, "rows #series features"]:
    """A feature for each number, and one of 0 or 1 for each value of a category. NaN where a value is missing."""
    features = [np.empty((len(dates), 1, 0), np.float32)]
    for name, values in categories.items():
        columns = [SHARED] if (name, SHARED) in covariates else list(series)
        cells = covariates[name].reindex(index=dates, columns=columns)
        numbers = [cells.isin([value]).where(cells.notna()) for value in values] or [cells]
        features.append(np.stack([part.to_numpy(np.float32) for part in numbers], axis=-1))
    width = max(part.shape[1] for part in features)
    return np.concatenate([np.broadcast_to(part, (len(dates), width, part.shape[2])) for part in features], axis=-1)
