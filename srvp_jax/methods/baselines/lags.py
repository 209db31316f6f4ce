"""Regressions of a series' next values on its `Features`."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from data_pipeline.panel import Origins, Panel
from data_pipeline.splits import origins_of
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines.base import Baseline, Predict
from srvp_jax.methods.baselines.distributions import spread
from srvp_jax.methods.baselines.features import Cases, Features

Targets = Float[np.ndarray, "cases steps"]
Trained = tuple[Callable[[Cases], Targets], Targets]
"""A regression, and forecasts of the last cases by a fit that has not seen them."""

MAX_CASES = 30_000
"""Beyond this many windows, origins are thinned out, so that a large panel costs no more to fit."""


class OnLags(Baseline):
    """One regression for all of a history's series. Its errors give the bands."""

    @abstractmethod
    def train(self, x: Cases, y: Targets, lags: int) -> Trained:
        """Cases come in order of time."""

    def all_steps_at_once(self, history: Panel) -> bool:
        """Known covariates differ from step to step."""
        return history.known.columns.empty

    def fewest(self, history: Panel) -> int:
        return history.task.first_value + history.task.horizon + 20

    def learn(self, history: Panel) -> Predict:
        task, features, series = history.task, Features(history), len(history.series)
        origins = origins_of(task.first_value + features.lags, len(history), task)
        if len(origins) * series > MAX_CASES:
            # At random, since an even stride could keep to one point of the season.
            origins = np.sort(np.random.default_rng(0).choice(origins, max(MAX_CASES // series, 10), replace=False))
        (x, centre), rows = features.at(history, origins), history.future_rows(origins)
        seen = features.cases(np.isfinite(history.outcomes[rows]))
        cases = np.flatnonzero(seen.any(axis=1) & history.started[origins - features.lags // 3].ravel())
        y = features.cases((features.values(history, rows) - centre) / features.unit)[cases]
        groups = np.array_split(np.arange(task.horizon), 1 if self.all_steps_at_once(history) else task.horizon)
        trained = {steps[0] + 1: self.train(x(steps[0] + 1)[cases], y[:, steps], features.lags) for steps in groups}

        unseen = np.column_stack([forecasts for _, forecasts in trained.values()])
        errors, owners = np.where(seen[cases], y, np.nan)[-len(unseen) :] - unseen, cases[-len(unseen) :] % series
        # Each series has its own size of errors, which starts from the common one.
        sizes = np.nanmean(np.abs(errors), axis=1) + 1e-12
        size = (np.bincount(owners, sizes, series) + sizes.mean()) / (np.bincount(owners, minlength=series) + 1)

        def predict(panel: Panel, origins: Origins) -> Forecast:
            x, centre = features.at(panel, origins)
            ahead = np.column_stack([regression(x(step)) for step, (regression, _) in trained.items()])
            ahead = centre + features.unit * ahead.reshape(len(origins), series, task.horizon).swapaxes(1, 2)
            return spread(ahead, features.unit * size, errors / size[owners, None], features.scale)

        return predict


def hold_back(x: Cases, y: Targets) -> tuple[Cases, Targets, Cases, Targets]:
    """The latest cases decide when to stop. Random ones would not do: they overlap those that are learned from."""
    cut = int(0.85 * len(x))
    return x[:cut], y[:cut], x[cut:], y[cut:]


@dataclass(frozen=True)
class Ridge(OnLags):
    """For each series, with the penalty that leave-one-out validation chooses."""

    separable = True
    seconds = 0.02

    def train(self, x: Cases, y: Targets, lags: int) -> Trained:
        from sklearn.linear_model import RidgeCV

        fit = RidgeCV(np.logspace(-1, 4, 6), store_cv_results=True).fit(x, y)
        squares = fit.cv_results_[..., list(fit.alphas).index(fit.alpha_)].reshape(y.shape)
        # Leaving a case out enlarges its error, and keeps its sign.
        return fit.predict, y - np.sign(y - fit.predict(x).reshape(y.shape)) * np.sqrt(squares)


@dataclass(frozen=True)
class Boosting(OnLags):
    """Gradient-boosted trees for each step, shared by the series."""

    seconds = 4.0

    def all_steps_at_once(self, history: Panel) -> bool:
        return False

    def train(self, x: Cases, y: Targets, lags: int) -> Trained:
        from sklearn.ensemble import HistGradientBoostingRegressor

        x, y, x_held, y_held = hold_back(x, y[:, 0])
        trees = HistGradientBoostingRegressor(max_iter=200, max_leaf_nodes=15, early_stopping=True, random_state=0)
        return trees.fit(x, y, X_val=x_held, y_val=y_held).predict, trees.predict(x_held)


@dataclass(frozen=True)
class Lstm(OnLags):
    """A plain LSTM on the lags alone, shared by the series."""

    width: int = 32
    steps: int = 1500
    seconds = 15.0

    def all_steps_at_once(self, history: Panel) -> bool:
        return True

    def train(self, x: Cases, y: Targets, lags: int) -> Trained:
        from srvp_jax.methods.baselines.recurrent import train_lstm

        x, y, x_held, y_held = hold_back(x[:, :lags], y)
        network = train_lstm(x, y, x_held, y_held, self.width, self.steps)
        return lambda x: network(x[:, :lags]), network(x_held)
