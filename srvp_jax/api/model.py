"""A fitted method with its data: what `fit` and `load` return."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from data_pipeline.errors import require
from data_pipeline.loading import load_as_fitted
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.weights import Weights
from data_pipeline.wording import moment
from srvp_jax.api.saving import read_model, write_model
from srvp_jax.evaluation.blend import Blend
from srvp_jax.forecasting.outlook import Outlook, Totals
from srvp_jax.forecasting.paths import PATHS
from srvp_jax.methods.video.run import Run

if TYPE_CHECKING:
    from srvp_jax.report.page import Picture

type Newer = DataConfig | pd.DataFrame | pd.Series | str | Path | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    method: Blend
    """Networks keep their weights. Baselines are fitted on whichever rows a forecast starts from."""
    panel: Panel
    reading: DataConfig
    """How the panel was read, and how newer rows are."""
    reason: str = ""
    """Why `auto` chose this method."""

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(Blend({run.name: run}), run.panel, run.config.data)

    def __repr__(self) -> str:
        panel = self.panel
        data = f"{len(panel.series):,} series up to {moment(panel.dates[-1])}"
        return f"Model({self.method}, {data}, horizon {panel.task.horizon})\n{self.reason}".strip()

    @property
    def runs(self) -> list[Run]:
        return [member for member in self.method.members.values() if isinstance(member, Run)]

    def outlook(self, data: Newer = None) -> Outlook:
        readable = isinstance(data, Newer.__value__)
        require(readable, f"The data must be a DataFrame or a file, not {type(data).__name__}.")
        if isinstance(data, str | Path | pd.Series):
            data = pd.DataFrame(data) if isinstance(data, pd.Series) else DataConfig(str(data))
        panel = self.panel if data is None else _continued(self.panel, load_as_fitted(self.panel, self.reading, data))
        until = min((run.history.dates[-1] for run in self.runs), default=panel.dates[-1])
        paths = max([PATHS, *(run.draws for run in self.runs)])
        return Outlook.of(str(self.method), self.method, panel, paths, self.panel.dates[0], until)

    def predict(
        self,
        data: Newer = None,
        quantiles: float | Sequence[float] = (),
        *,
        levels: bool | None = None,
        totals: Totals = None,
        cumulative: bool = False,
        weights: Weights | None = None,
    ) -> pd.DataFrame:
        """The rows after the last of `data`, or of the model's own: method, series, origin, step, date, point, q10...

        `totals` adds sums of series: `all`, or a name for each group. With `cumulative`, step h sums steps 1 to h.
        `weights` add the series `portfolio`. The values are then changes in percent, and otherwise `levels`.
        """
        require(weights is None or not levels, "A portfolio is forecast in percent, so leave out levels.")
        view = self.outlook(data).view(weights is None if levels is None else levels, totals, cumulative)
        views = [view] if weights is None else [view, view.portfolio(weights)]
        return pd.concat([one.table(np.ravel(quantiles).tolist()) for one in views], ignore_index=True)

    def risk(self, weights: Weights, data: Newer = None) -> pd.DataFrame:
        """A portfolio's value at risk and expected shortfall, as positive losses in percent, by step and level."""
        return self.outlook(data).portfolio(weights).risk()

    def sample_paths(self, data: Newer = None, *, levels: bool = True) -> pd.DataFrame:
        """Joint paths, with a row for each sample and date, and a column for each series."""
        return self.outlook(data).view(levels).paths()

    def plot(
        self,
        series: str | Sequence[str] = (),
        data: Newer = None,
        *,
        totals: Totals = None,
        unit: str | None = None,
        title: str | None = None,
        history: int | None = None,
    ) -> "Picture":
        """A chart for a slide: the last `history` rows, the median, and the 50%, 80% and 95% bands."""
        from srvp_jax.report.outlook import fan_chart

        outlook = self.outlook(data).view(True, totals)
        return fan_chart([outlook], [series] if isinstance(series, str) else series, unit, title, history)

    def save(self, path: str | Path) -> None:
        """Write one zip file, data included. It replaces only an earlier saved model."""
        write_model(Path(path).expanduser(), self.method, self.panel, self.reading, self.reason)


def load(path: str | Path) -> Model:
    """A model that `save` wrote, or a run folder. Nothing in either is executed."""
    path = Path(path).expanduser()
    return Model.of(Run(path)) if path.is_dir() else Model(*read_model(path))


def _continued(own: Panel, newer: Panel) -> Panel:
    """Rows that carry on from the model's own get those before them, unless they restate them, as after a split."""
    first, dates = newer.dates[0], own.dates
    if first <= dates[0] or first - dates[-1] > (dates[1:] - dates[:-1]).max() or newer.series != own.series:
        return newer
    shared = own.table.reindex(newer.dates[:1]).to_numpy()
    if not np.allclose(np.where(np.isnan(shared), newer.table[:1], shared), newer.table[:1], equal_nan=True):
        return newer
    parts = {name: getattr(own, name) for name in ("table", "known", "past")}
    joined = {name: pd.concat([part[part.index < first], getattr(newer, name)]) for name, part in parts.items()}
    return replace(newer, **joined)
