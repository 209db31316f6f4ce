"""Walk-forward backtests: every method is fitted again as the origins move on."""

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from srvp_jax.evaluation.runner import Fold


def folds_of(panel: Panel, origins: Origins, refit_every: int | None = None, window: int | None = None) -> list[Fold]:
    """A fold for each `refit_every` origins, fitted on the rows up to its first: all of them, or the last `window`."""
    require(refit_every is None or refit_every > 0, "--refit_every must be above zero.")
    require(window is None or refit_every, "--window is for a backtest: give --refit_every too.")
    task, size = panel.task, refit_every or len(origins)
    needed = task.first_value + task.context + task.horizon
    require(window is None or window >= needed, f"--window must be at least {needed} rows.")
    require(
        origins[0] + 1 >= needed,
        f"Too few rows: {origins[0] + 1} come before the evaluated span, and methods need at least {needed} to be "
        "fitted on. Give earlier data, or a later --start.",
    )
    folds = []
    for some in (origins[i : i + size] for i in range(0, len(origins), size)):
        first = max(some[0] + 1 - window, 0) if window else 0
        folds.append(Fold(panel.rows(first, some[-1] + task.horizon + 1), some - first))
    return folds
