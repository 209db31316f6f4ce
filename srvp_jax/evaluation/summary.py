"""An evaluation's main figures as text, for the terminal and the report."""

import numpy as np
import pandas as pd

from data_pipeline.wording import counted, listed
from srvp_jax.evaluation.results import Evaluation

FEW_SERIES = 12
RISK_TITLES = {
    "value_at_risk": "value at risk",
    "expected_shortfall": "expected shortfall",
    "breaches": "breaches",
    "pinball": "pinball",
    "kupiec_p": "Kupiec p",
    "christoffersen_p": "Christoffersen p",
}


def as_text(value: float, digits: int = 3) -> str:
    return "" if np.isnan(value) else f"{value:.{digits}f}"


def ranked_table(evaluation: Evaluation) -> pd.DataFrame:
    """The headline scores, best method first, with 95% intervals on the two that matter most."""
    ranking, target = evaluation.ranking(), evaluation.panel.task.target
    printed = [name for name, metric in evaluation.metrics.items() if target in metric.printed]
    shown, columns = sorted(printed, key=lambda name: (name != "ql", name not in evaluation.charted)), {}
    for score in shown:
        cells = ranking[score].map(as_text)
        if score in shown[:2]:
            low, high = (ranking[f"{score}_{end}"].map(as_text) for end in ("low", "high"))
            cells = cells.where(low == "", cells + " [" + low + ", " + high + "]")
        columns[evaluation.metrics[score].title] = cells
    if ranking["failed"].any():
        columns["failed on"] = ranking["failed"].map(lambda count: f"{count} series" if count else "")
    return pd.DataFrame(columns)


def series_tables(evaluation: Evaluation) -> dict[str, pd.DataFrame]:
    """The charted scores with a column for each series, by title. None where series are many."""
    if not 1 < len(evaluation.panel.series) <= FEW_SERIES:
        return {}
    scores = evaluation.scores("series")
    return {
        evaluation.metrics[name].title: scores[name].unstack(sort=False).loc[evaluation.methods].map(as_text)
        for name in evaluation.charted
    }


def failure_lines(evaluation: Evaluation) -> list[str]:
    groups = evaluation.failures.groupby(["method", "cause"], sort=False)["series"]
    return [f"{method} failed on {listed(series)}: {cause}" for (method, cause), series in groups]


def risk_tables(evaluation: Evaluation) -> dict[str, pd.DataFrame]:
    """By title, for the first step that is wholly unknown at the origin, or else the last."""
    if evaluation.portfolio is None:
        return {}
    task, tables = evaluation.panel.task, {}
    step = min(task.period, task.horizon)
    for level, rows in evaluation.risk.query(f"step == {step}").set_index("method").groupby("level"):
        title = f"Portfolio risk at {100 * level:g}%, step {step}: mean losses in % over {counted(task.period, 'row')}"
        cells = rows[list(RISK_TITLES)].map(as_text).rename(columns=RISK_TITLES)
        cells["pinball"] = rows["pinball"].map(lambda loss: as_text(loss, 4))
        cells["breaches"] = [f"{row.breaches} of {row.origins} ({row.breach_rate:.1%})" for row in rows.itertuples()]
        tables[title] = cells.loc[rows["pinball"].sort_values().index]
    return tables


def printed(evaluation: Evaluation) -> str:
    """The tables and the verdicts."""
    tables = {f"{evaluation}. Best first. In brackets: 95% intervals of the long-run score.": ranked_table(evaluation)}
    tables |= {f"{title}, by series": cells for title, cells in series_tables(evaluation).items()}
    tables |= risk_tables(evaluation)
    lines = [f"{title}\n{table.to_string(col_space=6, index_names=False)}\n" for title, table in tables.items()]
    return "\n".join(map(str, lines + failure_lines(evaluation) + evaluation.headline.sentences + evaluation.verdicts))
