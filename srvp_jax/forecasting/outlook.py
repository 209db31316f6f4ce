"""Any forecaster's forecast of the rows after the last."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from data_pipeline.panel import Panel
from data_pipeline.wording import listed, moment, shown
from srvp_jax.forecasting.forecast import Forecast, Forecaster, Samples
from srvp_jax.forecasting.paths import joint_paths

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Outlook:
    method: str
    panel: Panel
    """What is known. Its last row is the origin."""
    forecast: Forecast
    samples: Callable[[], Samples]
    """Makes the joint paths behind the forecast."""
    unit: str
    fitted_until: pd.Timestamp

    @classmethod
    def of(cls, method: str, forecaster: Forecaster, history: Panel, panel: Panel, draws: int) -> Self:
        """From the last row of `panel`. `history` is what the forecaster was fitted and selected on."""
        if panel.dates[0] > history.dates[0]:
            log.warning(
                f"The data start on {moment(panel.dates[0])}, and {method}'s on {moment(history.dates[0])}. Widths "
                "and calibration rest on earlier rows too, so the whole history would give other numbers."
            )
        if stale := list(panel.table.columns[~panel.observed[-1]]):
            log.warning(f"The last row has no value of {listed(stale)}, so the forecast starts from an earlier one.")
        panel.require_known()
        made = forecaster.forecast(panel.extended(), np.array([len(panel) - 1]))
        made.require_finite(panel, np.array([len(panel) - 1]))
        return cls(
            method, panel, made, partial(joint_paths, made, panel, draws), panel.target.unit(), history.dates[-1]
        )

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.panel.extended().dates[len(self.panel) :]

    def view(self, levels: bool) -> Self:
        """With `levels`, prices instead of their changes. `p_up` is then the chance of a rise from the last."""
        panel, unit = self.panel, self.panel.target.unit(levels=True)
        if not levels or unit == panel.target.unit():
            return self
        prices = panel.target.levels(panel.levels, self.samples())
        made = replace(Forecast.from_samples([prices]), p_up=(prices > panel.levels[-1]).mean(axis=0)[None])
        panel = replace(panel, task=replace(panel.task, target="level"))
        return replace(self, panel=panel, forecast=made, samples=lambda: prices, unit=unit)

    def table(self) -> pd.DataFrame:
        frame = self.forecast.to_frame(self.panel.extended(), np.array([len(self.panel) - 1])).drop(columns="actual")
        frame.insert(0, "method", self.method)
        frame.attrs["fitted_until"] = moment(self.fitted_until)
        return frame

    def paths(self) -> pd.DataFrame:
        samples = self.samples()
        index = pd.MultiIndex.from_product([range(len(samples)), shown(self.dates)], names=["sample", "date"])
        return pd.DataFrame(samples.reshape(len(index), -1), index, self.panel.series)
