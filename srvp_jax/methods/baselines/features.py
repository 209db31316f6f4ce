"""What a regression sees at an origin: a series' last values, the calendar and covariates."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.covariates import as_numbers, categories_of
from data_pipeline.panel import Origins, Panel
from srvp_jax.methods.baselines.cleaning import filled, seasons_back
from srvp_jax.methods.baselines.distributions import SCALES

Cases = Float[np.ndarray, "cases features"]
"""A row for each origin and series, in that order."""

LAGS, COVARIATE_LAGS = 30, 8
HARMONICS = {1: 4, 7: 8, 365.25: 3}
"""For a period in days, how many sines and cosines describe it."""


class Features:
    """Each in units of its deviation in the history."""

    def __init__(self, history: Panel) -> None:
        task, self.season, self.scale = history.task, history.season, SCALES[history.task.target]
        table = pd.DataFrame(self.scale.of(history.outcomes))
        self.mean, self.unit = table.mean().to_numpy(), table.std(ddof=0).replace(0, 1).to_numpy()
        rows = history.observed.sum(axis=0).max() - task.first_value - task.horizon
        self.lags = min(max(LAGS, 2 * self.season), rows // 3)
        self.past, self.known = _standardised(history, "past"), _standardised(history, "known")
        days = _days(history.dates)
        periods = [p / k for p, most in HARMONICS.items() if np.ptp(days) >= 2 * p for k in range(1, most + 1)]
        self.periods = [p for p in periods if p >= 2 * np.median(np.diff(days)) and not history.target.stationary]

    def cases(self, *parts: Float[np.ndarray, "origins n #series *features"]) -> Cases:
        flat = [part.swapaxes(1, 2).reshape(len(part), part.shape[2], -1) for part in parts]
        joined = np.concatenate([np.broadcast_to(x, (len(x), len(self.unit), x.shape[2])) for x in flat], axis=2)
        return joined.reshape(len(joined) * len(self.unit), -1)

    def values(self, panel: Panel, rows: np.ndarray) -> Float[np.ndarray, "origins n series"]:
        """Before a series starts, its first value stands in."""
        return pd.DataFrame(self.scale.of(filled(panel, self.season))).bfill().to_numpy()[rows.clip(0)]

    def at(self, panel: Panel, origins: Origins) -> tuple[Callable[[int], Cases], np.ndarray]:
        """The features for each step, which begin with the lags; and the centre that values are measured from."""
        rows = (origins[:, None] + np.arange(1 - self.lags, 1)).clip(0)
        windows, known = self.values(panel, rows), self.known(panel)
        # Levels wander out of the range that was fitted, so they are taken relative to their window.
        centre = self.mean if panel.target.stationary else windows.mean(axis=1, keepdims=True)
        angles = 2 * np.pi * _days(panel.dates)[origins, None, None] / np.array(self.periods)[:, None]
        past = self.past(panel)[rows[:, -COVARIATE_LAGS:]]
        common = np.nan_to_num(self.cases((windows - centre) / self.unit, np.sin(angles), np.cos(angles), past))

        def for_step(step: int) -> Cases:
            """Known covariates also explain the lags that say most: the last, and that of a season before the step."""
            rows = origins[:, None] + [0, step - seasons_back(step, self.season), step]
            return np.hstack([common, self.cases(known[rows.clip(0)])])

        return for_step, centre


def _days(dates: pd.DatetimeIndex) -> Float[np.ndarray, " rows"]:
    return dates.as_unit("s").asi8 / 86_400


def _standardised(history: Panel, kind: str) -> Callable[[Panel], Float[np.ndarray, "rows #series features"]]:
    """The `known` or `past` covariates of a panel. A missing one is at its mean."""
    categories = categories_of(getattr(history, kind), history.dates)

    def numbers(panel: Panel) -> np.ndarray:
        return as_numbers(getattr(panel, kind), categories, panel.dates, panel.series)

    past = np.ma.masked_invalid(numbers(history).astype(float))
    mean, unit = past.mean(axis=0).filled(0), past.std(axis=0).filled(0)
    return lambda panel: np.nan_to_num((numbers(panel) - mean) / np.where(unit > 0, unit, np.inf))
