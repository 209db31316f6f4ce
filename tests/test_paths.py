"""Joint paths, on made-up series whose dependence is known."""

import numpy as np
import pandas as pd
import pytest
from made_up import prices_from
from scipy import signal, stats

from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast
from srvp_jax.forecasting.paths import joint_paths, recent_ranks

DAILY = TaskConfig(period=1, horizon=1)


def paths_of(table, task=DAILY, centre=0.0):
    """With standard normal marginals."""
    quantiles = np.tile(centre + stats.norm.ppf(QUANTILE_LEVELS), (1, task.horizon, table.shape[1], 1))
    return joint_paths(Forecast.from_quantiles(quantiles), Panel(table, task))


def pair(correlation, rows=1200, seed=0):
    one, other = np.random.default_rng(seed).normal(0, 0.01, (2, rows))
    return np.c_[one, correlation * one + np.sqrt(1 - np.square(correlation)) * other]


def correlation(paths):
    return np.corrcoef(paths[:, 0].T)[0, -1]


def test_series_that_crash_together_do_so_in_the_paths():
    returns = pair(0)
    returns[::50] = -0.04
    low = paths_of(prices_from(returns))[:, 0] < stats.norm.ppf(0.02)
    assert low.sum(axis=0).tolist() == [20, 20] and low.all(axis=1).sum() >= 17


def test_correlation_moves_towards_the_recent_one():
    risen, fallen = (correlation(paths_of(prices_from(pair(np.repeat(r, [1140, 60]))))) for r in ([0, 0.9], [0.9, 0]))
    assert 0.35 < risen < 0.65 and 0.25 < fallen < 0.65


def test_one_stormy_spell_does_not_set_the_correlation():
    stormy = np.repeat([False, True, False], [500, 100, 600])
    returns = pair(0.95 * stormy) * np.where(stormy, 8, 1)[:, None]
    assert np.corrcoef(returns.T)[0, 1] > 0.7 and abs(correlation(paths_of(prices_from(returns)))) < 0.25


def test_a_late_series_keeps_its_correlation_and_constant_ones_have_none():
    prices = prices_from(pair(0.8))
    prices.iloc[:-150, 1] = np.nan
    assert correlation(paths_of(prices)) == pytest.approx(0.8, abs=0.1)
    assert abs(correlation(paths_of(prices.assign(A=1.0, B=2.0)))) < 0.2


@pytest.mark.parametrize(("memory", "deviation"), [(0, 24**0.5), (1, 19.7)])
def test_a_total_over_the_horizon_is_as_wide_as_the_memory_makes_it(memory, deviation):
    """Steps of noise are independent. Those of a walk have the correlations sqrt(i / j), which add up to 19.7 ** 2."""
    noise = signal.lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(1500, 4)), axis=0)
    season = 30 * np.sin(np.arange(1500) * np.pi / 12)[:, None]
    table = pd.DataFrame(season + noise, pd.date_range("2010", periods=1500, freq="h")).add_prefix("S")
    paths = paths_of(table, TaskConfig("level", horizon=24))
    assert paths.sum(axis=1).std(axis=0).mean() == pytest.approx(deviation, rel=0.25)
    assert abs(correlation(paths)) < 0.25  # A season that they share is no surprise.


def test_the_tails_stop_at_zero_for_a_series_that_was_never_negative():
    table, task = prices_from(pair(0, 100)), TaskConfig("level", horizon=2)
    assert paths_of(table, task, centre=2.4).min() == 0 > paths_of(table - 100, task, centre=2.4).min()


@pytest.mark.parametrize("shape", [stats.norm(3, 2), stats.t(4), stats.t(8), stats.laplace()])
def test_tails_beyond_the_last_quantiles_are_as_fat_as_those_before(shape):
    forecast, levels = (
        Forecast.from_quantiles(shape.ppf(QUANTILE_LEVELS).reshape(1, 1, 1, -1)),
        [0.001, 0.005, 0.01, 0.999],
    )
    np.testing.assert_allclose(forecast.at(levels).ravel(), shape.ppf(levels), rtol=0.05)


@pytest.mark.parametrize("rows", [1500, 5000])
def test_series_move_together_however_long_their_season(rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 1)).cumsum(axis=0) + rng.normal(0, 0.01, (rows, 2))
    table = pd.DataFrame(values, pd.date_range("2015", periods=rows, freq="min"), ["a", "b"])
    assert np.corrcoef(recent_ranks(Panel(table, TaskConfig("level")))[0])[0, 1] > 0.95
