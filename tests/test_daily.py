"""configs/daily.py: the quantile network as a correction to the volatility baseline."""

import numpy as np
import pytest
from look_ahead import assert_no_look_ahead
from made_up import prices_from, random_prices

import srvp_jax as srvp
from data_pipeline.panel import Panel
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS
from srvp_jax.methods.baselines import BASELINES
from srvp_jax.methods.video.models import model_of
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.train import VideoMethod

CONFIG = srvp.load_config("daily").override(model={"members": 1}, train={"steps": 10})
BAND = 2 * 1.2816
"""Of daily moves of 1%."""


def test_untrained_it_is_the_volatility_baseline():
    panel, origins = Panel(random_prices(400)), np.arange(299, 390, 30)
    model = model_of(Renderer.fit(CONFIG, panel.rows(0, 300)))
    untrained = model.forecasters(model.initial_states())[0].forecast(panel, origins)
    baseline = BASELINES["volatility"].fit(panel.rows(0, 300)).forecast(panel, origins)
    np.testing.assert_allclose(untrained.at(QUANTILE_LEVELS), baseline.at(QUANTILE_LEVELS), atol=1e-4)


def test_it_does_not_look_ahead(tmp_path_factory):
    assert_no_look_ahead(lambda: VideoMethod(CONFIG, tmp_path_factory.mktemp("fold")))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """All move by 1% a day. B starts in the test span, and C is pegged until then."""
    returns = np.random.default_rng(0).normal(0, 0.01, (900, 3))
    returns[:780, 2] = 0
    table = prices_from(returns)
    table.iloc[:780, 1] = np.nan
    return srvp.train(CONFIG, tmp_path_factory.mktemp("daily"), table)


def test_a_late_price_and_a_broken_peg_get_bands_that_fit(run):
    first = srvp.forecast(run).query("step == 1")
    np.testing.assert_allclose(first["q90"] - first["q10"], BAND, rtol=0.35)
    assert srvp.evaluate(run, baselines="none").failures.empty


def test_its_predicted_frames_show_next_to_no_return(run):
    true, predicted = srvp.evaluate(run, baselines="none").video(run.name, 880)
    shown = run.renderer.heatmap.mask[..., 0]
    assert np.abs(predicted[5:, ..., 0][:, shown] - 127.5).max() < 10 < true[5:, ..., 0][:, shown].std()


def test_a_price_that_starts_after_training_gets_no_drift_and_leaves_the_others_alone(tmp_path):
    table = prices_from(np.random.default_rng(0).normal(0, 0.01, (700, 3)))
    table.iloc[:580, 2] = np.nan
    rows = srvp.evaluate(srvp.train(CONFIG, tmp_path, table), baselines="none").forecasts.query("step == 10")
    assert rows["point"].abs().max() < 1.5
    bands = (rows["q90"] - rows["q10"]).groupby(rows["series"]).agg(["min", "max"]).loc[["A", "B"]]
    np.testing.assert_allclose(bands, BAND * 5**0.5, rtol=0.35)


def test_after_a_fall_the_bands_of_prices_widen_with_the_step(run):
    table = run.panel.table.copy()
    table.iloc[-1] *= 2 / 3
    prices = srvp.forecast(run, table, levels=True).set_index(["step", "series"])
    assert ((prices["q90"] - prices["q10"]).unstack().loc[:5].diff().dropna() > 0).all(axis=None)
