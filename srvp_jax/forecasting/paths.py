"""Joint paths from any forecast with a distribution, by the Schaake shuffle.

Each step and series keeps the forecast's own quantiles. They are paired up in the order of the panel's recent
stretches, so that paths move together as the series did, in the tails too.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.utils.extmath import randomized_svd

from data_pipeline.errors import require
from data_pipeline.panel import Panel
from data_pipeline.targets import Rows
from srvp_jax.forecasting.forecast import Forecast, Samples

PATHS = 1000
"""Also the number of recent stretches. With a path for each, a new row replaces one path, so that tails are steady."""
FEWEST_SEASONS = 3
"""For a seasonal mean. That of one season would leave no surprise."""
DECAY = 0.94
"""Of recent variances and correlations, for each row: RiskMetrics' value."""
RECENT_SHARE = 0.5
"""The weight of recent correlations, against those of all the stretches."""
COMPONENTS = 10
"""The principal components whose correlations may move. Recent rows are too few to tell of more."""
MOST_DEVIATIONS = 10
"""A larger move, such as the first off a peg, would be all that the correlations show."""
MEAN_DECAYS = (0.6, 0.94, 0.992)
"""Of the exponential means that a series may return to."""

Ranks = Int[np.ndarray, "steps series paths"]


def joint_paths(forecast: Forecast, panel: Panel, count: int = PATHS) -> Samples:
    """Of a forecast from the panel's last row."""
    return shuffled(forecast, recent_ranks(panel, count), panel)


def shuffled(forecast: Forecast, ranks: Ranks, panel: Panel) -> Samples:
    count = ranks.shape[-1]
    ascending = forecast.at((np.arange(count) + 0.5) / count, panel.target.lowest(panel.levels)[-1:])[0]
    return np.moveaxis(np.take_along_axis(ascending, ranks, axis=-1), -1, 0)


def recent_ranks(panel: Panel, count: int = PATHS) -> Ranks:
    """How the surprises of the last stretches of `horizon` rows rank, each scaled by the volatility at its start."""
    horizon = panel.task.horizon
    require(len(panel) > horizon + 2, f"Too few rows: joint paths need more than {horizon + 2}.")
    season = panel.season if len(panel) > FEWEST_SEASONS * panel.season else 1
    moves = pd.DataFrame(panel.returns[1:][-max(PATHS + horizon, FEWEST_SEASONS * season) :])
    moves = (moves - moves.groupby(moves.index % season).transform("mean"))[-PATHS - horizon :]
    sizes = volatility(moves.to_numpy())
    noise = np.random.default_rng(0).standard_normal((len(panel), len(panel.series)))[-len(moves) :]
    scaled = _filled((moves.to_numpy() / sizes[:-1]).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS), noise)
    sizes = np.nan_to_num(sizes / sizes[0], nan=1).clip(min=1 / MOST_DEVIATIONS)
    returns = np.asfortranarray(_with_recent_correlations(scaled + 1e-6 * noise) * sizes[:-1])  # Noise breaks ties.

    # A value spans the returns of its period or, for a level, all since the origin.
    spans = np.tri(horizon) - np.tri(horizon, k=-(panel.task.first_value or horizon))
    starts = len(returns) - horizon + 1
    stretches = spans @ (sliding_window_view(returns.T, starts, axis=1) / sizes.T[:, None, :starts])
    # What the distance from its means foretold is no surprise. Noise around a level would otherwise seem to persist.
    distances = np.stack([lfilter([0, decay], [1, -decay], returns.T) / sizes.T[:, :-1] for decay in MEAN_DECAYS], 1)
    stretches -= _regress(distances[..., :starts].mT, stretches.mT).mT @ distances[..., :starts]
    order = stretches.take(np.linspace(0, starts - 1, count).round().astype(int), axis=-1).argsort(axis=-1)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(count), axis=-1)
    return ranks.swapaxes(0, 1)


def volatility(returns: Rows) -> Float[np.ndarray, "rows+1 series"]:
    """The exponential mean deviation before each row, and after the last. It starts at that of all the rows."""
    squares = pd.DataFrame(returns**2)
    variances = pd.concat([squares.mean().to_frame().T, squares]).ewm(alpha=1 - DECAY, adjust=False, ignore_na=True)
    return np.sqrt(variances.mean().where(lambda variance: variance > 0).to_numpy())


def _filled(scaled: Rows, noise: Rows) -> Rows:
    """Before a series starts, it follows the main components of the others as closely as it has since."""
    missing = np.isnan(scaled)
    if not missing.any():
        return scaled
    factors = randomized_svd(np.where(missing.any(axis=0), 0, scaled), COMPONENTS, random_state=0)
    factors = factors[0][:, factors[1] > 1e-6] * np.sqrt(len(scaled))
    for column in np.flatnonzero(missing.any(axis=0)):
        unknown = missing[:, column]
        x, y = factors[~unknown], scaled[~unknown, column]
        slopes = _regress(x, y)
        rest = np.std(y - x @ slopes) if len(y) > 1 else 1
        scaled[unknown, column] = factors[unknown] @ slopes + rest * noise[unknown, column]
    return scaled


def _with_recent_correlations(scaled: Rows) -> Rows:
    """The same rows, mixed across the series so that their covariance moves towards that of the last few."""
    components, sizes, loadings = randomized_svd(scaled, COMPONENTS, random_state=0)
    recent = DECAY ** np.arange(len(scaled))[::-1]
    weights = 1 - RECENT_SHARE + RECENT_SHARE * recent / recent.mean()
    variances, axes = np.linalg.eigh(components.T * weights @ components)
    return scaled + components @ (axes * (np.sqrt(variances) - 1) @ axes.T) * sizes @ loadings


def _regress(x: Float[np.ndarray, "*any rows features"], y: np.ndarray) -> np.ndarray:
    """Slopes, shrunk by as much as ten more rows without any would."""
    return np.linalg.solve(x.mT @ x + 10 * np.eye(x.shape[-1]), x.mT @ y)
