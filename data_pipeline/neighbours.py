"""For each series, those that move most like it. Their recent moves often say where it is heading."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from data_pipeline.placement import Affinity

NEAR, WIDE = 6, 32
"""The series in the two neighbourhoods."""
DOUBT = 0.05
"""Added to the sum of the weights, so that neighbours which hardly correlate hardly show."""


def nearest(affinity: Affinity) -> tuple[list[list[int]], list[list[float]]]:
    """For each series the positions of its neighbours, nearest first, and their weights: squared correlations."""
    affinity = np.where(np.eye(len(affinity), dtype=bool), 0, affinity.clip(0))
    neighbours = np.argsort(-affinity, kind="stable")[:, :WIDE]
    return neighbours.tolist(), np.round(np.take_along_axis(affinity, neighbours, axis=1) ** 2, 4).tolist()


def neighbourhood_means(
    values: Float[np.ndarray, "rows columns"],
    series: Int[np.ndarray, " columns"],
    neighbours: list[list[int]],
    weights: list[list[float]],
) -> list[Float[np.ndarray, "rows columns"]]:
    """Near and wide. `series` has each column's position, or -1. A series that was not there to fit has zeros."""
    fitted = sparse.csr_array(series[:, None] == np.arange(len(neighbours)), dtype=values.dtype)
    means = []
    for count in NEAR, WIDE:
        others, shares = np.array(neighbours)[:, :count], np.array(weights, values.dtype)[:, :count]
        shares /= shares.sum(axis=1, keepdims=True) + DOUBT
        places = np.indices(others.shape)[0].ravel(), others.ravel()
        matrix = sparse.csr_array((shares.ravel(), places), (len(others), len(others)))
        means.append(values @ (fitted @ matrix @ fitted.T).T)
    return means
