"""From a source to a `Panel`: by the user's settings, or the way that a fitted method read its own data."""

import logging
from dataclasses import replace
from typing import Any

import pandas as pd

from data_pipeline.dates import without_skips
from data_pipeline.errors import MissingSeries, UserError, WrongSetting, require
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import as_table, load_table
from data_pipeline.sources.names import is_field, look_up
from data_pipeline.wording import listed, moment

log = logging.getLogger(__name__)

Data = DataConfig | pd.DataFrame


def load_panel(data: Data, task: TaskConfig, config: DataConfig | None = None, end: object = None) -> Panel:
    """`config` says how to read a DataFrame. Rows after `end` have no say, not even a price that would be refused."""
    return _panel(_table(data, _config(data, config), task), task, end)


def load_like(
    fitted: Panel, own: DataConfig, data: Data, config: DataConfig | None = None, end: object = None
) -> Panel:
    """New data for a method that was fitted on a panel, which it read with its `own` settings."""
    return _panel(_table_like(fitted, own, data, _config(data, config)), fitted.task, end)


def _config(data: Data, config: DataConfig | None) -> DataConfig:
    return config or (data if isinstance(data, DataConfig) else DataConfig(source=""))


def _table(data: Data, config: DataConfig, task: TaskConfig) -> pd.DataFrame:
    return load_table(config, task) if isinstance(data, DataConfig) else as_table(data, config, task)


def _panel(table: pd.DataFrame, task: TaskConfig, end: object) -> Panel:
    table = without_skips(table, task)
    try:
        rows = table.loc[: str(end)] if end else table  # As text, a day stands for all of its rows.
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"--start and --end must be dates such as 2019-01-31, not {end}.") from error
    require(
        len(rows), f"The span holds 0 rows. The data run from {moment(table.index[0])} to {moment(table.index[-1])}."
    )
    return Panel(rows, task)


def _table_like(fitted: Panel, own: DataConfig, data: Data, asked: DataConfig) -> pd.DataFrame:
    """The run's series are picked before rows are aligned, so that other columns have no say in the calendar."""
    series, task = fitted.series, fitted.task
    config, spares = _settings(fitted, own, asked)
    try:
        table = _read(data, config, task, spares)
    except MissingSeries as error:
        if len(series) > 1 or not error.unnamed:
            raise UserError(
                f"The run needs the series {listed(error.missing)}, but the data hold {listed(error.held)}."
            ) from error
        table = _read(data, replace(config, tickers=()), task, spares).set_axis(series, axis=1)
        require(
            _move_alike(table.iloc[:, 0], fitted.table.iloc[:, 0]),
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


def _settings(fitted: Panel, own: DataConfig, asked: DataConfig) -> tuple[DataConfig, dict[str, Any]]:
    """The run's settings where no flag overrides them, and a second value for each that a file can contradict."""
    require(not asked.tickers, "A run forecasts all of its own series, so leave out --data.tickers.")
    series, default = fitted.series, DataConfig()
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
    start = asked.start or (fitted.dates[0].date() if asked.source == "yahoo" else own.start)
    return replace(asked, tickers=series, start=start, **kept), spares


def _read(data: Data, config: DataConfig, task: TaskConfig, spares: dict[str, Any]) -> pd.DataFrame:
    try:
        return _table(data, config, task)
    except WrongSetting as error:  # such as the clean output of `srvp data`, for a run that read decimal commas
        if error.setting not in spares:
            raise
        left = dict(spares)
        return _read(data, replace(config, **{error.setting: left.pop(error.setting)}), task, left)
