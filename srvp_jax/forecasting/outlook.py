"""A run's forecast of the rows after the last."""

import dataclasses
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.dates import future_dates
from data_pipeline.loading import load_like
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.wording import listed, moment
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.calibration import Samples, move_together

if TYPE_CHECKING:
    from srvp_jax.methods.video.run import Run

log = logging.getLogger(__name__)


def forecast(run: "Run", data: pd.DataFrame | None = None, levels: bool = False) -> pd.DataFrame:
    """The rows after the last of `data`, or of the run's own: method, series, origin, step, date, point, p_up, q10...

    Values are in the task's units. With `levels` they are prices, and `p_up` is the chance of a rise from the last.
    """
    return Outlook.of(run, data).table(levels)


def sample_paths(run: "Run", data: pd.DataFrame | None = None, levels: bool = False) -> pd.DataFrame:
    """The joint paths behind `forecast`, with a row for each sample and date, and a column for each series."""
    return Outlook.of(run, data).paths(levels)


@dataclass(frozen=True, eq=False)
class Outlook:
    method: str
    panel: Panel
    """What is known. Its last row is the origin."""
    samples: Samples
    fitted_until: pd.Timestamp | None = None
    """The last row that the weights were fitted or selected on."""

    @classmethod
    def of(cls, run: "Run", data: pd.DataFrame | DataConfig | None = None) -> Self:
        panel = run.panel if data is None else load_like(run.panel, run.config.data, data)
        if panel.dates[0] > run.panel.dates[0]:
            log.warning(
                f"The data start on {moment(panel.dates[0])}, and the run's on {moment(run.panel.dates[0])}. Widths "
                "and calibration rest on earlier rows too, so the whole history would give other numbers."
            )
        if stale := list(panel.table.columns[panel.table.iloc[-1].isna()]):
            log.warning(f"The last row has no value of {listed(stale)}, so the forecast starts from an earlier one.")
        (samples,) = run.forecaster.samples(panel, np.array([len(panel) - 1]))
        return cls(run.name, panel, move_together(samples, panel), run.history.dates[-1])

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return future_dates(self.panel.dates, self.panel.task.horizon)

    @property
    def levels(self) -> Samples:
        """A change is from the price a period earlier: at first a known one, and later one of the path's own."""
        task = self.panel.task
        if not task.prices:
            return self.samples
        prices: list[Float[np.ndarray, "*samples series"]] = list(self.panel.levels[-task.period :])
        for changes in self.samples.swapaxes(0, 1):
            prices.append(prices[-task.period] * (1 + changes / 100))
        return np.stack(prices[task.period :], axis=1)

    def summary(self, levels: bool = False) -> Forecast:
        if not (levels and self.panel.task.prices):
            return Forecast.from_samples([self.samples])
        prices = self.levels
        rises = (prices > self.panel.levels[-1]).mean(axis=0)
        return dataclasses.replace(Forecast.from_samples([prices]), p_up=rises[None])

    def table(self, levels: bool = False) -> pd.DataFrame:
        last = self.panel.rows(len(self.panel) - 1, len(self.panel))
        extended = Panel(last.table.reindex(last.dates.append(self.dates)), last.task)
        frame = self.summary(levels).to_frame(extended, np.array([0]))
        frame = frame.assign(method=self.method)[["method", *frame.columns.drop("actual")]]
        frame.attrs["fitted_until"] = self.fitted_until and moment(self.fitted_until)
        return frame

    def paths(self, levels: bool = False) -> pd.DataFrame:
        samples = self.levels if levels else self.samples
        index = pd.MultiIndex.from_product([range(len(samples)), self.dates], names=["sample", "date"])
        return pd.DataFrame(samples.reshape(len(index), -1), index, self.panel.series)
