"""ARIMA, exponential smoothing and vector autoregression, from statsmodels. Each is fitted once, then filtered."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.linalg import matrix_power

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.baselines.base import Baseline, Predict
from srvp_jax.methods.baselines.cleaning import filled, seasons_back
from srvp_jax.methods.baselines.distributions import MEAN_SIZE, SCALES, Scale, spread

STRONG_SEASON = 0.64
"""The seasonal strength above which a series is differenced by season, as in R's `auto.arima`."""
SHORT_SEASON = 12
"""A longer season's moving average would take seconds to fit."""
ROWS, SEASONS = 1000, 4
"""A model of one series is fitted on its most recent rows, or seasons if those are more."""

Series = Float[np.ndarray, " rows"]


def _usable_season(history: Panel) -> int:
    """The season, if the history holds enough of them to estimate it, and else 1."""
    return history.season if history.observed.sum() >= max(2 * history.season, history.season + 10) else 1


def _span(history: Panel, panel: Panel, season: int) -> slice:
    """In `panel`, the rows that were fitted: the last that `history` has of its series."""
    stop = max(panel.dates.searchsorted(history.table.last_valid_index(), "right"), min(len(history), 2 * season + 10))
    return slice(max(panel.task.first_value, stop - max(ROWS, SEASONS * season)), stop)


def _scales(history: Panel, values: Series) -> dict[Scale, float]:
    """Those to choose from, each with what it adds to the AICc of one value. In logs, a model is multiplicative."""
    scales = {SCALES[history.task.target]: 0.0}
    if not history.target.stationary and (least := values.min()) > 0:
        # A later zero must not end the forecasts.
        scales[Scale(lambda later: np.log(np.maximum(later, least / 2)), np.exp)] = 2 * np.log(values).mean()
    return scales


def _differences(y: Series, season: int) -> tuple[int, int]:
    """How often to difference by row (by the KPSS test) and by season (by its strength)."""
    from statsmodels.tsa.seasonal import STL
    from statsmodels.tsa.stattools import kpss

    if season > 1:
        parts = STL(y, period=season).fit()
        if 1 - parts.resid.var() / (parts.resid + parts.seasonal).var() > STRONG_SEASON:
            return _differences(y[season:] - y[:-season], 1)[0], 1
    with suppress(ValueError, OverflowError):  # The test has no answer for a constant.
        return int(kpss(y)[1] < 0.05), 0
    return 0, 0


