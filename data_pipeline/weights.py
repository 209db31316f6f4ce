"""A portfolio's weights, from a file as people save it, or from Python."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from data_pipeline.errors import UserError, require
from data_pipeline.panel import Panel
from data_pipeline.sources.names import IDS, key_of, look_up
from data_pipeline.spreadsheet import unescape
from data_pipeline.wording import listed

type Weights = str | Path | Mapping[str, float] | pd.Series | pd.DataFrame
PORTFOLIO = "portfolio"
MOST_EXPOSURE = 20
"""Weights whose sizes add up to more are percentages or amounts, and not fractions of value."""


def load_weights(weights: Weights, panel: Panel) -> pd.Series:
    """The fraction of value in each of the panel's series that is held, in their order."""
    series = panel.series
    require(panel.task.target == "change", "Weights are for the changes of prices: give --task.target change.")
    require(PORTFOLIO not in series, f"The data have a series named {PORTFOLIO}, and weights add one. Rename yours.")
    if isinstance(weights, str | Path):
        weights = _read(Path(weights).expanduser())
    cells = _two_columns(weights) if isinstance(weights, pd.DataFrame) else pd.Series(weights)
    names = [unescape(str(name).strip()) for name in cells.index]
    found = look_up(names, series)
    unknown = [repr(name) for name in names if name not in found]
    require(not unknown, f"The weights name {listed(unknown)}, but the series are {listed(series)}.")
    fractions = pd.Series(map(_fraction, names, cells, strict=True), [found[name] for name in names], float)
    twice = fractions.index[fractions.index.duplicated()].unique()
    require(twice.empty, f"The weights name {listed(twice)} more than once. Give each series one weight.")
    require(fractions.any(), "There is no weight other than zero.")
    require(
        (exposure := fractions.abs().sum()) <= MOST_EXPOSURE,
        f"Weights are fractions of value, and the sizes of these add up to {exposure:g}. For a quarter, write 25%.",
    )
    return fractions[[name for name in series if fractions.get(name)]]


def _read(path: Path) -> pd.DataFrame:
    require(path.is_file(), f"There is no file of weights {path}.")
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            return pd.read_excel(path, engine="calamine", dtype=str, na_filter=False)
        with path.open(encoding="utf-8-sig") as file:
            lines = [line for line in file if line.strip()]
        separator = max("\t;,", key=lines[0].count)
        header, *rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return pd.DataFrame(rows, columns=header).fillna("")
    except (ValueError, IndexError, csv.Error, CalamineError) as error:
        raise UserError(
            f"{path} cannot be read: {error}. Save it as .xlsx, or as UTF-8 CSV with as many cells in each row as in "
            "the header."
        ) from error


def _two_columns(table: pd.DataFrame) -> pd.Series:
    keys = {key_of(name): place for place, name in enumerate(table.columns)}
    name = next((keys[key] for key in ("series", "asset", *IDS) if key in keys), None)
    weight = [place for place, name in enumerate(table.columns) if key_of(name) in ("weight", "weights")]
    require(
        name is not None and len(weight) == 1,
        f"Weights need one column named series and one named weight. Found: {listed(table.columns)}.",
    )
    cells = table.iloc[:, [name, *weight]].astype(str)
    cells = cells[(cells != "").any(axis=1)]
    sign = "%" if "%" in str(cells.columns[1]) else ""
    return (cells.iloc[:, 1] + sign).set_axis(cells.iloc[:, 0])


def _fraction(name: str, cell: object) -> float:
    text = "".join(str(cell).split()).replace("−", "-").replace(",", ".").replace("%", "")
    number = pd.to_numeric(f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text, errors="coerce")
    require(np.isfinite(number), f"The weight of {name} is {cell!r}, which is not a number.")
    return number / 100 if "%" in str(cell) else number
