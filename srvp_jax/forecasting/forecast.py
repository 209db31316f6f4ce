"""What every method returns, and the protocol that every method meets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.wording import listed

DECILES = np.arange(1, 10) / 10
QUANTILE_COLUMNS = [f"q{level}" for level in range(10, 100, 10)]


def quantile_loss(actual: np.ndarray, quantiles: Float[np.ndarray, "... deciles"]) -> np.ndarray:
    """Twice the pinball loss, averaged over the deciles, in the units of `actual`."""
    errors = (actual - quantile for quantile in np.moveaxis(quantiles, -1, 0))
    pinball = (error * (level - (error < 0)) for level, error in zip(DECILES, errors, strict=True))
    return 2 * sum(pinball, np.zeros(())) / len(DECILES)


@dataclass(frozen=True, eq=False)
class Forecast:
    """In the task's units, with series in the panel's order. A method without a distribution gives `point` alone."""

    point: Float[np.ndarray, "origins steps series"]
    p_up: Float[np.ndarray, "origins steps series"] | None = None
    quantiles: Float[np.ndarray, "origins steps series deciles"] | None = None
    failures: Mapping[str, str] = field(default_factory=dict)
    """The cause, for each series that could not be forecast. Its numbers are NaN."""

    @classmethod
    def from_samples(cls, samples: Iterable[Float[np.ndarray, "samples steps series"]]) -> Self:
        """Median, share above zero and deciles, one origin at a time, so that a generator needs little memory."""
        # Hazen's positions suit stratified draws: n of them stand for the levels (i + 0.5) / n.
        summaries = [(np.quantile(s, DECILES, axis=0, method="hazen"), (s > 0).mean(axis=0)) for s in samples]
        quantiles, p_up = map(np.stack, zip(*summaries, strict=True))
        quantiles = np.moveaxis(quantiles, 1, -1)
        return cls(quantiles[..., len(DECILES) // 2], p_up, quantiles)

    def finite(self) -> Bool[np.ndarray, "origins steps series"]:
        parts = [np.isfinite(part) for part in (self.point, self.p_up) if part is not None]
        return np.all(parts, axis=0) & (self.quantiles is None or np.isfinite(self.quantiles).all(axis=-1))

    def broken(self, series: Sequence[str]) -> list[str]:
        """The series with a number that is not finite, and no cause in `failures`."""
        whole = self.finite().all(axis=(0, 1))
        return [name for name, ok in zip(series, np.ravel(whole), strict=True) if not ok and name not in self.failures]

    def require_finite(self, series: Sequence[str], whose: str = "The") -> None:
        broken = self.broken(series)
        require(
            not broken,
            f"{whose} forecasts of {listed(broken)} are not finite. Look for a wild value in the data; "
            "if there is none, train again.",
        )

    def to_frame(self, panel: Panel, origins: Origins) -> pd.DataFrame:
        """A row for each value: series, origin, step, date, actual, point, p_up, q10 to q90.

        Every table of forecasts is made here, and holds only finite ones: what a method failed on has no row.
        """
        self.require_finite(panel.series)
        origin, step, series = np.indices(self.point.shape).reshape(3, -1)
        row = panel.targets(origins)[origin, step]
        columns = {
            "series": np.array(panel.series, object)[series],
            "origin": panel.dates[origins[origin]],
            "step": step + 1,
            "date": panel.dates[row],
            "actual": panel.outcomes[row, series],
            "point": self.point.ravel(),
            "p_up": np.nan if self.p_up is None else self.p_up.ravel(),
        }
        for decile, name in enumerate(QUANTILE_COLUMNS):
            columns[name] = np.nan if self.quantiles is None else self.quantiles[..., decile].ravel()
        return pd.DataFrame(columns)[self.finite().ravel()].reset_index(drop=True)


class Forecaster(Protocol):
    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        """`panel` holds the history and later rows. Each origin's forecast may use only the rows up to it."""
        ...


class Method(Protocol):
    def fit(self, history: Panel) -> Forecaster:
        """Learn from every row of `history`."""
        ...
