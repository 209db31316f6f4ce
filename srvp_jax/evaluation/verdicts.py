"""The two questions that an evaluation answers in plain sentences."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from srvp_jax.evaluation.scores import Score, nanmean
from srvp_jax.evaluation.significance import LEVEL, MIN_BLOCKS, holm, p_as_text, p_lower

if TYPE_CHECKING:
    from srvp_jax.evaluation.results import Evaluation

QUESTIONS = {
    "change": (("Direction", "brier", "random_walk"), ("Distribution", "ql", "garch")),
    "level": (("Accuracy", "mase", "seasonal_naive"), ("Distribution", "ql", "ets")),
}
"""For each kind of task: the topic, the score, and the baseline to beat."""
SCORE_WORDS = {"brier": "the Brier score", "ql": "quantile loss", "mase": "MASE"}


@dataclass(frozen=True, eq=False)
class Verdict:
    topic: str
    score: str
    reference: str
    sentence: str
    tests: pd.DataFrame
    """For each method tested: its `Comparison` with the reference, `p_holm`, and whether it `wins`."""
    preface: str = ""
    """What must be read before it."""

    @property
    def winners(self) -> list[str]:
        return list(self.tests.index[self.tests["wins"]])

    def __str__(self) -> str:
        return f"{self.preface}\n{self.topic}: {self.sentence}".lstrip("\n")


def judge(evaluation: "Evaluation", topic: str, score: str, reference: str) -> Verdict:
    rivals = [name for name in evaluation.methods if name != reference and evaluation.has(name, score)]
    if obstacle := _obstacle(evaluation, score, reference, rivals):
        return Verdict(topic, score, reference, f"no verdict, as {obstacle}.", pd.DataFrame({"wins": []}, dtype=bool))

    tests = pd.DataFrame([vars(evaluation.compare(name, reference, score)) for name in rivals], rivals)
    tests["p_holm"] = holm(tests["p_better"].to_numpy())
    lower = tests.index[tests["p_holm"] < LEVEL]
    if score == "brier":
        # A claim must pass both tests, so its p-value is the larger.
        tests["p_centre"] = [_p_centre(evaluation, name, reference) for name in rivals]
        tests["p_holm"] = holm(np.maximum(tests["p_better"], tests["p_centre"]).to_numpy())
    tests["wins"] = tests["p_holm"] < LEVEL

    def margin(name: str) -> str:
        test = tests.loc[name]
        return f"{name} ({test['relative']:+.1%}, corrected {p_as_text(test['p_holm'])})"

    winners = list(tests[tests["wins"]].sort_values("relative").index)
    claim = f"{reference} on {SCORE_WORDS[score]} by more than luck"
    if winners:
        sentence = f"{', '.join(map(margin, winners))} {'beats' if len(winners) == 1 else 'beat'} {claim}."
    elif len(lower):
        sentence = f"no method shows that it knows direction better than {reference}."
    else:
        sentence = (
            f"no method beats {claim}; the best of the others is {margin(tests['relative'].fillna(np.inf).idxmin())}."
        )
    if by_width := [name for name in lower if name not in winners]:
        sentence += f" The lower Brier score of {', '.join(by_width)} may be down to volatility or a constant lean."
    total = len(evaluation.panel.series)
    if partial := [f"{name} on {count}" for name, count in tests["series"].items() if count < total]:
        sentence += f" Not all {total} series could be compared: {', '.join(partial)}."
    return Verdict(topic, score, reference, sentence, tests)


def _obstacle(evaluation: "Evaluation", score: str, reference: str, rivals: list[str]) -> str | None:
    origins, needed = len(evaluation.origins), MIN_BLOCKS * evaluation.block
    if reference not in evaluation.methods:
        return f"it needs the baseline {reference}, which was not run"
    if not evaluation.has(reference, score):
        return f"its reference, {reference}, could not be scored"
    if not rivals:
        return f"no method besides {reference} can be scored on {SCORE_WORDS[score]}"
    if origins < needed:
        return f"{origins} origins are too few to tell skill from luck, which takes {needed}"
    return None


def _p_centre(evaluation: "Evaluation", name: str, reference: str) -> float:
    """Does the reference's Brier score fall when it keeps its own width, but its centre moves as the method's does?

    Part of a change is known at the origin, so a better width alone gives a better `p_up`. So does a constant lean
    upwards, in any year that rises. Neither can pass this test: the method's mean lean is taken out.
    """
    walk, actual = evaluation.made[reference], evaluation.truth.actual
    assert walk.quantiles is not None
    width = np.maximum(walk.quantiles[..., -1] - walk.quantiles[..., 0], 1e-12) / (2 * ndtri(0.9))
    rose = np.where(np.isnan(actual), np.nan, actual > 0)
    shared = evaluation.shared_series([name, reference], "brier")
    centre = evaluation.made[name].point
    moved, unmoved = (
        nanmean(Score.of((ndtr(point / width) - rose) ** 2).by_origin[:, shared], axis=1)
        for point in (centre - (centre - walk.point).mean(axis=0), walk.point)
    )
    return p_lower(moved, unmoved, evaluation.block)
