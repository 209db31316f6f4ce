"""The paper's claims, each tested as Video-Full against one rival."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.significance import LEVEL, holm, p_as_text
from srvp_jax.evaluation.summary import as_text
from srvp_jax.methods.baselines import missing

FULL = "Video-Full"
CLAIMS = {
    "Video-Ind": "Joint beats independent",
    "Video-Shuffled": "Layout matters, against a shuffled one",
    "Video-DeepInsight": "Layout matters, against DeepInsight's",
    "Vector": "An image beats a vector",
    "arima": "Video beats ARIMA",
    "prophet": "Video beats Prophet",
}
"""By the rival that Video-Full must beat."""
HOLDS, OPPOSITE, NO_DIFFERENCE = "holds", "the opposite holds", "no difference found"


@dataclass(frozen=True, eq=False)
class Claims:
    evaluation: Evaluation
    groups: Mapping[str, Sequence[str]]
    """The methods that are each variant's seeds."""

    @property
    def scores(self) -> list[str]:
        return [*self.evaluation.charted, "ql"]

    @cached_property
    def seeds(self) -> pd.DataFrame:
        """By variant and score: the number of seeds, and their mean, min and max."""
        scores = self.evaluation.scores()[[*self.scores, "coverage"]]
        rows = [
            (variant, score, len(names), np.mean(values), np.min(values), np.max(values))
            for variant, names in self.groups.items()
            for score, values in zip(scores, scores.loc[list(names)].to_numpy().T, strict=True)
        ]
        return pd.DataFrame(rows, columns=["variant", "score", "seeds", "mean", "min", "max"])

    @cached_property
    def tests(self) -> pd.DataFrame:
        """By claim and score: Video-Full less the rival, its 95% interval, two-sided p-values, and the finding."""
        rows = [self._test(rival, score) for rival in CLAIMS if not self._obstacle(rival) for score in self.scores]
        columns = ["claim", "rival", "score", "difference", "low", "high", "series", "seeds_overlap", "p", "p_better"]
        tests = pd.DataFrame(rows, columns=columns)
        tests["p_holm"] = holm(tests["p"].to_numpy()) if rows else np.nan
        ahead = tests.pop("p_better") < 0.5
        return tests.assign(finding=np.where(tests["p_holm"] < LEVEL, np.where(ahead, HOLDS, OPPOSITE), NO_DIFFERENCE))

    def _members(self, name: str) -> list[str]:
        return list(self.groups.get(name, [name]))

    def _obstacle(self, rival: str) -> str | None:
        evaluation, methods = self.evaluation, self._members(FULL) + self._members(rival)
        if not set(methods) <= set(evaluation.methods):
            return (rival == "prophet" and missing(rival)) or f"It needs {rival}, which was not run."
        if not all(evaluation.shared_series(methods, score).any() for score in self.scores):
            causes = evaluation.failures.query("method in @methods")["cause"]
            return " ".join([f"{FULL} and {rival} have no series on which both were scored.", *causes[:1]])
        return evaluation.too_short and f"{evaluation.too_short}."

    def _test(self, rival: str, score: str) -> dict:
        ours, theirs = self._members(FULL), self._members(rival)
        test = self.evaluation.compare(ours, theirs, score)
        by_seed = self.evaluation.scores("series")[score].unstack(sort=False).loc[ours + theirs].dropna(axis=1)
        one, other = (by_seed.loc[names].mean(axis=1) for names in (ours, theirs))
        overlap = one.min() <= other.max() and other.min() <= one.max()
        return {"claim": CLAIMS[rival], "rival": rival, "score": score, "seeds_overlap": overlap} | vars(test)

    @property
    def sentences(self) -> list[str]:
        return [f"{claim}: {self._sentence(rival)}" for rival, claim in CLAIMS.items()]

    def _sentence(self, rival: str) -> str:
        if obstacle := self._obstacle(rival):
            return f"not tested. {obstacle}"
        tests = self.tests[self.tests["rival"] == rival]
        titles = tests["score"].map(lambda score: self.evaluation.metrics[score].title)
        found = titles.groupby(tests["finding"]).agg(" and ".join).reindex([HOLDS, OPPOSITE, NO_DIFFERENCE]).dropna()
        sentence = "; ".join(found.index + " on " + found) + "."
        if unsure := " and ".join(titles[(tests["finding"] != NO_DIFFERENCE) & tests["seeds_overlap"]]):
            sentence += f" The ranges over seeds overlap on {unsure}, so other seeds may not agree."
        if (shared := tests["series"].min()) < (total := len(self.evaluation.panel.series)):
            sentence += f" Only {shared} of the {total} series could be compared."
        return sentence

    def tests_as_text(self) -> pd.DataFrame:
        """A row for each rival and a column for each score."""
        cells: dict[str, dict[str, str]] = {}
        for test in self.tests.itertuples():
            cell = f"{test.difference:+.3f} [{test.low:+.3f}, {test.high:+.3f}], {p_as_text(test.p_holm)}"
            cells.setdefault(self.evaluation.metrics[test.score].title, {})[test.rival] = cell
        return pd.DataFrame(cells).rename_axis("rival")

    def seeds_as_text(self) -> pd.DataFrame:
        """A row for each variant and a column for each score."""
        cells: dict[str, dict[str, str]] = {}
        for variant, score, seeds, mean, low, high in self.seeds.itertuples(index=False):
            spread = f" ({low:.3f} to {high:.3f})" if seeds > 1 and np.isfinite(mean) else ""
            cells.setdefault(self.evaluation.metrics[score].title, {})[variant] = as_text(mean) + spread
        return pd.DataFrame(cells).rename_axis("variant")
