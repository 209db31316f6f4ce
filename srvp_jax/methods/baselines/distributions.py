"""From a centre and a width to a Forecast."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from data_pipeline.panel import Origins, Panel
from data_pipeline.volatility import TARGET_ROWS, known_change, smooth, unknown_days
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast, Values

MEAN_SIZE = np.sqrt(2 / np.pi)
"""The mean absolute value of a standard normal."""


class Scale(NamedTuple):
    """A rising function of the values, on which a model works, and its inverse."""

    of: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]


PLAIN = Scale(np.asarray, np.asarray)
LOG_CHANGE = Scale(lambda percent: np.log1p(percent / 100), lambda logs: 100 * np.expm1(logs))
SCALES = {"level": PLAIN, "change": LOG_CHANGE}
"""In logs, the part of a change that is known at the origin does not widen or narrow the rest."""


def spread(
    centre: Values, width: np.ndarray, errors: Float[np.ndarray, "cases steps"] | None = None, scale: Scale = PLAIN
) -> Forecast:
    """On `scale`, `centre` plus `width` times an error that is like the finite `errors`, or else standard normal."""
    width = np.broadcast_to(width, centre.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        zero = np.where((centre == 0) & (width == 0), np.inf, (scale.of(np.zeros(())) - centre) / width)
    if errors is None:
        shape, p_up = ndtri(QUANTILE_LEVELS), ndtr(-zero)
    else:
        steps = [
            np.sort(step[np.isfinite(step)]) if np.isfinite(step).any() else np.full(1, np.nan) for step in errors.T
        ]
        shape = np.stack([np.quantile(step, QUANTILE_LEVELS) for step in steps])[:, None]
        p_up = 1 - np.stack([step.searchsorted(zero[:, h], "right") / len(step) for h, step in enumerate(steps)], 1)
    made = Forecast.from_quantiles(scale.back(centre[..., None] + width[..., None] * shape), p_up)
    return replace(made, point=scale.back(centre))


def recent_walk(panel: Panel, origins: Origins) -> Forecast:
    """A random walk with no drift, as wide as the recent moves. It needs no fit, and a constant stays exactly so."""
    sizes = np.abs(panel.moves)
    sizes[~np.logical_or.accumulate(sizes > 0)] = np.nan
    deviation = np.nan_to_num(smooth(sizes, TARGET_ROWS))[origins, None] / MEAN_SIZE
    if panel.target.stationary:
        days = unknown_days(panel.task).sum(axis=1, keepdims=True)
        return spread(known_change(panel, origins), deviation * np.sqrt(days), scale=LOG_CHANGE)
    days = np.arange(1, panel.task.horizon + 1)[:, None]
    return spread(panel.values[origins, None].repeat(len(days), axis=1), deviation * np.sqrt(days))
