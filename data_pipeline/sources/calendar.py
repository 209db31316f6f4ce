"""The last stage: which rows of series with different starts, ends and holidays make a panel.

Whether a row is kept depends only on that row and the ones before it, so a longer file extends a panel and never
rewrites it.
"""

import functools
import logging

import numpy as np
import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import limits
from data_pipeline.sources.names import look_up
from data_pipeline.sources.series import Found
from data_pipeline.sources.zones import on_one_clock
from data_pipeline.targets import TARGETS
from data_pipeline.wording import counted, listed, moment, tell

GRACE = 10  # rows: a series that is absent for fewer is on holiday, not late or ended
SPLIT_FACTOR = 1.8  # a two-for-one split, less a day's move

log = logging.getLogger(__name__)


def on_one_calendar(found: Found, config: DataConfig, task: TaskConfig | None) -> pd.DataFrame:
    """The series of `config.tickers`, or all, with ascending dates and a full first row. Says what that cost."""
    names = look_up(config.tickers or found.names, found.names)
    missing = [ticker for ticker in config.tickers if ticker not in names]
    require(not missing, f"--data.tickers names {listed(missing)}, but the data hold {listed(found.names)}.")
    series = list(dict.fromkeys(names.values()))
    tables = [table.loc[:, table.columns.isin(series)].sort_index() for table in found.tables]
    table = _in_span(_joined(on_one_clock([table for table in tables if table.shape[1]]))[series], config)
    if config.late == "drop":
        table = _without(table, table.iloc[:GRACE].isna().all(), "start late")
    if table.isna().any(axis=None):
        table = _from_common_start(_without_idle_weekends(table.dropna(how="all")))
    _tell_gaps(table)
    _tell_splits(table, task)
    return pd.DataFrame(table.to_numpy(float), pd.DatetimeIndex(table.index.to_numpy(), name="date"), list(table))


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    dates = functools.reduce(pd.Index.union, (table.index.unique() for table in tables)).sort_values()
    limits.check_table(len(dates), len({name for table in tables for name in table}))
    return _merged(pd.concat([_merged(table).reindex(dates) for table in tables], axis=1).T).T


def _merged(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each date or, if the table is transposed, for each series. Repeats must agree."""
    if table.index.is_unique:
        return table
    low, high = table.groupby(level=0).min(), table.groupby(level=0).max()
    for row, column in np.argwhere((low < high).to_numpy())[:1]:
        date, name = sorted([low.index[row], low.columns[column]], key=lambda label: isinstance(label, str))
        raise UserError(
            f"{name} has two different values on {moment(date)}: {low.iat[row, column]} and {high.iat[row, column]}. "
            "Remove one, or tell the series apart in a column named ticker."
        )
    return low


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
    if len(rows) < len(table):
        tell(f"Left out {counted(len(table) - len(rows), 'date')} without any value.")
    return _without(span, span.isna().all(), "have no values")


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


def _from_common_start(table: pd.DataFrame) -> pd.DataFrame:
    seen = table.notna().to_numpy()
    firsts = seen.argmax(axis=0)
    start, latest = firsts.max(), table.columns[firsts.argmax()]
    over = table.columns[~seen[start:].any(axis=0)]
    require(
        over.empty,
        f"The series share no dates: {listed(over)} has no value from {moment(table.index[start])} on, when {latest} "
        "starts. Choose series with --data.tickers, or give --data.late drop.",
    )
    # With many series there may be no day on which none has a gap.
    start += seen[start : start + GRACE].all(axis=1).argmax()
    first_row, rows = table.iloc[: start + 1].ffill().iloc[-1], table.iloc[start:].copy()
    if not seen[start].all():
        tell(f"The first row takes the last earlier value of {listed(table.columns[~seen[start]])}.")
        rows.iloc[0] = first_row
    if start:
        late = [f"{table.columns[i]} ({moment(table.index[firsts[i]])})" for i in np.argsort(-firsts) if firsts[i]]
        log.warning(
            f"Left out {'most of the history: ' if 2 * start > len(table) else ''}the first {start:,} of "
            f"{len(table):,} rows, because these series start late: {listed(late, 5)}. "
            "To keep the rows and drop the series, give --data.late drop."
        )
    return rows


def _tell_gaps(table: pd.DataFrame) -> None:
    gaps = table.isna().sum().sort_values(ascending=False, kind="stable")
    if gaps.any():
        counts = listed(f"{name} ({count:,})" for name, count in gaps[gaps > 0].items())
        tell(f"Gaps, in which methods see the last value and nothing is scored: {counts}.")
    if ended := list(table.columns[table.iloc[-GRACE:].isna().all()]):
        ends = listed(f"{name} ({moment(table[name].last_valid_index())})" for name in ended)
        log.warning(f"These series end early: {ends}. Leave them out with --data.tickers, or stop with --data.end.")
    dates = table.index
    steps = dates[1:] - dates[:-1]
    if len(steps) and (holes := np.flatnonzero(steps > max(5 * steps.median(), pd.Timedelta(days=14)))).size:
        spans = listed((f"{moment(dates[i])} to {moment(dates[i + 1])}" for i in holes), 3)
        log.warning(f"The dates jump from {spans}. Each jump counts as one step.")


def _tell_splits(table: pd.DataFrame, task: TaskConfig | None) -> None:
    if (task and not TARGETS[task.target].traded) or len(table) < 3 or (table <= 0).any(axis=None):
        return
    moves = np.diff(np.log(table.ffill().to_numpy()), axis=0)
    jumps = np.abs(moves) > np.maximum(np.log(SPLIT_FACTOR), 10 * np.median(np.abs(moves), axis=0))
    jumps[table.index.normalize().duplicated()[1:]] = False  # Shares split overnight.
    if task is None:  # Only the series can say that it is a price: one move then tells next to nothing of the next.
        for column in np.flatnonzero(jumps.any(axis=0)):
            own = np.log(table.iloc[:, column].dropna()).diff()
            jumps[:, column] &= len(own) < 10 or abs(own.rank().autocorr()) < 0.15 + 2 / np.sqrt(len(own))
    if jumps.any():
        named = listed(
            f"{table.columns[column]} on {moment(table.index[row + 1])} (x{np.exp(moves[row, column]):.2f})"
            for row, column in np.argwhere(jumps)
        )
        log.warning(f"These jumps look like unadjusted splits, and are kept as they are: {named}.")