@dataclass(frozen=True)
class Arima(Baseline):
    """`order` is (p, d, q). Without one, the lowest AICc chooses logs or not, p and q, and a seasonal term."""

    order: tuple[int, int, int] | None = None
    separable = True
    seconds = 1.5

    def __post_init__(self) -> None:
        require(self.order is None or min(self.order) >= 0, "--arima_order cannot be negative.")

    def learn(self, history: Panel) -> Predict:
        from statsmodels.tsa.statespace.sarimax import SARIMAX

        task, season = history.task, _usable_season(history)
        rows = _span(history, history, season)
        values, free = filled(history, season)[rows, 0], not (self.order or history.target.stationary)
        scales = _scales(history, values)
        d, by_season = _differences(values, season) if free else (0, 0)

        # By hand, since in the filter each row of a season would be a state.
        lag = by_season * season

        def standard(scale: Scale, panel: Panel) -> tuple[Series, Series, float]:
            """From the first fitted row on: the values less a line, over a unit; that line; and that unit."""
            y, start = scale.of(values), _span(history, panel, season).start
            changes = np.diff(y) if d else (y[season:] - y[:-season]) / season
            drifts = d + by_season == 1 and abs(changes.mean()) * len(changes) ** 0.5 > 2 * changes.std()
            line = y.mean() + drifts * changes.mean() * np.arange(len(panel) + task.horizon - start)
            unit = y.std() or 1.0
            return (scale.of(filled(panel, season)[start:, 0]) - line[: -task.horizon]) / unit, line, unit

        def differenced(y: Series, panel: Panel) -> Series:
            """NaN in a gap."""
            seen = np.isfinite(panel.outcomes[-len(y) :, 0])
            return np.where(seen, y, np.nan)[lag:] - (y[:-lag] if lag else 0)

        @cache
        def fit(scale: Scale, order: tuple[int, int, int], seasonal_ma: int = 0) -> tuple[float, Any]:
            y, _, unit = standard(scale, history)
            form = {"order": order, "seasonal_order": (0, 0, seasonal_ma, seasonal_ma * season)}
            with suppress(np.linalg.LinAlgError, IndexError):  # Too few rows for this order.
                model = SARIMAX(differenced(y, history)[: len(values) - lag], **form, simple_differencing=True)
                found = model.fit(disp=False, cov_type="none", low_memory=True)
                return np.nan_to_num(found.aicc + model.nobs * (scales[scale] + 2 * np.log(unit)), nan=np.inf), found
            return np.inf, None

        scale = min(scales, key=lambda scale: fit(scale, (1, d, 1))[0]) if free else SCALES[task.target]
        # Overlapping changes of a random walk are a moving average, whose order is the overlap.
        lags = sorted({*product(range(3), repeat=2), *product(range(2), [history.target.overlap])})
        order = self.order or min(((p, d, q) for p, q in lags), key=lambda order: fit(scale, order)[0])
        seasonal = [fit(scale, one, 1) for one in (order, (0, d, 1)) if by_season and season <= SHORT_SEASON]
        _, best = min([fit(scale, order), *seasonal], key=lambda pair: pair[0])
        require(best, "No order could be fitted.")

        def predict(panel: Panel, origins: Origins) -> Forecast:
            (y, line, unit), at = standard(scale, panel), origins - _span(history, panel, season).start
            known, at = at[:, None] >= lag, at.clip(lag)
            model = SARIMAX(differenced(y, panel), order=best.model.order, seasonal_order=best.model.seasonal_order)
            states = model.filter(best.params, return_ssm=True).predicted_state[:, at - lag + 1]
            ahead = np.vstack([model["design"] @ matrix_power(model["transition"], h) for h in range(task.horizon)])
            paths, responses = (ahead @ states).T, (ahead @ model["selection"])[:, 0]
            for h in range(task.horizon if lag else 0):
                paths[:, h] += y[at + h + 1 - lag] if h < lag else paths[:, h - lag]
                responses[h] += 0 if h < lag else responses[h - lag]
            centre = np.where(known, line[panel.future_rows(at)] + unit * paths, np.nan)
            return spread(
                centre[..., None], unit * np.sqrt(best.params[-1] * np.cumsum(responses**2))[:, None], scale=scale
            )

        return predict


