"""ARIMA, exponential smoothing and vector autoregression, from statsmodels. Each is fitted once, then filtered."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines.base import Baseline, Predict, spread

STRONG_SEASON = 0.64
"""The seasonal strength above which a series is differenced by season, as in R's `auto.arima`."""


def _usable_season(history: Panel) -> int:
    """The season, if the history holds enough of them to estimate it, and else 1."""
    return history.season if len(history) >= 3 * history.season + 10 else 1


def _differences(y: Float[np.ndarray, " rows"], season: int) -> tuple[int, int]:
    """How often to difference by row (by the KPSS test) and by season (by its strength)."""
    from statsmodels.tsa.seasonal import STL
    from statsmodels.tsa.stattools import kpss

    seasonal = False
    if season > 1:
        parts = STL(y, period=season).fit()
        seasonal = 1 - parts.resid.var() / (parts.resid + parts.seasonal).var() > STRONG_SEASON
    return int(kpss(y[season:] - y[:-season] if seasonal else y)[1] < 0.05), int(seasonal)


@dataclass(frozen=True)
class Arima(Baseline):
    """`order` is (p, d, q). Without one, the lowest AICc chooses p and q."""

    order: tuple[int, int, int] | None = None
    rows: int = 1000
    """The most recent rows of the history that it is fitted on."""
    separable = True
    seconds = 1.5

    def __post_init__(self) -> None:
        require(self.order is None or min(self.order) >= 0, "--arima_order cannot be negative.")

    def learn(self, history: Panel) -> Predict:
        from statsmodels.tsa.statespace.sarimax import SARIMAX

        task, season = history.task, _usable_season(history)
        first = max(task.first_value, len(history) - self.rows)
        mean, unit = history.values[first:].mean(), history.values[first:].std()
        require(unit > 0, "Its values never vary.")

        def scaled(panel: Panel) -> np.ndarray:
            return (panel.values[first:, 0] - mean) / unit

        y = scaled(history)
        d, by_season = (0, 0) if history.target.stationary or self.order else _differences(y, season)
        seasonal = (0, 1, 0, season) if by_season else (0, 0, 0, 0)
        # Overlapping changes of a random walk are a moving average, whose order is the overlap.
        lags = {*product(range(3), repeat=2), *product(range(2), [history.target.overlap])}
        orders = [self.order] if self.order else [(p, d, q) for p, q in sorted(lags)]
        fits = []
        for order in orders:
            with suppress(np.linalg.LinAlgError):
                model = SARIMAX(y, order=order, seasonal_order=seasonal, simple_differencing=True)
                fits.append(model.fit(disp=False, cov_type="none", low_memory=True))
        require(fits, "No order could be fitted.")
        best = min(fits, key=lambda fit: np.nan_to_num(fit.aicc, nan=np.inf))
        past = SARIMAX(y, order=best.model.order, seasonal_order=seasonal).filter(best.params, cov_type="none")
        width = unit * np.asarray(past.get_forecast(task.horizon).se_mean)[:, None]

        def predict(panel: Panel, origins: Origins) -> Forecast:
            model = past.model.clone(scaled(panel))
            states = model.filter(best.params, return_ssm=True).predicted_state[:, origins - first + 1]
            ahead = [model["design"] @ np.linalg.matrix_power(model["transition"], h) for h in range(task.horizon)]
            return spread(mean + unit * (np.vstack(ahead) @ states).T[..., None], width)

        return predict


@dataclass(frozen=True)
class Ets(Baseline):
    """Additive exponential smoothing. Levels get a damped trend, and a season if they have one."""

    separable = True
    seconds = 0.3

    def learn(self, history: Panel) -> Predict:
        from statsmodels.tsa.exponential_smoothing.ets import ETSModel

        task, season = history.task, _usable_season(history)
        first = task.first_value
        require(history.values[first:].std() > 0, "Its values never vary.")
        form: dict[str, object] = {} if history.target.stationary else {"trend": "add", "damped_trend": True}
        if season > 1:
            form |= {"seasonal": "add", "seasonal_periods": season}
        model = ETSModel(pd.Series(history.values[first:, 0]), initialization_method="heuristic", **form)
        fit = model.fit(disp=False)
        # The first states are the history's: working them out again on a longer panel could use later rows.
        start = {name: getattr(model, name) for name in ("initial_level", "initial_trend", "initial_seasonal")}
        width = np.sqrt(np.asarray(fit.get_prediction(model.nobs, model.nobs + task.horizon - 1).var_pred_mean))

        def predict(panel: Panel, origins: Origins) -> Forecast:
            longer = ETSModel(panel.values[first:, 0], initialization_method="known", **form, **start)
            smoothed, calm = longer.smooth(fit.params), np.zeros((task.horizon, 1))
            paths = [smoothed.simulate(task.horizon, int(row), random_errors=calm) for row in origins - first]
            return spread(np.reshape(paths, (len(origins), task.horizon, 1)), width[:, None])

        return predict


@dataclass(frozen=True)
class Var(Baseline):
    """One vector autoregression of all the series, with the lags that give the lowest AIC."""

    max_lags: int = 30
    seconds = 1.0

    def learn(self, history: Panel) -> Predict:
        from statsmodels.tsa.api import VAR

        task, values = history.task, history.values[history.task.first_value :]
        rows, series = values.shape
        require(series > 1, "A vector autoregression needs at least two series.")
        most = min(self.max_lags, rows // (3 * series))
        require(most, f"{rows} rows are too few for a vector autoregression of {series} series.")
        model = VAR(values)
        fit = model.fit(max(model.select_order(most).aic, 1))
        width = np.sqrt(np.diagonal(fit.mse(task.horizon), axis1=1, axis2=2))

        def predict(panel: Panel, origins: Origins) -> Forecast:
            paths = [fit.forecast(panel.values[row - fit.k_ar : row], task.horizon) for row in origins + 1]
            return spread(np.stack(paths), width)

        return predict
