"""For each series, those that move most like it. Their recent moves often say where it is heading."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from data_pipeline.placement import Affinity, correlations

NEAR, WIDE = 6, 32
"""The series in the two neighbourhoods."""
DOUBT = 0.05
"""Added to the sum of the weights, so that neighbours which hardly correlate hardly show."""


def nearest(affinity: Affinity) -> tuple[list[list[int]], list[list[float]]]:
    """For each series the positions of its neighbours, nearest first, and their weights: squared correlations."""
    affinity = np.where(np.eye(len(affinity), dtype=bool), 0, affinity.clip(0))
    neighbours = np.argsort(-affinity, kind="stable")[:, :WIDE]
    return neighbours.tolist(), np.round(np.take_along_axis(affinity, neighbours, axis=1) ** 2, 4).tolist()


def nearest_in_groups(moves: Float[np.ndarray, "rows series"], size: int) -> tuple[list[list[int]], list[list[float]]]:
    """The same within each `size` series in a row. There may be too many for one matrix of correlations."""
    groups = {first: nearest(correlations(moves[:, first : first + size])) for first in range(0, moves.shape[1], size)}
    neighbours = [[first + other for other in own] for first, (others, _) in groups.items() for own in others]
    return neighbours, [own for _, weights in groups.values() for own in weights]


def neighbourhood_means(
    values: Float[np.ndarray, "rows columns"],
    series: Int[np.ndarray, " columns"],
    neighbours: list[list[int]],
    weights: list[list[float]],
) -> list[Float[np.ndarray, "rows columns"]]:
    """Near and wide, of the neighbours that have a value.

    `series` has each column's position, or -1. A series that was not there to fit has zeros.
    """
    (columns,) = np.nonzero((series >= 0) & (series < len(neighbours)))
    ones = np.ones(len(columns), values.dtype)
    fitted = sparse.csr_array((ones, (columns, series[columns])), (len(series), len(neighbours)))
    seen, values, means = np.isfinite(values), np.nan_to_num(values), []
    for count in NEAR, WIDE:
        others, shares = np.array(neighbours)[:, :count], np.array(weights, values.dtype)[:, :count]
        places = np.indices(others.shape)[0].ravel(), others.ravel()
        matrix = (fitted @ sparse.csr_array((shares.ravel(), places), (len(others), len(others))) @ fitted.T).T
        means.append(values @ matrix / (seen @ matrix + DOUBT))
    return means
