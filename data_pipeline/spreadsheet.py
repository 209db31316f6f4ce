"""CSV files in which users' text stays text: a spreadsheet would run a series named `=1+1` as a formula."""

import re
from pathlib import Path
from typing import IO, Any

import pandas as pd

# Text that already starts with apostrophes gets one more, so that `unescape` can undo `_escape` exactly.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(frame: pd.DataFrame, target: str | Path | IO[str], index: bool = False) -> None:
    """Write a CSV with an apostrophe before any text that a spreadsheet would take for a formula."""
    frame = (frame.reset_index() if index else frame).rename(columns=_escape)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            frame.isetitem(position, frame.iloc[:, position].map(_escape))
    frame.to_csv(target, index=False, lineterminator="\n")


def unescape(text: str) -> str:
    """The text as it was before `write_csv`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
