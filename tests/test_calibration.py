import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from look_ahead import assert_no_look_ahead
from made_up import prices_from
from scipy import stats

from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from srvp_jax.config import ForecastConfig
from srvp_jax.forecasting.draws import uniform_draws
from srvp_jax.forecasting.forecast import DECILES, QUANTILE_LEVELS, Forecast
from srvp_jax.forecasting.paths import joint_paths
from srvp_jax.methods.calibration import Calibrated, Errors, corrected, histogram, normal_scores_of

SPREAD, FULL = ForecastConfig(), ForecastConfig(bias_trust=1, samples=500)


def gaussian(centre, width=1.0):
    return Forecast.from_quantiles(stats.norm.ppf(QUANTILE_LEVELS, centre[..., None], np.asarray(width)[..., None]))


def test_any_quantile_of_a_gaussian_and_its_inverse_are_exact():
    forecast, levels = gaussian(np.full((1, 1, 1), 1.0), 2), [0.001, 0.03, 0.55, 0.999]
    np.testing.assert_allclose(forecast.at(levels).ravel(), stats.norm.ppf(levels, 1, 2))
    np.testing.assert_allclose(forecast.normal_scores(np.array(9.0)), 4)
    np.testing.assert_allclose(forecast.p_up, stats.norm.sf(0, 1, 2))


def test_a_gaussian_takes_the_shape_of_past_errors_times_its_width():
    counts = histogram(stats.t.ppf(np.linspace(0, 1, 20001)[None, 1:-1], 4) + 0.5)
    after = corrected(gaussian(np.full((1, 1, 1), 7.0), 2), [counts], FULL)
    np.testing.assert_allclose(
        after.at(QUANTILE_LEVELS).ravel(), 7 + 2 * (stats.t.ppf(QUANTILE_LEVELS, 4) + 0.5), atol=0.02
    )


def test_a_forecast_that_was_right_keeps_its_own_shape():
    skewed = Forecast.from_quantiles(stats.lognorm.ppf(QUANTILE_LEVELS, 0.5)[None, None, None])
    outcomes = stats.lognorm.ppf(np.linspace(0, 1, 20001)[1:-1], 0.5)[:, None, None]
    scores = skewed.take([0] * len(outcomes)).normal_scores(outcomes)
    np.testing.assert_allclose(
        corrected(skewed, [histogram(scores)], FULL).at(QUANTILE_LEVELS), skewed.at(QUANTILE_LEVELS), rtol=0.01
    )


@given(st.integers(2, 60), st.integers(0, 99))
def test_the_point_stays_and_p_up_agrees_with_the_quantiles(count, seed):
    rng = np.random.default_rng(seed)
    before = gaussian(rng.normal(size=(1, 3, 2)))
    after = corrected(before, [histogram(rng.exponential(size=(3, 50)))], ForecastConfig(samples=max(count, 16)))
    np.testing.assert_allclose(after.point, before.point, atol=1e-12)
    assert (np.diff(after.at(QUANTILE_LEVELS)) >= -1e-12).all()
    below = 1 - after.p_up[..., None]
    assert np.where(after.quantiles > 0, below <= DECILES + 0.5 / count, below >= DECILES - 0.5 / count).all()


class Narrow:
    """The last value, in a band that is a third as wide as it should be."""

    def fit(self, history):
        return self

    def forecast(self, panel, origins):
        return gaussian(panel.values[origins, None].repeat(panel.task.horizon, axis=1), 1 / 3)


WALKS = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 4)).cumsum(0), pd.date_range("2010", periods=900))
WALKS = WALKS.rename(columns=str) + 500


def test_calibration_wraps_any_method():
    panel, origins = Panel(WALKS, TaskConfig("level", horizon=4)), np.arange(599, 896)
    made = Calibrated(Narrow()).fit(panel.rows(0, 600)).forecast(panel, origins)
    np.testing.assert_allclose(np.ptp(made.quantiles, axis=-1).mean((0, 2)), 2.563 * np.sqrt([1, 2, 3, 4]), rtol=0.07)
    assert_no_look_ahead(lambda: Calibrated(Narrow()), WALKS, panel.task)


