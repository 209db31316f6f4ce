"""The backtest of a portfolio's value at risk, beside filtered historical simulation."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

from data_pipeline.errors import require
from srvp_jax.console import progress_bar
from srvp_jax.evaluation.metrics import BOTH
from srvp_jax.evaluation.scores import Scoreboard
from srvp_jax.evaluation.significance import ByOrigin
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.forecasting.paths import recent_ranks, shuffled
from srvp_jax.forecasting.portfolio import MEASURES, RISK_LEVELS, filtered_history, portfolio_panel, risk_of

FHS = "fhs"


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio(Scoreboard):
    """The scores of the one series `portfolio`."""

    measures: Mapping[str, Float[np.ndarray, "origins steps levels measures"]] = field(default_factory=dict)

    @classmethod
    def of(cls, board: Scoreboard, weights: pd.Series) -> Self:
        """For `FHS`, and each method that has a distribution for every holding."""
        held, fractions = board.panel.select(weights.index), weights.to_numpy()[:, None]
        columns = board.panel.table.columns.get_indexer(weights.index)
        able = [name for name in board.made if board.made[name].quantiles is not None]
        able = [name for name in able if not weights.index.isin(list(board.made[name].failures)).any()]
        # An origin needs a whole stretch of every holding's returns.
        earlier = held.levels[np.maximum(board.origins - held.task.horizon, 0)]
        (places,) = (np.isfinite(earlier) & held.started[board.origins]).all(axis=1).nonzero()
        require(len(places), "The portfolio cannot be scored: one of its holdings starts too late.")
        parts, measures = defaultdict(list), defaultdict(list)
        with progress_bar() as progress:
            for place in progress.track(places, description="portfolio"):
                known = held.rows(0, board.origins[place] + 1)
                ranks = recent_ranks(known)  # Most of the work, and the same for all.
                made = {name: board.made[name].take([place]).take(columns, axis=2) for name in able}
                paths = {name: shuffled(forecast, ranks, known) @ fractions for name, forecast in made.items()}
                paths[FHS] = filtered_history(known, fractions)
                for name, values in paths.items():
                    parts[name].append(Forecast.from_samples([values]))
                    measures[name].append(risk_of(values))
        # It has changes, but no price whose next move could be called.
        metrics = [replace(metric, targets=BOTH) for name, metric in board.metrics.items() if name != "next_day"]
        made = {name: Forecast.concatenate(some) for name, some in parts.items()}
        stacked = {name: np.stack(some) for name, some in measures.items()}
        return cls(portfolio_panel(held, fractions), board.origins[places], made, metrics, stacked)

    @cached_property
    def risk(self) -> pd.DataFrame:
        rows = []
        for name, step, (place, level) in product(self.made, range(self.panel.task.horizon), enumerate(RISK_LEVELS)):
            table = pd.DataFrame(self.measures[name][:, step, place], columns=MEASURES)
            excess = -self.truth.actual[:, step, 0] - table["value_at_risk"]
            breaches = (excess > 0).astype(float).where(excess.notna())
            apart = breaches.to_numpy()[:: step + 1]  # The tests need forecasts that do not overlap.
            rows.append(
                {"method": name, "step": step + 1, "level": level, **table[excess.notna()].mean()}
                | {"origins": breaches.count(), "breaches": int(breaches.sum()), "breach_rate": breaches.mean()}
                | {"pinball": (excess * (breaches - level)).mean()}
                | {"kupiec_p": p_kupiec(apart, level), "christoffersen_p": p_christoffersen(apart)}
            )
        return pd.DataFrame(rows)


def p_kupiec(breaches: ByOrigin, level: float) -> float:
    """Kupiec's likelihood ratio test of whether breaches are as frequent as they should be."""
    counts = np.array([np.sum(breaches == 1), np.sum(breaches == 0)])
    if not counts.any():
        return np.nan
    return float(stats.power_divergence(counts, counts.sum() * np.array([level, 1 - level]), lambda_=0).pvalue)


def p_christoffersen(breaches: ByOrigin) -> float:
    """Christoffersen's likelihood ratio test of whether a breach is independent of the one before it."""
    counts = np.array([[np.sum((breaches[:-1] == i) & (breaches[1:] == j)) for j in (0, 1)] for i in (0, 1)])
    if not (counts.any(axis=0).all() and counts.any(axis=1).all()):
        return np.nan
    return float(stats.chi2_contingency(counts, correction=False, lambda_=0).pvalue)
