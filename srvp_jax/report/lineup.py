"""Which methods are drawn as one, and in which colour. Every figure asks here, so a method keeps its colour."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle

import pandas as pd
from matplotlib import color_sequences
from matplotlib.colors import to_hex, to_rgba_array

from data_pipeline.errors import require
from data_pipeline.wording import listed
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.methods.baselines import BASELINES
from srvp_jax.report.page import BLUE, ORANGE

Groups = Mapping[str, Sequence[str]]
"""A label, and the methods that are drawn as one under it, such as a variant's seeds."""

STRONG = (BLUE, ORANGE, "#14915c", "#c92f55", "#7b4bc4", "#0fa9c4", "#c9a400", "#e06bb8", "#7a4a21", "#76b82a")
MUTED = dict(zip(BASELINES, cycle(map(to_hex, 0.12 + 0.62 * to_rgba_array(color_sequences["tab20"])[::-1, :3]))))
"""Baselines have the same colours in every report, and leave the strong ones to runs and users' methods."""


class Lineup:
    """`members` holds the groups, and each method outside them under its own name, in the evaluation's order."""

    def __init__(self, evaluation: Evaluation, groups: Groups | None = None) -> None:
        self.evaluation, groups = evaluation, groups or {}
        grouped = Counter(name for names in groups.values() for name in names)
        for name, count in grouped.items():
            require(count == 1, f"{self._known(name)} is in the groups more than once.")
        for label, names in groups.items():
            require(names, f"The group {label} is empty.")
            require(label in grouped or label not in evaluation.methods, f"The group {label} has a method's name.")
        self.label_of = {name: name for name in evaluation.methods}
        self.label_of |= {name: label for label, names in groups.items() for name in names}
        self.members = {label: list(groups.get(label, [label])) for label in self.label_of.values()}
        strong, runs = cycle(STRONG), evaluation.runs
        self.colours = {label: MUTED.get(label) or next(strong) for label in self.members}
        self.runs = {label: runs[first] for label, (first, *_) in self.members.items() if first in runs}

    def _known(self, name: str) -> str:
        methods = self.evaluation.methods
        require(name in methods, f"There is no method {name!r}. There are: {listed(methods, 30)}.")
        return name

    def first(self, name: str) -> str:
        """A method itself, or the first one of a group."""
        return self._known(self.members.get(name, [name])[0])

    def colour(self, name: str) -> str:
        return self.colours[self.label_of[self.first(name)]]

    def spread(self, values: pd.DataFrame) -> list[pd.DataFrame]:
        """From a row for each method to one for each label that has values: the mean, the lowest and the highest."""
        groups = values.reindex(list(self.label_of)).groupby(self.label_of, sort=False)
        whole = groups.count().eq(groups.size(), axis=0)
        return [groups.agg(how).where(whole).dropna(how="all") for how in ("mean", "min", "max")]
