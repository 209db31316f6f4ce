"""Numbers as people write them: with currency signs, thousands separators, a decimal comma, or a mark for a gap."""

import contextlib

import numpy as np
import pandas as pd

from data_pipeline.errors import UserError, WrongSetting
from data_pipeline.wording import moment

TEXT = "string[pyarrow]"

_GAP = r"(?i:[-.:?–—]*|n/?a|n\.a\.|nan|nd|null|none|missing|delisted|halted|suspended|<na>|#.+)"
_ORNAMENT = "[$€£¥₹%'’\\s\u00a0\u202f\u2009]|^(USD|EUR|GBP|CHF|JPY)|(USD|EUR|GBP|CHF|JPY)$"
_NUMERIC = r"[+-]?[.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?"
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, and the one between thousands


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column's first distinct cells are numbers, so that one word does not outvote them by repeating."""
    cells = _bare(column.dropna().head(10_000).astype(TEXT).drop_duplicates().head(100)).dropna()
    return bool(2 * cells.str.fullmatch(_NUMERIC).sum() >= len(cells))


def as_numbers(frame: pd.DataFrame, decimal: str, semicolons: bool) -> pd.DataFrame:
    """The columns that hold numbers, as float64. The index holds dates, by which a bad cell is named."""
    kinds = np.array([dtype.kind for dtype in frame.infer_objects().dtypes])
    typed, written = np.flatnonzero(np.isin(kinds, list("fiu"))), np.flatnonzero(kinds == "O")
    values, kept = np.full(frame.shape, np.nan, order="F"), np.isin(kinds, list("fiu"))
    values[:, typed] = frame.iloc[:, typed].to_numpy(float, na_value=np.nan)
    if written.size:
        values[:, written], kept[written] = _parse(frame.iloc[:, written], decimal, semicolons)
    if (infinite := np.argwhere(np.isinf(values))).size:
        row, column = infinite[0]
        raise UserError(
            f"{frame.columns[column]} is infinite on {moment(frame.index[row])}. Correct or empty that cell."
        )
    return pd.DataFrame(values[:, kept], frame.index, frame.columns[kept], copy=False)


def _parse(frame: pd.DataFrame, decimal: str, semicolons: bool) -> tuple[np.ndarray, np.ndarray]:
    """The values, and which columns are numbers. All cells are read together, as a file has one decimal mark."""
    rows, columns = frame.shape
    cells = pd.concat([column.astype(TEXT) for _, column in frame.items()], ignore_index=True)
    if decimal == "point" or (decimal == "auto" and not semicolons):
        with contextlib.suppress(ValueError):  # a clean file needs no more than this
            return _floats(cells).reshape(columns, rows).T, np.ones(columns, bool)

    def describe(position: int) -> str:
        column, row = divmod(position, rows)
        return f"{frame.columns[column]} is {frame.iat[row, column]!r} on {moment(frame.index[row])}"

    cells = _bare(cells)
    numeric = cells.str.fullmatch(_NUMERIC).to_numpy(bool, na_value=False).reshape(columns, rows)
    kept = 2 * numeric.sum(axis=1) >= cells.notna().to_numpy().reshape(columns, rows).sum(axis=1)
    for column in np.flatnonzero(~kept & numeric.any(axis=1)):
        kept[column] = holds_numbers(frame.iloc[:, column])
    cells = cells.where(kept.repeat(rows))
    misfits = {name: _misfits(cells, *marks) for name, marks in _MARKS.items() if decimal in ("auto", name)}
    best = min(misfits, key=lambda name: len(misfits[name]))
    if len(misfits[best]):
        raise WrongSetting(
            f"{describe(misfits[best][0])}, which is not a number with a decimal {best}. "
            "Correct or empty that cell, or set --data.decimal.",
            "decimal",
        )
    if decimal == "auto" and not len(misfits["comma"]) and best == "point":
        # Where commas do not separate the columns, even 1.234 may be a thousand and more.
        unclear = cells.str.contains("[.,]" if semicolons else ",").to_numpy(bool, na_value=False)
        if unclear.any():
            raise UserError(
                f"{describe(int(unclear.argmax()))}, and no number shows whether that mark is decimal or separates "
                "thousands. Give --data.decimal point or --data.decimal comma."
            )
    mark, thousands = _MARKS[best]
    cells = cells.str.replace(thousands, "", regex=False).str.replace(mark, ".", regex=False)
    return _floats(cells).reshape(columns, rows).T, kept


def _floats(cells: pd.Series) -> np.ndarray:
    # Arrow rounds correctly, which pd.to_numeric does not.
    return cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def _bare(cells: pd.Series) -> pd.Series:
    """Digits, marks and a leading sign; missing where a cell marks a gap."""
    cells = cells.str.replace(_ORNAMENT, "", regex=True).str.replace("−", "-", regex=False)
    cells = cells.mask(cells.str.fullmatch(_GAP).fillna(False))
    return cells.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(\d.*)-$", r"-\1", regex=True)


def _misfits(cells: pd.Series, mark: str, thousands: str) -> np.ndarray:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})"
    fits = cells.str.fullmatch(rf"[+-]?{whole}([{mark}]\d*)?([eE][+-]?\d+)?") & cells.str.fullmatch(_NUMERIC)
    return np.flatnonzero(~fits.to_numpy(bool, na_value=True))
