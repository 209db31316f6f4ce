"""The answers in plain sentences: whether the user's methods beat the best baseline, and two verdicts on all."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from srvp_jax.evaluation.metrics import nanmean
from srvp_jax.evaluation.scores import Score, Scoreboard
from srvp_jax.evaluation.significance import LEVEL, holm, p_as_text, p_lower
from srvp_jax.methods.baselines import BASELINES

BEATS, LOSES, TIES = "beats", "loses to", "cannot be told apart from"
QUESTIONS = {
    "change": (("Direction", "brier", "random_walk"), ("Distribution", "ql", "garch")),
    "level": (("Accuracy", "mase", "seasonal_naive"), ("Distribution", "ql", "ets")),
}
"""For each kind of task: the topic, the score, and the baseline to beat."""


@dataclass(frozen=True, eq=False)
class Headline:
    sentences: list[str]
    """One for each run and each method of the user's. None if there are only baselines."""
    tests: pd.DataFrame
    """For each that could be compared: the best `baseline`, the `score`, their `Comparison`, `p_holm`, `finding`."""

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def headline_of(board: Scoreboard) -> Headline:
    own = [name for name in board.methods if name not in BASELINES]
    baselines = [name for name in board.methods if name in BASELINES]
    rows = []
    for method, baseline in product(own, baselines):
        # Without a distribution on both sides, only the points can be compared.
        score = "ql" if board.has(method, "ql") and board.has(baseline, "ql") else "mase"
        if (test := board.compare(method, baseline, score)).series:
            rows.append({"method": method, "baseline": baseline, "score": score} | vars(test))
    tests = _against_the_best(pd.DataFrame(rows)) if rows else pd.DataFrame({"finding": []})
    obstacle = "there is no series on which it and a baseline were scored" if baselines else "no baseline was run"
    sentences = dict.fromkeys(own, f"has no verdict, as {obstacle}.")
    for name, row in tests.iterrows():
        total = len(board.panel.series)
        share = f", over {row['series']} of the {total} series" if row["series"] < total else ""
        claim = f"{row['finding']} the best baseline, {row['baseline']}, on {board.metrics[row['score']].words}"
        sentences[name] = f"{claim}{share} ({_margin(board, row)})."
    return Headline([f"{name} {sentence}" for name, sentence in sentences.items()], tests)


def _against_the_best(pairs: pd.DataFrame) -> pd.DataFrame:
    """The best baseline is the one that a method does worst against. Its scores pick it, so every pair counts."""
    pairs["p_holm"] = holm(pairs["p"].to_numpy())
    pairs["finding"] = np.where(pairs["p_holm"] < LEVEL, np.where(pairs["difference"] < 0, BEATS, LOSES), TIES)
    behind = pairs["relative"].fillna(np.inf)  # A baseline without any error leaves no share to take.
    return pairs.loc[behind.groupby(pairs["method"], sort=False).idxmax()].set_index("method")


def _margin(board: Scoreboard, test: pd.Series) -> str:
    margin = f"{test['relative']:+.1%}" if np.isfinite(test["relative"]) else f"{test['difference']:+.3f}"
    return f"{margin}, but {board.too_short}" if board.too_short else f"{margin}, corrected {p_as_text(test['p_holm'])}"


@dataclass(frozen=True, eq=False)
class Verdict:
    topic: str
    score: str
    reference: str
    sentence: str
    tests: pd.DataFrame
    """For each method tested: its `Comparison` with the reference, `p_holm`, and whether it `wins`."""

    @property
    def winners(self) -> list[str]:
        return list(self.tests.index[self.tests["wins"]])

    def __str__(self) -> str:
        return f"{self.topic}: {self.sentence}"


def judge(board: Scoreboard, topic: str, score: str, reference: str) -> Verdict:
    rivals = [name for name in board.methods if name != reference and board.has(name, score)]
    if obstacle := _obstacle(board, score, reference, rivals):
        return Verdict(topic, score, reference, f"no verdict, as {obstacle}.", pd.DataFrame({"wins": []}, dtype=bool))

    tests = pd.DataFrame([vars(board.compare(name, reference, score)) for name in rivals], rivals)
    tests["p_holm"] = holm(tests["p_better"].to_numpy())
    lower = tests.index[tests["p_holm"] < LEVEL]
    if score == "brier":
        # A claim must pass both tests, so its p-value is the larger.
        tests["p_centre"] = [_p_centre(board, name, reference) for name in rivals]
        tests["p_holm"] = holm(np.maximum(tests["p_better"], tests["p_centre"]).to_numpy())
    tests["wins"] = tests["p_holm"] < LEVEL
    margins = {name: f"{name} ({_margin(board, test)})" for name, test in tests.iterrows()}
    winners = list(tests[tests["wins"]].sort_values("relative").index)
    claim = f"{reference} on {board.metrics[score].words} by more than luck"
    if winners:
        sentence = f"{', '.join(margins[name] for name in winners)} {'beats' if len(winners) == 1 else 'beat'} {claim}."
    elif len(lower):
        sentence = f"no method shows that it knows direction better than {reference}."
    else:
        best = tests["relative"].fillna(np.inf).idxmin()
        sentence = f"no method beats {claim}; the best of the others is {margins[best]}."
    if by_width := [name for name in lower if name not in winners]:
        sentence += f" The lower Brier score of {', '.join(by_width)} may be down to volatility or a constant lean."
    total = len(board.panel.series)
    if partial := [f"{name} on {count}" for name, count in tests["series"].items() if count < total]:
        sentence += f" Not all {total} series could be compared: {', '.join(partial)}."
    return Verdict(topic, score, reference, sentence, tests)


def _obstacle(board: Scoreboard, score: str, reference: str, rivals: list[str]) -> str | None:
    if reference not in board.methods:
        return f"it needs the baseline {reference}, which was not run"
    if not board.has(reference, score):
        return f"its reference, {reference}, could not be scored"
    if not rivals:
        return f"no method besides {reference} can be scored on {board.metrics[score].words}"
    return board.too_short


def _p_centre(board: Scoreboard, name: str, reference: str) -> float:
    """Does the reference's Brier score fall when it keeps its own width, but its centre moves as the method's does?

    Part of a change is known at the origin, so a better width alone gives a better `p_up`. So does a constant lean
    upwards, in any year that rises. Neither can pass this test: the method's mean lean is taken out.
    """
    walk, actual = board.made[reference], board.truth.actual
    assert walk.quantiles is not None
    width = np.maximum(walk.quantiles[..., -1] - walk.quantiles[..., 0], 1e-12) / (2 * ndtri(0.9))
    rose = np.where(np.isnan(actual), np.nan, actual > 0)
    shared = board.shared_series([name, reference], "brier")
    centre = board.made[name].point
    moved, unmoved = (
        nanmean(Score.of((ndtr(point / width) - rose) ** 2).by_origin[:, shared], axis=1)
        for point in (centre - (centre - walk.point).mean(axis=0), walk.point)
    )
    return p_lower(moved, unmoved, board.block)
