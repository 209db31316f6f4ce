"""Add a metric. It joins the scores, the ranking, the comparisons, scores.csv and the report.

python examples/metric.py
"""

import numpy as np

import srvp_jax as srvp
from srvp_jax.evaluation.metrics import Metric, Truth
from srvp_jax.forecasting.forecast import Forecast


def interval_score(forecast: Forecast, truth: Truth) -> np.ndarray:
    """Winkler's score of the 80% band, for each origin, step and series: its width, plus ten times any miss."""
    low, high = np.moveaxis(forecast.at([0.1, 0.9]), -1, 0)
    miss = np.abs(truth.actual - truth.actual.clip(low, high))
    return (high - low + 10 * miss) / truth.deviation


WINKLER = Metric("winkler", interval_score, better="lower", needs="quantiles")

if __name__ == "__main__":
    evaluation = srvp.evaluate(data="sample", baselines="persistence,random_walk,har", metrics=[WINKLER])
    print(evaluation.ranking("winkler")[["winkler", "winkler_low", "winkler_high", "ql"]])
    print(evaluation.compare("har", "random_walk", "winkler"))
