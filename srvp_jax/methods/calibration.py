"""Reshape a model's samples like its own past errors.

Errors are divided by the width that was expected of them, pooled over the series, and kept for each step as a
histogram that forgets. The width follows a change of regime at once, and the histogram follows what the width misses.
Quantiles and `p_up` come from one set of samples, so they agree.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from data_pipeline.errors import require
from data_pipeline.panel import Panel
from srvp_jax.config import ForecastConfig

Samples = Float[np.ndarray, "samples steps series"]
Values = Float[np.ndarray, "steps series"]

EDGES = np.sinh(np.linspace(-6, 6, 2402))
"""In widths: bins of 0.005 around zero, and out to 200 on either side."""
TEMPLATE_ROWS = 500


class Claim(NamedTuple):
    """Where a forecast expects the outcome, and how far off it expects to be."""

    centre: Values
    width: Values

    @classmethod
    def of(cls, samples: Samples, width: Values, trust: float) -> Self:
        centre = np.median(samples, axis=0)
        spread = np.abs(samples - centre).mean(axis=0)
        return cls(centre, width ** (1 - trust) * spread**trust)


@dataclass(frozen=True, eq=False)
class Errors:
    """What is known of a model's errors at one row."""

    counts: Float[np.ndarray, "steps bins"]

    @classmethod
    def none(cls, horizon: int) -> Self:
        return cls(np.zeros((horizon, len(EDGES) - 1)))

    def after(self, errors: Values, config: ForecastConfig) -> "Errors":
        """A row later, when `errors`, in widths, have become known. NaN stands for none."""
        counts = self.counts * 0.5 ** (1 / config.calibration_memory)
        step, series = np.nonzero(np.isfinite(errors))
        np.add.at(counts, (step, EDGES[1:-1].searchsorted(errors[step, series])), 1)
        return Errors(counts)

    def reshape(self, samples: Samples, claim: Claim, config: ForecastConfig) -> Samples:
        levels = (np.arange(len(samples)) + 0.5) / len(samples)
        cumulative = np.pad(self.counts.cumsum(axis=1), [(0, 0), (1, 0)])
        shape = np.stack([np.interp(levels * total[-1], total, EDGES) for total in cumulative], axis=1)
        shape -= (1 - config.bias_trust) * np.median(shape, axis=0)
        reshaped = _ranked_like(samples, claim.centre + claim.width * shape[..., None])
        return np.where(cumulative[:, -1:] > 0, reshaped, samples)


def move_together(samples: Samples, panel: Panel) -> Samples:
    """The samples from the panel's last row, paired up across steps and series as its recent stretches were.

    This is the Schaake shuffle. It changes no quantile. A model's own pairing is poor, and its patches have none.
    """
    last = len(panel) - 1 - panel.task.horizon
    require(last > 0, f"Too few rows: joint paths need more than {panel.task.horizon + 1}.")
    starts = np.linspace(max(last - TEMPLATE_ROWS, 0), last, len(samples)).round().astype(int)
    if panel.task.prices:
        template = panel.join(len(panel) - 1, panel.returns[panel.future_rows(starts)])
    else:
        template = panel.values[panel.future_rows(starts)] - panel.values[starts, None]
    return _ranked_like(template, np.sort(samples, axis=0))


def _ranked_like(template: Samples, ascending: Samples) -> Samples:
    ranked = np.empty_like(template)
    np.put_along_axis(ranked, template.argsort(axis=0), ascending, axis=0)
    return ranked
