"""What the values themselves show: codes for a missing value, whether they are prices, and splits."""

import logging

import numpy as np
import pandas as pd

from data_pipeline.wording import listed, moment, tell

SPLIT_FACTOR = 1.8  # a two-for-one split, less a day's move
_NINES = 99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999
_CODES = [-code for code in _NINES] + list(_NINES[4:])

log = logging.getLogger(__name__)


def without_codes(table: pd.DataFrame, missing: tuple[float, ...] | None) -> pd.DataFrame:
    """By default a number such as -99.99 is a gap where it lies far beyond all earlier values of its series."""
    table, numbers = table.copy(), table.select_dtypes("number")
    for name in numbers.columns[np.isin(numbers, _CODES if missing is None else missing).any(axis=0)]:
        codes = (values := table[name]).isin(_CODES if missing is None else missing)
        if missing is None:
            others = values.mask(codes)
            low, high = others.cummin().ffill().fillna(0), others.abs().cummax().ffill()
            codes &= (values < 1.25 * low.clip(upper=0)) | (values > 10 * high)
            for code in values[codes].unique():
                tell(f"Read {code:g} as a missing value. --data.missing names such numbers; alone, it keeps them all.")
        table[name] = values.mask(codes)
    return table


def like_prices(table: pd.DataFrame) -> bool:
    """Prices are positive, are not all whole numbers, and seldom move by a tenth."""
    values = table.to_numpy()
    if (values <= 0).any() or not (values % 1 > 0).any():
        return False
    moves = np.abs(np.diff(np.log(values[:2000]), axis=0))
    return (moves > 0.1).sum() <= np.isfinite(moves).sum() / 2


def tell_splits(table: pd.DataFrame, sure: bool) -> None:
    """Unless it is `sure` that these are prices, a series must show it: one move tells next to nothing of the next."""
    if len(table) < 3 or (table <= 0).any(axis=None):
        return
    moves = np.log(table.ffill()).diff()[1:]
    jumps = (moves.abs() > np.maximum(np.log(SPLIT_FACTOR), 10 * moves.abs().median())).to_numpy(copy=True)
    jumps[table.index.normalize().duplicated()[1:]] = False  # Shares split overnight.
    for column in np.flatnonzero(jumps.any(axis=0) & (not sure)):
        own = np.log(table.iloc[:, column].dropna()).diff()
        jumps[:, column] &= len(own) < 10 or abs(own.rank().autocorr()) < 0.15 + 2 / np.sqrt(len(own))
    if jumps.any():
        named = listed(
            f"{table.columns[column]} on {moment(moves.index[row])} (x{np.exp(moves.iat[row, column]):.2f})"
            for row, column in np.argwhere(jumps)
        )
        log.warning(f"These jumps look like unadjusted splits, and are kept as they are: {named}.")
