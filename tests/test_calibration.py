import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import prices_from
from scipy import stats

from data_pipeline.panel import Panel
from srvp_jax.config import ForecastConfig
from srvp_jax.forecasting.draws import uniform_draws
from srvp_jax.forecasting.forecast import DECILES, Forecast
from srvp_jax.methods.calibration import Claim, Errors, move_together

SPREAD, FULL = ForecastConfig(), ForecastConfig(bias_trust=1)


def calibrated(samples, errors, config, width=1.0):
    return errors.reshape(samples, Claim.of(samples, np.full(samples.shape[1:], width), 0), config)


def test_samples_take_the_shape_of_past_errors_times_the_width():
    errors = Errors.none(1).after(stats.t.ppf(np.linspace(0, 1, 20001)[None, 1:-1], 4) + 0.5, FULL)
    samples = np.random.default_rng(0).normal(7, 0.01, (500, 1, 1))
    quantiles = Forecast.from_samples([calibrated(samples, errors, FULL, 2)]).quantiles
    np.testing.assert_allclose(quantiles.ravel(), 7 + 2 * (stats.t.ppf(DECILES, 4) + 0.5), atol=0.01)


@given(st.integers(2, 60), st.integers(0, 99))
def test_the_point_and_the_ranks_stay_and_p_up_agrees_with_the_quantiles(count, seed):
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=(count, 3, 2))
    after = calibrated(samples, Errors.none(3).after(rng.exponential(size=(3, 50)), SPREAD), SPREAD)
    forecast = Forecast.from_samples([after])
    np.testing.assert_allclose(forecast.point[0], np.median(samples, axis=0), atol=1e-12)
    np.testing.assert_array_equal(after.argsort(axis=0), samples.argsort(axis=0))
    assert (np.diff(forecast.quantiles) >= 0).all()
    below = 1 - forecast.p_up[..., None]
    assert np.where(forecast.quantiles > 0, below <= DECILES + 0.5 / count, below >= DECILES - 0.5 / count).all()


def test_paths_keep_their_quantiles_and_take_the_series_correlation():
    rng, truth = np.random.default_rng(0), np.array([[1, 0.8, 0], [0.8, 1, -0.4], [0, -0.4, 1]])
    panel = Panel(prices_from(0.01 * rng.multivariate_normal(np.zeros(3), truth, 600)))
    samples = rng.normal(size=(500, 1, 1)) * np.ones((10, 3))
    paths = move_together(samples, panel)
    np.testing.assert_array_equal(np.sort(paths, axis=0), np.sort(samples, axis=0))
    np.testing.assert_allclose(np.corrcoef(paths[:, 0].T), truth, atol=0.1)
    # Changes over five days that end a day apart share four of them.
    assert np.corrcoef(paths[:, 7:9, 0].T)[0, 1] == pytest.approx(0.8, abs=0.1)


def test_a_long_horizon_has_draws_too():
    assert uniform_draws(0, pd.Timestamp("2018"), 4, 25000).mean() == pytest.approx(0.5)


def test_an_error_weighs_half_after_its_half_life():
    errors = Errors.none(1).after(np.ones((1, 1)), SPREAD)
    for _ in range(int(SPREAD.calibration_memory)):
        errors = errors.after(np.full((1, 1), np.nan), SPREAD)
    assert errors.counts.sum() == pytest.approx(0.5)


def test_draws_are_antithetic_stratified_and_keyed_by_seed_and_date():
    day = pd.Timestamp("1965-03-01")
    draws = uniform_draws(0, day, 64, 5)
    np.testing.assert_array_equal(draws[::2], 1 - draws[1::2])
    assert (np.arange(32) == np.sort((32 * draws[::2]).astype(int), axis=0).T).all()
    assert (draws != uniform_draws(1, day, 64, 5)).all()
    assert (draws != uniform_draws(0, day + pd.Timedelta(days=1), 64, 5)).all()
