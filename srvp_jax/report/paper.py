"""What Zeng, Balch and Veloso published, and when an evaluation can be set beside it."""

import datetime

import pandas as pd

from data_pipeline.settings import TaskConfig
from data_pipeline.sources.yahoo import PAPER_END, PAPER_TICKERS
from srvp_jax.evaluation.metrics import sign_accuracy
from srvp_jax.evaluation.results import Evaluation

NEXT_DAY = (0.72, 0.83, 0.71, 0.78, 0.83, 0.70, 0.74, 0.78, 0.76)
"""Video-Full's sign accuracy. That the numbers follow the paper's frame row by row is our reading."""
SCORE = sign_accuracy(10).name
"""At λ = 10 all but 0.005% of the weight is on the next day."""
FIRST_DAY = datetime.date(2019, 1, 2)


def published(evaluation: Evaluation) -> pd.Series | None:
    """The paper's numbers under the evaluation's names, if it has the paper's assets, task and test year."""
    panel, numbers = evaluation.panel, dict(zip(PAPER_TICKERS, NEXT_DAY, strict=True))
    days = panel.dates[panel.future_rows(evaluation.origins).ravel()]
    if (
        sorted(name.upper() for name in panel.series) == sorted(numbers)
        and (panel.task.target, panel.task.period) == (TaskConfig.target, TaskConfig.period)
        and (days[0].date(), days[-1].date()) == (FIRST_DAY, PAPER_END)
        and SCORE in evaluation.metrics
    ):
        return pd.Series({name: numbers[name.upper()] for name in panel.series})
    return None
