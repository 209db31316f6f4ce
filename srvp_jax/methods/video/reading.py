"""New data for a run, read the way that the run read its own."""

import dataclasses
import logging
from typing import TYPE_CHECKING, Any

import pandas as pd

from data_pipeline.dates import without_skips
from data_pipeline.errors import MissingSeries, UserError, WrongSetting, require
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import as_table, load_table
from data_pipeline.sources.names import is_field, look_up
from data_pipeline.wording import listed

if TYPE_CHECKING:
    from srvp_jax.methods.video.run import Run

log = logging.getLogger(__name__)


def read_for(run: "Run", data: pd.DataFrame | DataConfig) -> Panel:
    return Panel(without_skips(table_for(run, data), run.config.task), run.config.task)


def table_for(run: "Run", data: pd.DataFrame | DataConfig) -> pd.DataFrame:
    """The run's series are picked before rows are aligned, so that other columns have no say in the calendar."""
    series, task = run.panel.series, run.config.task
    config, spares = _settings(run, data if isinstance(data, DataConfig) else DataConfig(source=""))
    try:
        table = _read(data, config, task, spares)
    except MissingSeries as error:
        if len(series) > 1 or not error.unnamed:
            raise UserError(
                f"The run needs the series {listed(error.missing)}, but the data hold {listed(error.held)}."
            ) from error
        table = _read(data, dataclasses.replace(config, tickers=()), task, spares).set_axis(series, axis=1)
        require(
            _move_alike(table.iloc[:, 0], run.panel.table.iloc[:, 0]),
            f"The run needs the series {series[0]}, but the data hold {error.held[0]!r}, whose past is not the same. "
            f"If it is that series, name its column {series[0]}.",
        )
        log.info(f"{error.held[0]!r} has the same past as the run's {series[0]}, and is taken as it.")
        return table
    # If a run has both `a` and `A`, neither stands in for the other.
    found = {name: there for name, there in look_up(series, table).items() if there == name or there not in series}
    missing = [name for name in series if name not in found]
    require(not missing, f"The run needs the series {listed(missing)}, but the data give only {listed(table)}.")
    return table[list(found.values())].set_axis(series, axis=1)


def _move_alike(one: pd.Series, other: pd.Series) -> bool:
    """Not equal, since a later download is adjusted for later splits and dividends."""
    changes = pd.concat([one, other], axis=1, join="inner").dropna().diff()
    return changes.corr("spearman", min_periods=5).iat[0, 1] > 0.98


def _settings(run: "Run", asked: DataConfig) -> tuple[DataConfig, dict[str, Any]]:
    """The run's settings where no flag overrides them, and a second value for each that a file can contradict."""
    require(not asked.tickers, "A run forecasts all of its own series, so leave out --data.tickers.")
    series, own, default = run.panel.series, run.config.data, DataConfig()
    kept = {
        name: getattr(own, name)
        for name in ("date_order", "decimal", "encoding", "late")
        if getattr(asked, name) == getattr(default, name) != getattr(own, name)
    }
    spares = {name: getattr(default, name) for name in kept}
    if "encoding" in kept:  # UTF-8 goes first: any bytes pass for cp1252, but few for UTF-8.
        spares["encoding"] = kept.pop("encoding")
    if not (asked.column or asked.wide):
        # The series' names find their columns, unless they read like fields.
        kept |= {"column": own.column, "wide": own.wide and any(map(is_field, series))}
    start = asked.start or (run.panel.dates[0].date() if asked.source == "yahoo" else own.start)
    return dataclasses.replace(asked, tickers=series, start=start, **kept), spares


def _read(
    data: pd.DataFrame | DataConfig, config: DataConfig, task: TaskConfig, spares: dict[str, Any]
) -> pd.DataFrame:
    try:
        return load_table(config, task) if isinstance(data, DataConfig) else as_table(data, config, task)
    except WrongSetting as error:  # such as the clean output of `srvp data`, for a run that read decimal commas
        if error.setting not in spares:
            raise
        left = dict(spares)
        return _read(data, dataclasses.replace(config, **{error.setting: left.pop(error.setting)}), task, left)
