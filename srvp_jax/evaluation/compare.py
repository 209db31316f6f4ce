"""Runs, or the checkpoints of one run, side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_pipeline.errors import require
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.methods.video.run import Run


def compare(
    *runs: str | Path | Run | Sequence[str | Path | Run],
    steps: Sequence[int] | None = None,
    baselines: str | Sequence[str] = "none",
    **options: Any,
) -> Evaluation:
    """Score several runs, or every checkpoint of one. `steps` picks checkpoints; `options` go to `evaluate`."""
    given = [run for item in runs for run in ([item] if isinstance(item, str | Path | Run) else item)]
    opened = [run if isinstance(run, Run) else Run(run) for run in given]
    require(opened, "There is nothing to compare: give a run or several.")
    if steps is not None or len(opened) == 1:
        opened = [run.at(step) for run in opened for step in (run.steps if steps is None else steps)]
    return evaluate(opened, baselines=baselines, **options)