@dataclass(frozen=True)
class Ets(Baseline):
    """Exponential smoothing. For levels, the lowest AICc chooses logs or not and a season or none."""

    separable = True
    seconds = 0.3

    def learn(self, history: Panel) -> Predict:
        from statsmodels.tsa.exponential_smoothing.ets import ETSModel

        task, longest = history.task, _usable_season(history)
        rows = _span(history, history, longest)
        values, seen = filled(history, longest)[rows, 0], history.observed[rows, 0]
        scales = _scales(history, values)

        def model(y: Series, season: int, trend: str | None, **start: Any) -> Any:
            form = {"trend": trend and "add", "damped_trend": trend == "damped", "seasonal_periods": season}
            start = start or {"initialization_method": "heuristic"}
            return ETSModel(pd.Series(y), seasonal="add" if season > 1 else None, **form, **start)

        def standard(scale: Scale, later: Series) -> Series:
            return (scale.of(later) - scale.of(values).mean()) / (scale.of(values).std() or 1.0)

        @cache
        def fit(scale: Scale, season: int, trend: str | None) -> tuple[float, float, Any]:
            """The AICc, the deviation of an error, and the fit. First states count as parameters, and gaps do not."""
            found = model(standard(scale, values), season, trend).fit(disp=False)
            n, k = seen.sum(), len(found.params) + season + bool(trend)
            squares = max(np.sum(found.resid[seen] ** 2), 1e-20) * scale.of(values).var()
            aicc = n * (np.log(squares / n) + scales[scale]) + 2 * k * n / max(n - k - 1, 1e-9)
            return aicc, np.sqrt(squares / max(n - k, 1)), found

        trends, steps = (
            [None] if history.target.stationary else ["damped", None, "linear"],
            np.arange(1, task.horizon + 1),
        )
        scale, season = min(product(scales, sorted({1, longest})), key=lambda form: fit(*form, trends[0])[0])

        def paths(found: Any, at: Origins) -> Float[np.ndarray, "origins steps"]:
            states = found.states.reindex(columns=["level", "trend", "seasonal"], fill_value=0).to_numpy()
            slopes = states[at, 1, None] * np.cumsum(getattr(found, "damping_trend", 1.0) ** steps)
            ahead = states[at, 0, None] + slopes + states[at[:, None] + steps - seasons_back(steps, season), 2]
            return scale.of(values).mean() + scale.of(values).std() * ahead

        def errors(trend: str | None) -> Float[np.ndarray, " steps"]:
            """The mean absolute error of each step in the history."""
            at = np.arange(season - 1, len(values) - 1)
            outcomes = np.pad(np.where(seen, scale.of(values), np.nan), (0, task.horizon), constant_values=np.nan)
            return np.nanmean(np.abs(outcomes[at[:, None] + steps] - paths(fit(scale, season, trend)[2], at)), axis=0)

        # The AICc knows only the first step, where a trend that chases every turn does well.
        trend = min(trends, key=lambda trend: np.nansum(errors(trend)))
        _, deviation, best = fit(scale, season, trend)
        growth = np.asarray(best.get_prediction(len(values), len(values) + task.horizon - 1).var_pred_mean)
        width = np.fmax(deviation * np.sqrt(growth / growth[0]), errors(trend) / MEAN_SIZE)[:, None]

        def predict(panel: Panel, origins: Origins) -> Forecast:
            now = _span(history, panel, longest)
            y, at = standard(scale, filled(panel, longest)[now.start :, 0]), origins - now.start
            # The first states come from the fitted rows: working them out on all could use rows after an origin.
            early = model(y[: now.stop - now.start], season, trend)
            start = {name: getattr(early, name) for name in ("initial_level", "initial_trend", "initial_seasonal")}
            found = model(y, season, trend, initialization_method="known", **start).smooth(best.params)
            centre = np.where(at[:, None] >= season - 1, paths(found, at.clip(season - 1)), np.nan)
            return spread(centre[..., None], width, scale=scale)

        return predict


@dataclass(frozen=True)
class Var(Baseline):
    """One vector autoregression, with the lags that give the lowest AIC. It leaves out series that are mostly gaps."""

    max_lags: int = 30
    seconds = 1.0

    def learn(self, history: Panel) -> Predict:
        from statsmodels.tsa.api import VAR

        task, scale, counts = history.task, SCALES[history.task.target], history.observed.sum(axis=0)
        kept = np.flatnonzero(2 * counts >= counts.max())

        def values(panel: Panel) -> np.ndarray:
            return scale.of(filled(panel, history.season))[:, kept]

        past = pd.DataFrame(values(history)).dropna().to_numpy()
        (rows, series), mean, unit = past.shape, past.mean(axis=0), past.std(axis=0)
        most = min(self.max_lags, rows // (3 * max(series, 2)))
        require(most, f"{rows} rows are too few for a vector autoregression of {series} series.")
        if series == 1:
            return Arima().fit(history).predict
        model = VAR((past - mean) / unit)
        fit = model.fit(max(model.select_order(most).aic, 1))
        width = np.full((task.horizon, len(counts)), np.nan)
        width[:, kept] = unit * np.sqrt(np.diagonal(fit.mse(task.horizon), axis1=1, axis2=2))

        def predict(panel: Panel, origins: Origins) -> Forecast:
            y = np.pad(np.nan_to_num((values(panel) - mean) / unit), [(fit.k_ar, 0), (0, 0)])
            centre = np.full((len(origins), *width.shape), np.nan)
            centre[..., kept] = mean + unit * [
                fit.forecast(y[row : row + fit.k_ar], task.horizon) for row in origins + 1
            ]
            return spread(centre, width, scale=scale)

        return predict
