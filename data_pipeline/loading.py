"""From a source to a `Panel`: by the user's settings, or the way that a fitted method read its own data."""

from dataclasses import replace
from typing import Any

import pandas as pd

from data_pipeline.errors import UserError, WrongSetting, require
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import ALL, find_series, read
from data_pipeline.sources.calendar import Tables, on_one_calendar
from data_pipeline.sources.names import is_field, look_up
from data_pipeline.sources.numbers import TEXT
from data_pipeline.sources.series import SeriesTables
from data_pipeline.wording import listed, moment, tell

type Data = DataConfig | pd.DataFrame


def load_panel(data: Data, task: TaskConfig, config: DataConfig = DataConfig(), end: object = None) -> Panel:
    """`config` says how to read a DataFrame. Rows after `end` have no say, not even a price that would be refused."""
    return _panel(read(*_source(data, config), task), task, end)


def load_as_fitted(
    fitted: Panel, own: DataConfig, data: Data, config: DataConfig = DataConfig(), end: object = None
) -> Panel:
    """New data for a method that was `fitted` with its `own` settings. Other series have no say in the calendar."""
    asked, frame = _source(data, config)
    require(
        asked.tickers in ((), ALL), "A run forecasts its own series, or with --data.tickers all, those of the data."
    )
    from_yahoo = frame is None and asked.source == "yahoo"
    series = () if asked.tickers and not from_yahoo else fitted.series
    start = asked.start or (fitted.dates[0].date() if from_yahoo else own.start)
    known, past = tuple(fitted.known.columns.unique(0)), tuple(fitted.past.columns.unique(0))
    require(
        {*asked.covariates} <= {*known, *past}, "A run reads the covariates that it was fitted with, and no others."
    )
    config = replace(asked, tickers=series, start=start, known=known, past=past)
    inherited = ["missing", "gaps"] + ["late"] * bool(series)  # An added series must not cost the others their rows.
    config = replace(config, **{name: getattr(own, name) for name in inherited if _is_default(asked, name)})
    if not (asked.column or asked.wide):  # The series' names find their columns, unless they read like fields.
        config = replace(config, column=own.column, wide=own.wide and (not series or any(map(is_field, series))))
    # The run's spellings go first, except its encoding: any bytes pass for cp1252, but few for UTF-8.
    kept = {name: getattr(own, name) for name in ("date_order", "decimal") if _is_default(asked, name)}
    spares = dict.fromkeys(kept, "auto") | {"encoding": own.encoding}
    found = _find(replace(config, **kept), frame, spares)
    tables = _own_series(found, config, fitted) if series else _all_series(found, config, fitted)
    tables = Tables(tables.series, _like(tables.known, fitted.known), _like(tables.past, fitted.past))
    return _panel(tables, fitted.task, end)


def _source(data: Data, config: DataConfig) -> tuple[DataConfig, pd.DataFrame | None]:
    return (data, None) if isinstance(data, DataConfig) else (config, data)


def _is_default(config: DataConfig, name: str) -> bool:
    return bool(getattr(config, name) == getattr(DataConfig, name))


def _own_series(found: SeriesTables, config: DataConfig, fitted: Panel) -> Tables:
    series = fitted.series
    # If a run has both `a` and `A`, neither stands in for the other.
    held = {name for name, there in look_up(series, found.names).items() if there == name or there not in series}
    missing = [name for name in series if name not in held]
    needs = f"The run needs the series {listed(missing)}, but the data hold {listed(found.names)}"
    require(not missing or (found.unnamed and len(series) == 1), f"{needs}. --data.tickers all takes those.")
    table, *covariates = on_one_calendar(found.named(*series) if missing else found, config, fitted.task)
    require(
        table.shape[1] == len(series), f"The run needs the series {listed(series)}, but only {listed(table)} are left."
    )
    if missing:  # The two need not be equal, since a later download is adjusted for later splits and dividends.
        changes = pd.concat([table, fitted.table], axis=1, join="inner").dropna().diff()
        alike = changes.corr("spearman", min_periods=5).iat[0, 1] > 0.98
        require(alike, f"{needs}, whose past is not the same. If it is that series, name its column {series[0]}.")
        tell(f"{found.names[0]!r} has the same past as the run's {series[0]}, and is taken as it.")
    return _renamed(Tables(table, *covariates), dict(zip(table, series, strict=True)))


def _all_series(found: SeriesTables, config: DataConfig, fitted: Panel) -> Tables:
    tables = on_one_calendar(found, config, fitted.task)
    spellings = look_up([name for name in fitted.series if name not in tables.series], tables.series)
    tables = _renamed(tables, {there: name for name, there in spellings.items() if there not in fitted.series})
    if added := [name for name in tables.series if name not in fitted.series]:
        tell(f"Added since the fit: {listed(added, 20)}.")
    if dropped := [name for name in fitted.series if name not in tables.series]:
        tell(f"Dropped since the fit: {listed(dropped, 20)}.")
    return tables


def _renamed(tables: Tables, names: dict[str, str]) -> Tables:
    return Tables(*(table.rename(columns=names, level=table.columns.nlevels - 1) for table in tables))


def _like(covariates: pd.DataFrame, fitted: pd.DataFrame) -> pd.DataFrame:
    """A category stays one, even if the new rows happen to hold only digits there."""
    categories = fitted.select_dtypes(exclude="number").columns.unique(0)
    for name in covariates.select_dtypes(exclude="number").columns.unique(0).difference(categories):
        raise UserError(f"The covariate {name} was fitted as numbers, but holds text here.")
    for column in [column for column in covariates.select_dtypes("number") if column[0] in categories]:
        covariates[column] = covariates[column].map("{:g}".format).replace("nan", "").astype(TEXT)
    return covariates


def _find(config: DataConfig, frame: pd.DataFrame | None, spares: dict[str, Any]) -> SeriesTables:
    try:
        return find_series(config, frame)
    except WrongSetting as error:  # such as the clean output of `srvp data`, for a run that read decimal commas
        if spares.get(error.setting) in (None, getattr(config, error.setting)):
            raise
        return _find(replace(config, **{error.setting: spares[error.setting]}), frame, spares)


def _panel(tables: Tables, task: TaskConfig, end: object) -> Panel:
    table, known, past = tables
    try:
        rows = table.loc[: str(end)] if end else table  # As text, a day stands for all of its rows.
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"--start and --end must be dates such as 2019-01-31, not {end}.") from error
    require(
        len(rows), f"The span holds 0 rows. The data run from {moment(table.index[0])} to {moment(table.index[-1])}."
    )
    return Panel(rows, task, known, past.loc[: rows.index[-1]])
