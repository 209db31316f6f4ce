"""Which methods are drawn as one, and in which colour. Every figure asks here, so a method keeps its colour."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import pandas as pd

from data_pipeline.errors import require
from data_pipeline.wording import listed
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.methods.video.run import Run
from srvp_jax.report.page import BLUE, ORANGE, Picture

Groups = Mapping[str, Sequence[str]]
"""A label, and the methods that are drawn as one under it, such as a variant's seeds."""

STRONG = (BLUE, ORANGE, "#14915c", "#c92f55", "#7b4bc4", "#0fa9c4", "#c9a400", "#e06bb8", "#7a4a21", "#76b82a")
MUTED = {
    "up": "#c9ccd2",
    "persistence": "#9097a3",
    "seasonal_naive": "#c2a878",
    "random_walk": "#2b303b",
    "garch": "#b08d6a",
    "har": "#6f5847",
    "sma": "#b5c9e2",
    "ewma": "#7f9cc0",
    "ets": "#4d5d6c",
    "arima": "#b7a3cf",
    "var": "#806d91",
    "prophet": "#dfaaa6",
    "ridge": "#8fb5a5",
    "boosting": "#87904f",
    "lstm": "#d9ce94",
}
"""Baselines have the same colours in every report, and leave the strong ones to runs and users' methods."""


def short(name: str, most: int = 24) -> str:
    """A name that fits a figure. Names of runs tend to differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


class Lineup:
    """`members` holds the groups, and each method outside them under its own name, in the evaluation's order."""

    def __init__(self, evaluation: Evaluation, groups: Groups | None = None) -> None:
        self.evaluation, groups = evaluation, groups or {}
        grouped = Counter(name for names in groups.values() for name in names)
        for name, count in grouped.items():
            self.require_method(name)
            require(count == 1, f"{name} is in the groups more than once.")
        for label, names in groups.items():
            require(names, f"The group {label} is empty.")
            require(label in grouped or label not in evaluation.made, f"The group {label} has a method's name.")
        self.label_of = {name: name for name in evaluation.methods}
        self.label_of |= {name: label for label, names in groups.items() for name in names}
        self.members = {label: list(groups.get(label, [label])) for label in self.label_of.values()}
        strong = cycle(STRONG)
        self.colours = {label: MUTED.get(label) or next(strong) for label in self.members}

    def require_method(self, name: str) -> None:
        methods = self.evaluation.methods
        require(name in methods, f"There is no method {name!r}. There are: {listed(methods, 30)}.")

    def first(self, name: str) -> str:
        """A method itself, or the first one of a group."""
        method = self.members.get(name, [name])[0]
        self.require_method(method)
        return method

    @property
    def runs(self) -> dict[str, Run]:
        """The first run under each label that has one."""
        runs = self.evaluation.runs
        return {label: runs[names[0]] for label, names in self.members.items() if names[0] in runs}

    def colour(self, name: str) -> str:
        return self.colours[self.label_of[self.first(name)]]

    def line(self, label: str) -> dict[str, Any]:
        """Baselines are dashed and lie behind."""
        look = {"linestyle": (0, (4, 1.5)), "linewidth": 1.3} if label in MUTED else {"linewidth": 1.8, "zorder": 3}
        return {"color": self.colours[label], "label": label, **look}

    def spread(self, values: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """From a row for each method to one for each label that has values: the mean, the lowest and the highest."""
        parts = {label: values.reindex(names) for label, names in self.members.items()}
        mean, low, high = (
            pd.DataFrame([getattr(part, how)(skipna=False) for part in parts.values()], list(parts)).dropna(how="all")
            for how in ("mean", "min", "max")
        )
        return mean, low, high


def add_legend(figure: Picture, artists: Sequence[Any]) -> None:
    """Put a legend below the figure, which grows to make room for it."""
    if labels := [short(artist.get_label()) for artist in artists]:
        columns = max(1, int(figure.get_figwidth() / (0.5 + 0.06 * max(map(len, labels)))))
        figure.set_figheight(figure.get_figheight() + 0.19 * -(-len(labels) // columns))
        figure.legend(artists, labels, loc="outside lower center", ncols=columns, fontsize=8.5, columnspacing=1.2)
