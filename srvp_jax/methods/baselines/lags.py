"""Regressions of a series' next values on its own last ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines.base import Baseline, Predict, spread

Regression = Callable[[Float[np.ndarray, "cases lags"]], Float[np.ndarray, "cases steps"]]
Train = Callable[[Float[np.ndarray, "cases lags"], Float[np.ndarray, "cases steps"]], Regression]
"""Cases come in order of time."""

LAGS = 30
MAX_CASES = 30_000
"""Beyond this many windows, origins are thinned out, so that a large panel costs no more to fit."""


def fit_on_lags(history: Panel, train: Train, holds_back: bool = False) -> Predict:
    """One regression for all of `history`'s series, each in units of its deviation. Its errors give the bands.

    If `train` `holds_back` the latest cases, only they give errors: on the others, a flexible model's are too small.
    """
    task, values = history.task, history.values[history.task.first_value :]
    lags = min(max(LAGS, 2 * history.season), len(values) // 3)
    past = origins_of(task.first_value + lags, len(history), task)
    require(lags and len(past) >= 10, f"{len(history)} rows are too few for a regression on lags.")
    if len(past) * len(history.series) > MAX_CASES:
        # At random, since an even stride could keep to one point of the season.
        past = np.sort(np.random.default_rng(0).choice(past, max(MAX_CASES // len(history.series), 10), replace=False))
    mean, unit = values.mean(axis=0), np.where(values.std(axis=0) > 0, values.std(axis=0), 1)

    def cases(windows: Float[np.ndarray, "origins rows series"], centre: np.ndarray) -> np.ndarray:
        return ((windows - centre) / unit).swapaxes(1, 2).reshape(-1, windows.shape[1])

    def inputs(panel: Panel, origins: Origins) -> tuple[np.ndarray, np.ndarray]:
        windows = panel.values[origins[:, None] + np.arange(1 - lags, 1)]
        # Levels wander out of the range that was fitted, so they are taken relative to their window.
        centre = mean if history.target.stationary else windows.mean(axis=1, keepdims=True)
        return cases(windows, centre), centre

    x, centre = inputs(history, past)
    y = cases(history.values[history.future_rows(past)], centre)
    regression = train(x, y)
    if holds_back:
        _, _, x, y = hold_back(x, y)
    errors = y - regression(x).reshape(y.shape)

    def predict(panel: Panel, origins: Origins) -> Forecast:
        x, centre = inputs(panel, origins)
        ahead = regression(x).reshape(len(origins), -1, task.horizon).swapaxes(1, 2)
        return spread(centre + unit * ahead, unit, errors)

    return predict


def hold_back(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The latest cases decide when to stop. Random ones would not do: they overlap those that are learned from."""
    cut = int(0.85 * len(x))
    return x[:cut], y[:cut], x[cut:], y[cut:]


@dataclass(frozen=True)
class Ridge(Baseline):
    """For each series, with the penalty that leave-one-out validation chooses."""

    separable = True
    seconds = 0.015

    def learn(self, history: Panel) -> Predict:
        from sklearn.linear_model import RidgeCV

        require(not history.target.stationary or np.ptp(history.levels), "Its returns never vary.")
        return fit_on_lags(history, lambda x, y: RidgeCV(np.logspace(-1, 4, 6), gcv_mode="svd").fit(x, y).predict)


@dataclass(frozen=True)
class Boosting(Baseline):
    """Gradient-boosted trees for each step, shared by the series."""

    seconds = 4.0

    def learn(self, history: Panel) -> Predict:
        from sklearn.base import clone
        from sklearn.ensemble import HistGradientBoostingRegressor

        def train(x: np.ndarray, y: np.ndarray) -> Regression:
            x, y, x_held, y_held = hold_back(x, y)
            trees = HistGradientBoostingRegressor(max_iter=200, max_leaf_nodes=15, early_stopping=True, random_state=0)
            models = [clone(trees).fit(x, y[:, h], X_val=x_held, y_val=y_held[:, h]) for h in range(y.shape[1])]
            return lambda x: np.column_stack([model.predict(x) for model in models])

        return fit_on_lags(history, train, holds_back=True)


@dataclass(frozen=True)
class Lstm(Baseline):
    """A plain LSTM, shared by the series."""

    width: int = 32
    steps: int = 1500
    seconds = 15.0

    def learn(self, history: Panel) -> Predict:
        from srvp_jax.methods.baselines.recurrent import train_lstm

        return fit_on_lags(history, lambda x, y: train_lstm(*hold_back(x, y), self.width, self.steps), holds_back=True)
