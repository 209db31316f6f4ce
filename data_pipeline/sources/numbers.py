"""Numbers as people write them: with currency signs, thousands separators, a decimal comma, or a mark for a gap."""

import contextlib
import re

import numpy as np
import pandas as pd

from data_pipeline.errors import UserError, WrongSetting
from data_pipeline.wording import moment

TEXT = "string[pyarrow]"

GAP = re.compile(r"(?i:[-.:?–—]*|n/?a|n\.a\.|nan|nd|null|none|missing|delisted|halted|suspended|<na>|#.+)")
_ORNAMENT = "[$€£¥₹%'’\\s\u00a0\u202f\u2009]|^(USD|EUR|GBP|CHF|JPY)|(USD|EUR|GBP|CHF|JPY)$"
_NUMERIC = r"[+-]?[.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?"
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, and the one between thousands


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(_NUMERIC, re.sub(_ORNAMENT, "", cell).strip("()-−")))


def has_number(cells: pd.Series) -> np.ndarray:
    found = cells.notna() if cells.dtype.kind in "fiu" else cells.astype(TEXT).str.contains("^[^#]*[0-9]")
    return found.to_numpy(bool, na_value=False)


def as_numbers(frame: pd.DataFrame, decimal: str, semicolons: bool) -> pd.DataFrame:
    """As float64. `semicolons` separate the columns where the decimal mark is a comma."""
    typed, values = np.array([dtype.kind in "fiu" for dtype in frame.dtypes], bool), np.empty(frame.shape, order="F")
    values[:, typed] = frame.iloc[:, typed].to_numpy(float, na_value=np.nan)
    if not typed.all():
        values[:, ~typed] = _parse(frame.iloc[:, ~typed], decimal, semicolons).reshape((~typed).sum(), -1).T
    for position in np.flatnonzero(np.isinf(values.T))[:1]:
        raise UserError(f"{_cell(frame, position)}, which is infinite. Correct or empty that cell.")
    return pd.DataFrame(values, frame.index, frame.columns, copy=False)


def as_covariate(cells: pd.Series, decimal: str, semicolons: bool) -> pd.Series:
    """Numbers, with true and false as 1 and 0; or else a category, of which an empty cell is one value."""
    if cells.dtype.kind not in "fiu":
        text = cells.astype(TEXT).str.strip()
        cells = text.mask(text.str.fullmatch("(?i)true", na=False), "1").mask(
            text.str.fullmatch("(?i)false", na=False), "0"
        )
        distinct = [cell for cell in cells.dropna().unique()[:1000] if not GAP.fullmatch(cell)]
        if distinct and 2 * sum(map(is_number, distinct)) <= len(distinct):
            return text.fillna("")
    return as_numbers(cells.to_frame(), decimal, semicolons).iloc[:, 0]


def _parse(frame: pd.DataFrame, decimal: str, semicolons: bool) -> np.ndarray:
    """One column after another. All cells are read together, as a file has one decimal mark."""
    cells = pd.concat([column for _, column in frame.items()], ignore_index=True).astype(TEXT)
    if decimal == "point" or (decimal == "auto" and not semicolons):
        with contextlib.suppress(ValueError):  # A clean file needs no more than this.
            return _floats(cells)
    cells = cells.str.replace(_ORNAMENT, "", regex=True).str.replace("−", "-", regex=False)
    cells = cells.mask(cells.str.fullmatch(GAP.pattern).fillna(False))
    cells = cells.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(\d.*)-$", r"-\1", regex=True)
    misfits = {name: _misfits(cells, *marks) for name, marks in _MARKS.items() if decimal in ("auto", name)}
    best = min(misfits, key=lambda name: len(misfits[name]))
    for position in misfits[best][:1]:
        problem = f"{_cell(frame, position)}, which is not a number with a decimal {best}"
        raise WrongSetting(f"{problem}. Correct or empty that cell, or set --data.decimal.", "decimal")
    if decimal == "auto" and best == "point" and not len(misfits["comma"]):
        # Where commas do not separate the columns, even 1.234 may be a thousand and more.
        for position in cells.index[cells.str.contains("[.,]" if semicolons else ",", na=False)][:1]:
            problem = (
                f"{_cell(frame, position)}, and no number shows whether that mark is decimal or separates thousands"
            )
            raise UserError(f"{problem}. Give --data.decimal point or --data.decimal comma.")
    mark, thousands = _MARKS[best]
    return _floats(cells.str.replace(thousands, "", regex=False).str.replace(mark, ".", regex=False))


def _cell(frame: pd.DataFrame, position: int) -> str:
    column, row = divmod(position, len(frame))
    return f"{frame.columns[column]} is {str(frame.iat[row, column])!r} on {moment(frame.index[row][0])}"


def _floats(cells: pd.Series) -> np.ndarray:
    # Arrow rounds correctly, which pd.to_numeric does not.
    return cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def _misfits(cells: pd.Series, mark: str, thousands: str) -> np.ndarray:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})"
    fits = cells.str.fullmatch(rf"[+-]?{whole}([{mark}]\d*)?([eE][+-]?\d+)?") & cells.str.fullmatch(_NUMERIC)
    return np.flatnonzero(~fits.to_numpy(bool, na_value=True))
