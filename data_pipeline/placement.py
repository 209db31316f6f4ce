"""The optimisations behind learned layouts. SciPy and scikit-learn are imported on use, as they are slow to load."""

import math

import numpy as np
from jaxtyping import Float, Int

from data_pipeline.panel import Panel

GROUP_BOND = 10.0
"""Added to the affinity within a user's group. It outweighs any correlation."""

Affinity = Float[np.ndarray, "series series"]


def correlations(moves: Float[np.ndarray, "rows series"]) -> Affinity:
    """Of moves, as levels with a trend all correlate, related or not. Zero for a flat series."""
    moves = np.nan_to_num(moves[1:])
    moves = moves - moves.sum(axis=0) / max(len(moves), 1)
    moves /= np.maximum(np.linalg.norm(moves, axis=0), np.finfo(float).tiny)
    # Rounding keeps the last bits of a matrix product, which differ between machines, from choosing the layout.
    return np.round(moves.T @ moves, 8)


def related_order(affinity: Affinity) -> Int[np.ndarray, " series"]:
    """An order with related series next to each other: the leaves of a dendrogram."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    return hierarchy.leaves_list(hierarchy.linkage(squareform(affinity.max() - affinity, checks=False), "average"))


def partition(affinity: Affinity, size: int) -> list[Int[np.ndarray, " members"]]:
    """As few patches of at most `size` series as possible, with a high total affinity inside them."""
    count = math.ceil(len(affinity) / size)
    if count == 1:
        return [np.arange(len(affinity))]
    # Start from runs of related series, then swap while that helps. Empty tiles take part, with no affinity.
    leaves = related_order(affinity)
    padded = np.pad(affinity - np.diag(affinity.diagonal()), (0, count * size - len(affinity)))
    patch_of = np.arange(count * size) // size
    patch_of[leaves] = patch_of[: len(leaves)].copy()
    pull = padded @ np.eye(count)[patch_of]  # [series, patch]: the affinity to that patch's members
    everyone, improved = np.arange(len(padded)), True
    while improved:
        improved = False
        for i in everyone:
            here = patch_of[i]
            gain = pull[i, patch_of] - pull[i, here] + pull[:, here] - pull[everyone, patch_of] - 2 * padded[i]
            j = np.where(patch_of == here, 0, gain).argmax()
            if gain[j] > 1e-9 and patch_of[j] != here:
                pull[:, here] += padded[j] - padded[i]
                pull[:, patch_of[j]] -= padded[j] - padded[i]
                patch_of[[i, j]], improved = patch_of[[j, i]], True
    return [np.flatnonzero(patch_of[: len(affinity)] == patch) for patch in range(count)]


def arrange(affinity: Affinity, shape: tuple[int, int]) -> Int[np.ndarray, " series"]:
    """The tile of each series, counted row by row, for the most affinity times closeness: a quadratic assignment."""
    series, tiles = len(affinity), math.prod(shape)
    if series <= 2 and tiles == series:
        return np.arange(series)
    from scipy.optimize import quadratic_assignment

    places = np.indices(shape).reshape(2, -1).T
    squared_distance = ((places[:, None] - places) ** 2).sum(axis=-1)
    closeness = np.divide(1, squared_distance**2, out=np.zeros((tiles, tiles)), where=squared_distance > 0)
    # Squaring lets one close pair count for more than several loose ones.
    flow = np.pad(affinity * np.abs(affinity), (0, tiles - series))
    np.fill_diagonal(flow, 0)
    options = {"maximize": True, "rng": np.random.default_rng(0)}
    # Swapping pairs finds better optima, but only the relaxation (FAQ) is quick on a large frame.
    method, options, attempts = ("2opt", options, 8) if tiles <= 16 else ("faq", options | {"P0": "randomized"}, 3)
    results = [quadratic_assignment(flow, closeness, method, options) for _ in range(attempts)]
    return max(results, key=lambda result: round(result.fun, 9)).col_ind[:series]


def embed(training: Panel) -> Float[np.ndarray, "series 2"]:
    """DeepInsight's positions in the unit square: cosine t-SNE of the histories, turned to its smallest rectangle."""
    series = len(training.series)
    if series < 3:  # too few for t-SNE: the centre, or opposite corners
        return np.full((1, 2), 0.5) if series == 1 else np.array([[0.0, 0.0], [1.0, 1.0]])
    from scipy.spatial import ConvexHull
    from sklearn.manifold import TSNE

    histories = np.nan_to_num(training.values[training.task.first_value :].T)
    tsne = TSNE(perplexity=min(30, max(1, (series - 1) / 3)), metric="cosine", init="random", random_state=0)
    points = tsne.fit_transform(histories).astype(float)
    # The smallest bounding rectangle has a side along an edge of the hull. QJ lets the points lie on one line.
    normals = ConvexHull(points, qhull_options="QJ").equations[:, :2]
    turned = min((points @ np.array([[x, -y], [y, x]]) for x, y in normals), key=lambda p: np.ptp(p, axis=0).prod())
    return (turned - turned.min(axis=0)) / np.maximum(np.ptp(turned, axis=0), 1e-9)
