"""What a user asks first: does my own run beat the best baseline?"""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from srvp_jax.evaluation.significance import LEVEL, MIN_BLOCKS, holm, p_as_text
from srvp_jax.evaluation.verdicts import SCORE_WORDS
from srvp_jax.methods.baselines import BASELINES

if TYPE_CHECKING:
    from srvp_jax.evaluation.results import Evaluation

BEATS, LOSES, TIES = "beats", "loses to", "cannot be told apart from"


@dataclass(frozen=True, eq=False)
class Headline:
    sentences: list[str]
    """One for each run and each method of the user's. None if there are only baselines."""
    tests: pd.DataFrame
    """For each that could be compared: the best `baseline`, the `score`, their `Comparison`, `p_holm`, `finding`."""

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def headline_of(evaluation: "Evaluation") -> Headline:
    own = [name for name in evaluation.methods if name not in BASELINES]
    baselines = [name for name in evaluation.methods if name in BASELINES]
    rows = []
    for method, baseline in product(own, baselines):
        # Without a distribution on both sides, only the points can be compared.
        score = "ql" if evaluation.has(method, "ql") and evaluation.has(baseline, "ql") else "mase"
        if (test := evaluation.compare(method, baseline, score)).series:
            rows.append({"method": method, "baseline": baseline, "score": score} | vars(test))
    tests = _against_the_best(pd.DataFrame(rows)) if rows else pd.DataFrame({"finding": []})
    obstacle = "there is no series on which it and a baseline were scored" if baselines else "no baseline was run"
    sentences = [
        _sentence(evaluation, tests.loc[name]) if name in tests.index else f"{name} has no verdict, as {obstacle}."
        for name in own
    ]
    return Headline(sentences, tests)


def _against_the_best(pairs: pd.DataFrame) -> pd.DataFrame:
    """The best baseline is the one that a method does worst against. Its scores pick it, so every pair counts."""
    pairs["p_holm"] = holm(pairs["p"].to_numpy())
    pairs["finding"] = np.where(pairs["p_holm"] < LEVEL, np.where(pairs["difference"] < 0, BEATS, LOSES), TIES)
    behind = pairs["relative"].fillna(np.inf)  # A baseline without any error leaves no share to take.
    return pairs.loc[behind.groupby(pairs["method"], sort=False).idxmax()].set_index("method")


def _sentence(evaluation: "Evaluation", test: pd.Series) -> str:
    margin = f"{test['relative']:+.1%}" if np.isfinite(test["relative"]) else f"{test['difference']:+.3f}"
    too_few = (
        f"but {len(evaluation.origins)} origins are too few for a test, which takes {MIN_BLOCKS * evaluation.block}"
    )
    luck = too_few if np.isnan(test["p_holm"]) else f"corrected {p_as_text(test['p_holm'])}"
    total = len(evaluation.panel.series)
    share = f", over {test['series']} of the {total} series" if test["series"] < total else ""
    claim = f"{test.name} {test['finding']} the best baseline, {test['baseline']}, on {SCORE_WORDS[test['score']]}"
    return f"{claim}{share} ({margin}, {luck})."
