"""An evaluation's main figures as text, for the terminal and the report."""

import numpy as np
import pandas as pd

from data_pipeline.wording import listed
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.scores import sign_score

FEW_SERIES = 12
TITLES = {"next_day": "next day", "brier": "Brier", "coverage": "coverage"}


def title_of(score: str) -> str:
    return score.replace("sign_", "sign λ=") if score.startswith("sign_") else TITLES.get(score, score.upper())


def as_text(value: float, digits: int = 3) -> str:
    return "" if np.isnan(value) else f"{value:.{digits}f}"


def ranked_table(evaluation: Evaluation) -> pd.DataFrame:
    """The headline scores, best method first, with 95% intervals on the two that matter most."""
    ranking = evaluation.ranking()
    if evaluation.panel.task.prices:
        shown = ["ql", *map(sign_score, evaluation.lambdas), "next_day", "brier", "mase", "coverage"]
    else:
        shown = ["ql", "mase", "mae", "rmse", "coverage"]
    columns = {}
    for score in shown:
        cells = ranking[score].map(as_text)
        if score in shown[:2]:
            low, high = (ranking[f"{score}_{end}"].map(as_text) for end in ("low", "high"))
            cells = cells.where(low == "", cells + " [" + low + ", " + high + "]")
        columns[title_of(score)] = cells
    if ranking["failed"].any():
        columns["failed on"] = ranking["failed"].map(lambda count: f"{count} series" if count else "")
    return pd.DataFrame(columns)


def series_tables(evaluation: Evaluation) -> dict[str, pd.DataFrame]:
    """Sign accuracy (for levels, MASE) with a column for each series, by title. None where series are many."""
    if not 1 < len(evaluation.panel.series) <= FEW_SERIES:
        return {}
    scores = evaluation.scores("series")
    shown = map(sign_score, evaluation.lambdas) if evaluation.panel.task.prices else ["mase"]
    return {title_of(score): scores[score].unstack(sort=False).map(as_text) for score in shown}


def failure_lines(evaluation: Evaluation) -> list[str]:
    groups = evaluation.failures.groupby(["method", "cause"], sort=False)["series"]
    return [f"{method} failed on {listed(series)}: {cause}" for (method, cause), series in groups]
