"""From a source to a `Panel`: by the user's settings, or the way that a fitted method read its own data."""

from dataclasses import replace
from typing import Any, TypeAlias

import pandas as pd

from data_pipeline.dates import without_skips
from data_pipeline.errors import UserError, WrongSetting, require
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import as_table, find_series, load_table
from data_pipeline.sources.calendar import on_one_calendar
from data_pipeline.sources.names import is_field, look_up
from data_pipeline.sources.series import Found
from data_pipeline.targets import TARGETS
from data_pipeline.wording import listed, moment, tell

Data: TypeAlias = DataConfig | pd.DataFrame


def load_panel(data: Data, task: TaskConfig, config: DataConfig = DataConfig(), end: object = None) -> Panel:
    """`config` says how to read a DataFrame. Rows after `end` have no say, not even a price that would be refused."""
    return _panel(load_table(data, task) if isinstance(data, DataConfig) else as_table(data, config, task), task, end)


def load_like(
    fitted: Panel, own: DataConfig, data: Data, config: DataConfig = DataConfig(), end: object = None
) -> Panel:
    """New data for a method that was `fitted` with its `own` settings. Other series have no say in the calendar."""
    asked, frame = (data, None) if isinstance(data, DataConfig) else (config, data)
    require(not asked.tickers, "A run forecasts all of its own series, so leave out --data.tickers.")
    series, from_yahoo = fitted.series, frame is None and asked.source == "yahoo"
    config = replace(asked, tickers=series, start=asked.start or (fitted.dates[0].date() if from_yahoo else own.start))
    config = replace(config, late=own.late) if asked.late == DataConfig.late else config
    if not (asked.column or asked.wide):  # The series' names find their columns, unless they read like fields.
        config = replace(config, column=own.column, wide=own.wide and any(map(is_field, series)))
    # The run's spellings go first, except its encoding: any bytes pass for cp1252, but few for UTF-8.
    kept = {name: getattr(own, name) for name in ("date_order", "decimal") if getattr(asked, name) == "auto"}
    spares = dict.fromkeys(kept, "auto") | {"encoding": own.encoding}
    found = _find(replace(config, **kept), frame, spares)
    # If a run has both `a` and `A`, neither stands in for the other.
    held = {name for name, there in look_up(series, found.names).items() if there == name or there not in series}
    missing = [name for name in series if name not in held]
    needs = f"The run needs the series {listed(missing)}, but the data hold {listed(found.names)}"
    require(not missing or (found.unnamed and len(series) == 1), f"{needs}.")
    table = on_one_calendar(found.named(*series) if missing else found, config, fitted.task)
    require(
        table.shape[1] == len(series), f"The run needs the series {listed(series)}, but only {listed(table)} are left."
    )
    if missing:  # The two need not be equal, since a later download is adjusted for later splits and dividends.
        changes = pd.concat([table, fitted.table], axis=1, join="inner").dropna().diff()
        alike = changes.corr("spearman", min_periods=5).iat[0, 1] > 0.98
        require(alike, f"{needs}, whose past is not the same. If it is that series, name its column {series[0]}.")
        tell(f"{found.names[0]!r} has the same past as the run's {series[0]}, and is taken as it.")
    return _panel(table.set_axis(series, axis=1), fitted.task, end)


def _find(config: DataConfig, frame: pd.DataFrame | None, spares: dict[str, Any]) -> Found:
    try:
        return find_series(config, frame)
    except WrongSetting as error:  # such as the clean output of `srvp data`, for a run that read decimal commas
        if spares.get(error.setting) in (None, getattr(config, error.setting)):
            raise
        return _find(replace(config, **{error.setting: spares[error.setting]}), frame, spares)


def _panel(table: pd.DataFrame, task: TaskConfig, end: object) -> Panel:
    table = table if TARGETS[task.target].traded else without_skips(table)
    try:
        rows = table.loc[: str(end)] if end else table  # As text, a day stands for all of its rows.
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"--start and --end must be dates such as 2019-01-31, not {end}.") from error
    require(
        len(rows), f"The span holds 0 rows. The data run from {moment(table.index[0])} to {moment(table.index[-1])}."
    )
    return Panel(rows, task)
