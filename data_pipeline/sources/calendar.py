"""The last stage: which rows of series with different starts, ends and holidays make a panel.

Whether a row is kept depends only on that row and the ones before it, so a longer file extends a panel and never
rewrites it.
"""

import functools
import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.covariates import SHARED, no_covariates
from data_pipeline.dates import DAY, future_dates, spacing_of
from data_pipeline.errors import UserError, require
from data_pipeline.panel import ENDED
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.skips import on_finest_grid, with_skipped
from data_pipeline.sources import limits
from data_pipeline.sources.names import look_up
from data_pipeline.sources.series import SeriesTables
from data_pipeline.sources.values import like_prices, tell_splits, without_codes
from data_pipeline.sources.zones import on_one_clock
from data_pipeline.targets import TARGETS
from data_pipeline.wording import counted, listed, moment, tell

_NO_VALUES = "have no values"

log = logging.getLogger(__name__)


class Tables(NamedTuple):
    series: pd.DataFrame
    known: pd.DataFrame
    past: pd.DataFrame


def on_one_calendar(found: SeriesTables, config: DataConfig, task: TaskConfig | None) -> Tables:
    """The series of `config.tickers`, or all, and the covariates, on ascending dates. Says what that cost."""
    table, covariates = _chosen(found, config)
    table = _in_span(without_codes(table, config.missing), config)
    if config.late == "drop":
        table = _without(table, table.iloc[:ENDED].isna().all(), "start late").dropna(how="all")
    prices = TARGETS[task.target].traded if task else config.gaps == "keep" and like_prices(table)
    if table.isna().any(axis=None):
        table = _without_idle_weekends(table) if prices else table
        table = _from_common_start(table) if config.late != "keep" else _without(table, table.isna().all(), _NO_VALUES)
    table = _without_live_rows(table)
    if config.gaps == "zero" and len(table) > 1:
        limits.check_table((table.index[-1] - table.index[0]) // pd.Series(table.index).diff().min(), table.shape[1])
        table = table.reindex(on_finest_grid(table.index))
        table = table.fillna(0).where(table.notna().cummax())
    elif task and not prices and len(dates := with_skipped(table.index)) > len(table):
        skipped = dates.difference(table.index)
        tell(f"Added {counted(len(skipped), 'empty row')} for skipped dates, from {moment(skipped[0])} on.")
        table = table.reindex(dates)
    _tell_gaps(table, prices)
    if prices:
        tell_splits(table, sure=task is not None)
    table = pd.DataFrame(table.to_numpy(float), pd.DatetimeIndex(table.index.to_numpy(), name="date"), list(table))
    covariates = without_codes(covariates, config.missing)
    ahead = _ahead(covariates.loc[:, list(config.known)], table.index, prices)[: (task or TaskConfig()).horizon]
    known, past = _on(covariates, config.known, table.index.append(ahead)), _on(covariates, config.past, table.index)
    return Tables(table, known, past)


def _chosen(found: SeriesTables, config: DataConfig) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The series and the covariates. A series that is named as a covariate becomes one for all the others."""
    helpers = {there: name for name, there in look_up(config.covariates, found.names).items()}
    covariates = list(found.covariates)
    for table in found.tables:
        covariates += [table[there].to_frame((name, SHARED)) for there, name in helpers.items() if there in table]
    for name in config.covariates:
        require(any(name in table for table in covariates), f"Found no covariate {name} beside {listed(found.names)}.")
    names = look_up(config.tickers or [name for name in found.names if name not in helpers], found.names)
    missing = [ticker for ticker in config.tickers if ticker not in names]
    require(not missing, f"--data.tickers names {listed(missing)}, but the data hold {listed(found.names)}.")
    require(series := list(dict.fromkeys(names.values())), "Every column is a covariate, so none is left to forecast.")
    tables = [table.loc[:, table.columns.isin(series)] for table in found.tables]
    tables += [table.loc[:, table.columns.isin([SHARED, *series], level=1)] for table in covariates]
    tables = on_one_clock([table.sort_index() for table in tables if table.shape[1]])
    table, covariates = ([table for table in tables if table.columns.nlevels == levels] for levels in (1, 2))
    limits.check_table(series=len(series))
    return _joined(table)[series], _joined(covariates) if covariates else no_covariates()


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    dates = functools.reduce(pd.Index.union, (table.index.unique() for table in tables)).sort_values()
    limits.check_table(len(dates), min(sum(table.shape[1] for table in tables), limits.MAX_SERIES))
    table = pd.concat([_merged(table).reindex(dates) for table in tables], axis=1)
    if table.columns.is_unique:
        return table
    stacked = {name: pd.concat(cells for _, cells in table[[name]].items()) for name in table.columns.unique()}
    return pd.concat([_merged(cells.to_frame(name)) for name, cells in stacked.items()], axis=1)


def _merged(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each date. Repeats must agree."""
    if table.index.is_unique:
        return table
    low, high = table.groupby(level=0).min(), table.groupby(level=0).max()
    for row, column in np.argwhere((low < high).to_numpy(bool, na_value=False))[:1]:
        raise UserError(
            f"{low.columns.get_level_values(0)[column]} has two different values on {moment(low.index[row])}: "
            f"{low.iat[row, column]} and {high.iat[row, column]}. Remove one, or tell the series apart in a column "
            "named ticker."
        )
    return low


def _ahead(known: pd.DataFrame, dates: pd.DatetimeIndex, prices: bool) -> pd.DatetimeIndex:
    """The dates after the last. The covariates give them, unless they keep a calendar of their own."""
    given = known.dropna(how="all").index
    later, beside = given[given > dates[-1]], given[(given >= dates[0]) & (given <= dates[-1])]
    if later.empty:
        return dates[:0]
    if beside.isin(dates).mean() < 0.9 or len(beside) < 0.5 * min(len(dates), len(given)):
        return future_dates(dates, len(later))
    return later if prices else (filled := with_skipped(dates.append(later)))[filled > dates[-1]]


def _on(covariates: pd.DataFrame, names: tuple[str, ...], dates: pd.DatetimeIndex) -> pd.DataFrame:
    if not names:
        return no_covariates()
    rows = covariates.reindex(dates.rename("date"))
    for name in names:
        require(name in rows and rows[name].count().any(), f"The covariate {name} has no value on the series' dates.")
    return pd.concat({name: rows[name] for name in names}, axis=1, names=["name", "series"])


def _in_span(table: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """The rows between the config's dates that hold a value, and the series that have one there."""
    rows = table.dropna(how="all")
    require(len(rows), "The data hold no values.")
    days = rows.index.to_numpy("datetime64[D]")
    span = rows[(days >= np.datetime64(config.start or days[0])) & (days <= np.datetime64(config.end or days[-1]))]
    require(
        len(span),
        f"No rows lie between --data.start and --data.end: the data run from {moment(rows.index[0])} to "
        f"{moment(rows.index[-1])}.",
    )
    if empty := len(table.loc[: rows.index[-1]]) - len(rows):
        tell(f"Left out {counted(empty, 'date')} without any value.")
    return _without(span, span.isna().all(), _NO_VALUES)


def _without(table: pd.DataFrame, dropped: pd.Series, reason: str) -> pd.DataFrame:
    if dropped.any():
        log.warning(f"Left out the series that {reason}: {listed(table.columns[dropped])}.")
    return table.loc[:, ~dropped]


def _without_idle_weekends(table: pd.DataFrame) -> pd.DataFrame:
    """Keeps a Saturday or Sunday only if each series has so far had a value on at least half of them."""
    weekend = table.index.day_of_week >= 5
    if not weekend.any():
        return table
    seen = table.notna()
    # Weekends count against a series only while it is running.
    running = seen.rolling("7D").max().to_numpy(bool)[weekend]
    rests = 2 * seen.to_numpy()[weekend].cumsum(axis=0) < running.cumsum(axis=0)
    if rests.any():
        tell(
            f"Left out {counted(rests.any(axis=1).sum(), 'weekend row')}, because these series rest at weekends: "
            f"{listed(table.columns[rests.any(axis=0)])}."
        )
    return table.drop(table.index[weekend][rests.any(axis=1)])


def _without_live_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Vendors end weekly or monthly rows with today's quote, though its week or month is not over."""
    dates = table.index[-30:]
    if len(dates) < 5 or (spacing := spacing_of(dates)) < 7 * DAY:
        return table
    whole = np.abs((dates[1:] - dates[:-1]) / spacing - 1) < 0.15
    last = dates[1:][whole][-1]
    if spacing >= 28 * DAY and dates[-1].to_period("M") == dates[-2].to_period("M"):
        last = dates[-2]
    elif not last < dates[-1] < last + 0.85 * spacing:
        return table
    if whole.mean() < 0.75:
        return table
    tell(f"Left out the rows after {moment(last)}: they come too early for a whole step of {spacing.days} days.")
    return table.loc[:last]


def _from_common_start(table: pd.DataFrame) -> pd.DataFrame:
    seen = table.notna().to_numpy()
    firsts = seen.argmax(axis=0)
    start, latest = firsts.max(), table.columns[firsts.argmax()]
    over = table.columns[~seen[start:].any(axis=0)]
    require(
        over.empty,
        f"The series share no dates: {listed(over)} has no value from {moment(table.index[start])} on, when {latest} "
        "starts. Choose series with --data.tickers, or give --data.late keep.",
    )
    # With many series there may be no day on which none has a gap.
    start += seen[start : start + ENDED].all(axis=1).argmax()
    first_row, rows = table.iloc[: start + 1].ffill().iloc[-1], table.iloc[start:].copy()
    if not seen[start].all():
        tell(f"The first row takes the last earlier value of {listed(table.columns[~seen[start]])}.")
        rows.iloc[0] = first_row
    if start:
        late = [f"{table.columns[i]} ({moment(table.index[firsts[i]])})" for i in np.argsort(-firsts) if firsts[i]]
        log.warning(
            f"Left out {'most of the history: ' if 2 * start > len(table) else ''}the first {start:,} of "
            f"{len(table):,} rows, because these series start late: {listed(late, 5)}. "
            "To keep the rows, give --data.late keep or drop."
        )
    return rows


def _tell_gaps(table: pd.DataFrame, prices: bool) -> None:
    if late := list(table.columns[table.iloc[:ENDED].isna().all()]):
        starts = listed(f"{name} ({moment(table[name].first_valid_index())})" for name in late)
        tell(f"These series start late, and are gaps until then: {starts}.")
    gaps = (table.isna() & table.notna().cummax()).sum().sort_values(ascending=False, kind="stable")
    if gaps.any():
        counts = listed(f"{name} ({count:,})" for name, count in gaps[gaps > 0].items())
        tell(f"Gaps, in which methods see the last value and nothing is scored: {counts}.")
    if not (prices or (table <= 0).any(axis=None)) and (gaps.any() or len(with_skipped(table.index)) > len(table)):
        tell("No value is zero, so absent rows may be zeros. To read them so, give --data.gaps zero.")
    if ended := list(table.columns[table.iloc[-ENDED:].isna().all()]):
        ends = listed(f"{name} ({moment(table[name].last_valid_index())})" for name in ended)
        log.warning(f"These series end early: {ends}. Leave them out with --data.tickers, or stop with --data.end.")
    dates = table.index
    steps = dates[1:] - dates[:-1]
    if len(steps) and (holes := np.flatnonzero(steps > max(5 * steps.median(), pd.Timedelta(days=14)))).size:
        spans = listed((f"{moment(dates[i])} to {moment(dates[i + 1])}" for i in holes), 3)
        log.warning(f"The dates jump from {spans}. Each jump counts as one step.")
