"""What every method returns, and the protocol that every method meets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.special import exprel, ndtr, ndtri

from data_pipeline.errors import UserError, require
from data_pipeline.panel import Origins, Panel
from data_pipeline.targets import DECILES, QUANTILE_LEVELS
from data_pipeline.wording import listed, shown

Values = Float[np.ndarray, "origins steps series"]
Samples = Float[np.ndarray, "samples steps series"]


def quantile_names(levels: Sequence[float] | np.ndarray) -> dict[str, float]:
    """The column of each level, in ascending order: q1 for 0.01, and q2.5 for 0.025."""
    for level in levels:
        require(0 < level < 1, f"Quantiles must lie between 0 and 1, as 0.025 for 2.5% does. {level:g} does not.")
    return {"q" + np.format_float_positional(100 * level, 10, trim="-"): level for level in sorted(levels)}


QUANTILE_COLUMNS = list(quantile_names(DECILES))


def quantile_loss(actual: np.ndarray, quantiles: Float[np.ndarray, "... deciles"]) -> np.ndarray:
    """Twice the pinball loss, averaged over the deciles, in the units of `actual`."""
    errors = (actual - quantile for quantile in np.moveaxis(quantiles, -1, 0))
    pinball = (error * (level - (error < 0)) for level, error in zip(DECILES, errors, strict=True))
    return 2 * sum(pinball, np.zeros(())) / len(DECILES)


def _bend(knots: Float[np.ndarray, " 3"], quantiles: Float[np.ndarray, "... 3"], scores: np.ndarray) -> np.ndarray:
    """What a fat tail adds to a straight line beyond the last knot, if its slope grows on as it did up to there."""
    inner, outer = np.split(np.diff(quantiles) / np.diff(knots), 2, axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        # A normal tail has the rate 0, and Student's t with 3 degrees of freedom about 1.
        rate = np.nan_to_num(np.log(outer / inner) / abs(knots[2] - knots[0]) * 2, posinf=0).clip(0, 1)
    distance = scores - knots[2]
    return outer * distance * (np.exp(rate * abs(knots[2] - knots[1]) / 2) * exprel(rate * abs(distance)) - 1)


@dataclass(frozen=True, eq=False)
class Forecast:
    """In the task's units, with series in the panel's order. A method without a distribution gives `point` alone."""

    point: Values
    p_up: Values | None = None
    quantiles: Float[np.ndarray, "origins steps series deciles"] | None = None
    failures: Mapping[str, str] = field(default_factory=dict)
    """The cause, for each series that could not be forecast. Its numbers are NaN."""
    tails: Float[np.ndarray, "origins steps series 6"] | None = None
    """The quantiles at those of `QUANTILE_LEVELS` that are not deciles."""

    @classmethod
    def from_quantiles(
        cls, quantiles: Float[np.ndarray, "origins steps series levels"], p_up: Values | None = None
    ) -> Self:
        """From the quantiles at `QUANTILE_LEVELS`. The point is the median."""
        deciles = np.isin(QUANTILE_LEVELS, DECILES)
        made = cls(
            quantiles[..., len(QUANTILE_LEVELS) // 2].copy(),
            p_up,
            quantiles[..., deciles],
            {},
            quantiles[..., ~deciles],
        )
        return made if p_up is not None else replace(made, p_up=ndtr(-made.normal_scores(np.zeros(()))))

    @classmethod
    def from_samples(cls, samples: Iterable[Samples]) -> Self:
        """One origin at a time, so that a generator needs little memory."""
        # Hazen's positions suit stratified draws: n of them stand for the levels (i + 0.5) / n.
        summaries = [
            (np.quantile(np.sort(s, 0), QUANTILE_LEVELS, 0, method="hazen"), (s > 0).mean(axis=0)) for s in samples
        ]
        quantiles, p_up = map(np.stack, zip(*summaries, strict=True))
        return cls.from_quantiles(np.moveaxis(quantiles, 1, -1), p_up)

    @classmethod
    def concatenate(cls, parts: Sequence[Self], axis: int = 0) -> Self:
        """Forecasts of successive origins (axis 0) or series (axis 2) as one. What a part lacks becomes NaN."""
        joined = {}
        for name, levels in {name: array.shape[3:] for part in parts for name, array in part.arrays().items()}.items():
            arrays = [part.arrays().get(name, np.broadcast_to(np.nan, part.point.shape + levels)) for part in parts]
            joined[name] = np.concatenate(arrays, axis) if len(parts) > 1 else arrays[0]
        return cls(**joined, failures={name: cause for part in parts for name, cause in part.failures.items()})

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if value is not None and name != "failures"}

    def take(self, places: Sequence[int] | np.ndarray, axis: int = 0) -> Self:
        """Some of the origins (axis 0) or series (axis 2)."""
        return replace(self, **{name: array.take(places, axis) for name, array in self.arrays().items()})  # type: ignore[arg-type]

    def floored(self, panel: Panel, origins: Origins) -> Self:
        """No price below zero, and nothing negative for a series that has never been."""
        lowest = panel.target.lowest(panel.levels)[origins, None]
        sizes = {name: array for name, array in self.arrays().items() if name != "p_up"}
        return replace(self, **{name: np.maximum(array.T, lowest.T).T for name, array in sizes.items()})  # type: ignore[arg-type]

    def _knots(self) -> tuple[Float[np.ndarray, " levels"], Float[np.ndarray, "origins steps series levels"]]:
        """The normal scores of the levels that it has, and their quantiles. It is a straight line between them."""
        if self.quantiles is None:
            raise UserError("This method gives a point alone, and no distribution.")
        if self.tails is None:
            return ndtri(DECILES), self.quantiles
        return ndtri(QUANTILE_LEVELS), np.concatenate(
            [self.tails[..., :3], self.quantiles, self.tails[..., 3:]], axis=-1
        )

    def at_normal_scores(self, scores: Float[np.ndarray, "*#any n"]) -> Float[np.ndarray, "origins steps series n"]:
        """The quantiles at these normal scores: 0 is the median. Beyond the last level, the line goes on."""
        knots, quantiles = self._knots()
        scores = np.array(scores, ndmin=4)
        left = knots[1:-1].searchsorted(scores)
        low, high = (np.take_along_axis(quantiles, side, axis=-1) for side in (left, left + 1))
        return low + (high - low) * ((scores - knots[left]) / np.diff(knots)[left])

    def at(
        self, levels: Sequence[float] | np.ndarray, lowest: Float[np.ndarray, "#origins series"] | None = None
    ) -> Float[np.ndarray, "origins steps series levels"]:
        """The quantiles at any levels between 0 and 1. Beyond its own, tails keep their bend, and stop at `lowest`."""
        scores, (knots, quantiles) = ndtri(np.asarray(levels, float)), self._knots()
        values = self.at_normal_scores(scores)
        for side, end in (-1, [2, 1, 0]), (1, [-3, -2, -1]):
            beyond = side * (scores - knots[end[-1]]) > 0
            values[..., beyond] += _bend(knots[end], quantiles[..., end], scores[beyond])
        if lowest is None:
            return values
        return np.maximum(values, np.minimum(lowest[:, None, :, None], quantiles[..., :1]), out=values)

    def normal_scores(self, values: Float[np.ndarray, "*#any"]) -> Values:
        """The inverse of `at_normal_scores`. A value that several quantiles equal has their highest score."""
        knots, quantiles = self._knots()
        left = (quantiles[..., 1:-1] <= values[..., None]).sum(axis=-1)
        low, high = (np.take_along_axis(quantiles, side[..., None], axis=-1)[..., 0] for side in (left, left + 1))
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.where((values == low) & (low == high), np.inf, (values - low) / (high - low))
        return knots[left] + share * np.diff(knots)[left]

    def finite(self) -> Bool[np.ndarray, "origins steps series"]:
        parts = [np.isfinite(part) for part in (self.point, self.p_up) if part is not None]
        return np.all(parts, axis=0) & (self.quantiles is None or np.isfinite(self.quantiles).all(axis=-1))

    def broken(self, panel: Panel, origins: Origins) -> list[str]:
        """The series with a number that is not finite, and no cause in `failures`."""
        whole = (self.finite() | ~panel.started[origins, None]).all(axis=(0, 1))
        return [name for name, ok in zip(panel.series, whole, strict=True) if not ok and name not in self.failures]

    def require_finite(self, panel: Panel, origins: Origins, whose: str = "The") -> None:
        broken = self.broken(panel, origins)
        require(
            not broken,
            f"{whose} forecasts of {listed(broken)} are not finite. Look for a wild value in the data; "
            "if there is none, train again.",
        )

    def to_frame(self, panel: Panel, origins: Origins, quantiles: Sequence[float] = ()) -> pd.DataFrame:
        """A row for each value: series, origin, step, date, actual, point, p_up, q10 to q90, and other `quantiles`.

        Every table of forecasts is made here, and holds only finite ones: what a method failed on has no row.
        """
        if not (finite := self.finite()).all():
            self.require_finite(panel, origins)
        origin, step, series = np.indices(self.point.shape).reshape(3, -1)
        row = panel.future_rows(origins)[origin, step]
        columns = {
            "series": np.array(panel.series, object)[series],
            "origin": shown(panel.dates)[origins[origin]],
            "step": step + 1,
            "date": shown(panel.dates)[row],
            "actual": panel.outcomes[row, series],
            "point": self.point.ravel(),
            "p_up": np.nan if self.p_up is None else self.p_up.ravel(),
        }
        named, lowest = quantile_names([*DECILES, *quantiles]), panel.target.lowest(panel.levels)[origins]
        for name, level in named.items():
            if self.quantiles is None:
                columns[name] = np.nan
            elif name in QUANTILE_COLUMNS:
                columns[name] = self.quantiles[..., QUANTILE_COLUMNS.index(name)].ravel()
            else:
                columns[name] = self.at([level], lowest).ravel()
        return pd.DataFrame(columns)[(finite & panel.started[origins, None]).ravel()].reset_index(drop=True)


def in_batches(panel: Panel, origins: Origins) -> list[Origins]:
    """As many origins at a time as keep a forecast's arrays to some hundred megabytes."""
    size = max(2**20 // (panel.task.horizon * len(panel.series)), 1)
    return [origins[first : first + size] for first in range(0, len(origins), size)]


class Forecaster(Protocol):
    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        """`panel` has a row for every step of every origin. A forecast may use only the values up to its origin."""
        ...


class Method(Protocol):
    def fit(self, history: Panel) -> Forecaster:
        """Learn from every row of `history`."""
        ...
