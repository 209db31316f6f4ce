"""Any forecaster's forecast of the rows after the last, and the prices and totals that follow from its paths."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.panel import ENDED, Panel
from data_pipeline.weights import Weights, load_weights
from data_pipeline.wording import listed, moment, shown
from srvp_jax.forecasting.forecast import Forecast, Forecaster, Samples
from srvp_jax.forecasting.paths import joint_paths
from srvp_jax.forecasting.portfolio import MEASURES, RISK_LEVELS, portfolio_panel, risk_of

log = logging.getLogger(__name__)

Totals = Mapping[str, Sequence[str]] | Sequence[str] | None
"""A name for each group of series to sum, or one group, which is named `total`. `all` is all that have not ended."""


@dataclass(frozen=True, eq=False)
class Outlook:
    method: str
    panel: Panel
    """What is known. Its last row is the origin."""
    forecast: Forecast
    samples: Callable[[], Samples]
    """Gives the joint paths behind the forecast."""
    unit: str
    fitted_until: pd.Timestamp
    """The last row that the method was fitted or selected on."""
    totals: Sequence[str] = ()
    """The series that are sums of others."""

    @classmethod
    def of(
        cls, method: str, forecaster: Forecaster, panel: Panel, paths: int, start: pd.Timestamp, until: pd.Timestamp
    ) -> Self:
        """From the last row of `panel`. The forecaster was fitted on the rows from `start` to `until`."""
        if panel.dates[0] > start:
            log.warning(
                f"The data start on {moment(panel.dates[0])}, and {method}'s on {moment(start)}. Widths and "
                "calibration rest on earlier rows too, so the whole history would give other numbers."
            )
        if stale := list(panel.table.columns[~panel.observed[-1]]):
            log.warning(f"The last row has no value of {listed(stale)}, so the forecast starts from an earlier one.")
        panel.require_known()
        made = forecaster.forecast(panel.extended(), origin := np.array([len(panel) - 1]))
        causes = dict.fromkeys(panel.table.columns[~panel.started[-1]], "It has too few values.") | dict(made.failures)
        if causes:
            failed = f"{method} has no forecast of {listed(causes)}. {next(iter(causes.values()))}"
            kept = [place for place, name in enumerate(panel.series) if name not in causes]
            require(kept, failed)
            log.warning(f"{failed} The other series are forecast.")
            made, panel = replace(made.take(kept, axis=2), failures={}), panel.select(panel.table.columns[kept])
        made.require_finite(panel, origin)
        samples = cache(lambda: made.point if made.quantiles is None else joint_paths(made, panel, paths))
        return cls(method, panel, made, samples, panel.target.unit(), until)

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return self.panel.extended().dates[len(self.panel) :]

    def view(self, levels: bool, totals: Totals = None, cumulative: bool = False) -> Self:
        """With `levels`, prices instead of their changes. `totals` adds series, and `cumulative` sums up the steps."""
        changes = self.panel.target.unit() != self.panel.target.unit(levels=True)
        require(levels or not (changes and (totals or cumulative)), "Changes in percent do not add up: give --levels.")
        view = self._in_prices() if levels and changes else self
        view = view._with_totals(totals if isinstance(totals, Mapping) else {"total": totals}) if totals else view
        return view._cumulative() if cumulative else view

    def _summary(self, samples: Samples, floor: np.ndarray | float = 0) -> Forecast:
        if self.forecast.quantiles is None:
            return Forecast(samples)
        return replace(Forecast.from_samples([samples]), p_up=(samples > floor).mean(axis=0)[None])

    def _in_prices(self) -> Self:
        """`p_up` is then the chance of a rise from the last price."""
        panel, prices = self.panel, self.panel.target.levels(self.panel.levels, self.samples())
        made, unit = self._summary(prices, panel.levels[-1]), panel.target.unit(levels=True)
        panel = replace(panel, task=replace(panel.task, target="level"))
        return replace(self, panel=panel, forecast=made, samples=lambda: prices, unit=unit)

    def _with_totals(self, totals: Mapping[str, Sequence[str]]) -> Self:
        table, samples, sums = self.panel.table.copy(), self.samples(), []
        running = list(table.columns[self.panel.observed[-ENDED:].any(axis=0)])
        for name, members in totals.items():
            require(name not in self.panel.series, f"A series is named {name}, so give the total another name.")
            names = running if members == "all" else [members] if isinstance(members, str) else members
            require(0 < len(names) == len(set(names)), f"The total {name} must name its series, each once.")
            table[name] = self.panel.select(names).table.ffill().sum(axis=1)
            sums.append(samples @ np.isin(self.panel.series, names))
        summed, last = np.stack(sums, axis=-1), table[list(totals)].to_numpy()[-1]
        made = Forecast.concatenate([self.forecast, self._summary(summed, last if self.unit == "price" else 0)], axis=2)
        panel, both = replace(self.panel, table=table), lambda: np.concatenate([samples, summed], axis=-1)
        return replace(self, panel=panel, forecast=made, samples=both, totals=list(totals))

    def _cumulative(self) -> Self:
        summed = self.samples().cumsum(axis=1)
        return replace(self, forecast=self._summary(summed), samples=lambda: summed, unit="total from step 1")

    def portfolio(self, weights: Weights) -> Self:
        """The one series `portfolio`, from the paths of its holdings alone, as in a backtest."""
        fractions = load_weights(weights, self.panel)
        held, vector = self.panel.select(fractions.index), fractions.to_numpy()[:, None]
        made = self.forecast.take(self.panel.table.columns.get_indexer(fractions.index), axis=2)
        paths = joint_paths(made, held) @ vector
        return replace(self, panel=portfolio_panel(held, vector), forecast=self._summary(paths), samples=lambda: paths)

    def risk(self) -> pd.DataFrame:
        """Of a portfolio, by step and level."""
        rows = self.table()[["method", "origin", "step", "date"]].merge(pd.Series(RISK_LEVELS, name="level"), "cross")
        return rows.join(pd.DataFrame(risk_of(self.samples()).reshape(len(rows), -1), columns=MEASURES))

    def table(self, quantiles: Sequence[float] = ()) -> pd.DataFrame:
        frame = self.forecast.to_frame(self.panel.extended(), np.array([len(self.panel) - 1]), quantiles)
        frame.insert(0, "method", self.method)
        frame.attrs["fitted_until"] = moment(self.fitted_until)
        return frame.drop(columns="actual")

    def paths(self) -> pd.DataFrame:
        samples = self.samples()
        index = pd.MultiIndex.from_product([range(len(samples)), shown(self.dates)], names=["sample", "date"])
        return pd.DataFrame(samples.reshape(len(index), -1), index, self.panel.series)