def test_an_error_weighs_half_after_its_half_life():
    panel = Panel(WALKS, TaskConfig("level", horizon=1))
    *_, counts = Errors(Narrow(), SPREAD, 900).follow(histogram(np.ones((1, 1))), panel, range(125), 0)
    assert counts.sum() == pytest.approx(0.5)


def test_paths_keep_their_quantiles_and_take_the_series_correlation():
    rng, truth = np.random.default_rng(0), np.array([[1, 0.8, 0], [0.8, 1, -0.4], [0, -0.4, 1]])
    panel = Panel(prices_from(0.01 * rng.multivariate_normal(np.zeros(3), truth, 600)))
    paths = joint_paths(gaussian(np.zeros((1, 10, 3))), panel, 500)
    np.testing.assert_allclose(np.sort(paths[:, 4, 1]), stats.norm.ppf((np.arange(500) + 0.5) / 500))
    np.testing.assert_allclose(np.corrcoef(paths[:, 0].T), truth, atol=0.1)
    # Changes over five days that end a day apart share four of them.
    assert np.corrcoef(paths[:, 7:9, 0].T)[0, 1] == pytest.approx(0.8, abs=0.1)


def test_a_long_horizon_has_draws_too():
    assert uniform_draws(0, pd.Timestamp("2018"), 4, 25000).mean() == pytest.approx(0.5)


def test_draws_are_antithetic_stratified_and_keyed_by_seed_and_date():
    day = pd.Timestamp("1965-03-01")
    draws = uniform_draws(0, day, 64, 5)
    np.testing.assert_array_equal(draws[::2], 1 - draws[1::2])
    assert (np.arange(32) == np.sort((32 * draws[::2]).astype(int), axis=0).T).all()
    assert (draws != uniform_draws(1, day, 64, 5)).all()
    assert (draws != uniform_draws(0, day + pd.Timedelta(days=1), 64, 5)).all()


def test_right_forecasts_of_counts_that_are_mostly_zero_stay_as_they_are():
    def quantile(levels):
        return np.maximum(stats.norm.ppf(levels), 0)

    outcomes = quantile(np.random.default_rng(0).random((20000, 1, 1)))
    right = Forecast.from_quantiles(quantile(QUANTILE_LEVELS)[None, None, None])
    scores = normal_scores_of(right.take([0] * len(outcomes)), outcomes, np.arange(len(outcomes)))
    assert stats.kstest(scores.ravel(), "norm").statistic < 0.01
    np.testing.assert_allclose(
        corrected(right, [histogram(scores)], FULL).at(QUANTILE_LEVELS), right.at(QUANTILE_LEVELS), atol=0.05
    )


def test_a_prior_counts_as_so_many_right_forecasts():
    counts, config = histogram(np.full((30, 1, 2), 50.0)), ForecastConfig(bias_trust=1, calibration_prior=90)
    after = corrected(gaussian(np.zeros((1, 1, 2))), [counts], config)
    np.testing.assert_allclose(after.point, stats.norm.ppf(0.5 / 0.75), atol=0.01)


def test_a_stride_counts_the_errors_of_every_such_origin():
    panel, config = (
        Panel(WALKS, TaskConfig("level", horizon=4)),
        ForecastConfig(calibration_stride=3, calibration_memory=1e12),
    )
    *_, counts = Errors(Narrow(), config, 0).follow(np.zeros_like(histogram(np.ones((4, 1)))), panel, range(101), 10)
    origins = np.arange(12, 100, 3)
    scores = Narrow().forecast(panel, origins).normal_scores(panel.values[panel.future_rows(origins)])
    scores[panel.future_rows(origins) > 100] = np.nan
    np.testing.assert_allclose(counts, histogram(scores))
