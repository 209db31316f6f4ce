"""The check that a method's forecasts do not depend on what came after their origins."""

import os
import tempfile
from unittest import mock

import numpy as np
from made_up import random_prices

from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from srvp_jax.evaluation.runner import Fold


def changed_after(table, row):
    """Every value after `row` is another, with a jump in level and far more volatility."""
    other = table.copy()
    other.iloc[row + 1 :] *= 1.5 * np.exp(np.random.default_rng(1).normal(0, 0.1, other.iloc[row + 1 :].shape))
    return other


def assert_forecasts_ignore_the_future(forecast_of, table, origins):
    """`forecast_of(table)` fits from nothing, and returns the Forecast at `origins`.

    The table is changed after the first origin, and again after the middle one. Caches are empty each time.
    """

    def fresh(table):
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, SRVP_CACHE=cache):
            return forecast_of(table)

    original = fresh(table)
    assert np.isfinite(original.point).all(), f"There is no forecast to compare: {original.failures}"
    for cut in 0, len(origins) // 2:
        other = fresh(changed_after(table, origins[cut]))
        for part in "point", "p_up", "quantiles", "tails":
            if (expected := getattr(original, part)) is not None:
                message = f"Look-ahead: {part} depends on rows after origin {origins[cut]}."
                np.testing.assert_array_equal(getattr(other, part)[: cut + 1], expected[: cut + 1], message)


def assert_no_look_ahead(make_method, table=None, task=None, origins=4):
    """Check the Method that `make_method()` returns on the last `origins` origins of `table`.

    It is called three times, and each Method must start from nothing: give a video model a new folder every time.
    """
    table, task = random_prices() if table is None else table, task or TaskConfig()
    rows = np.arange(len(table) - task.horizon)[-origins:]
    assert_forecasts_ignore_the_future(
        lambda table: Fold(Panel(table, task), rows).forecast(make_method()), table, rows
    )
