"""Prices that are flat and then move, and the guard against forecasts that are not finite."""

import numpy as np
import pandas as pd
import pytest
from made_up import prices_from, random_prices

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.transforms import Daily, Paper, Seasonal
from srvp_jax import forecast, load_config, train
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.forecasting.forecast import QUANTILE_COLUMNS, Forecast
from srvp_jax.methods.baselines import BASELINES, Garch

MEAN_SIZE, BAND = np.sqrt(2 / np.pi), 2 * 1.2816
"""Of daily moves of 1%."""


def peg_breaks(calm=0.0):
    """All move by 1% a day, but C by only `calm` of that until row 780."""
    returns = np.random.default_rng(0).normal(0, 0.01, (900, 3))
    returns[:780, 2] *= calm
    return prices_from(returns)


@pytest.mark.parametrize("calm", [0, 1e-5, 1e-2])
@pytest.mark.parametrize("fitted", [680, 860])
@pytest.mark.parametrize("encoding", [Daily, Paper])
def test_widths_fit_the_moves_after_a_peg_breaks_and_the_other_series_keep_theirs(encoding, fitted, calm):
    panel = Panel(peg_breaks(calm))
    widths = encoding.fit(panel.rows(0, fitted)).widths(panel, np.arange(900))
    before, after = (np.mean([widths[first + i][0] for i in range(20)], axis=0) for first in (700, 880))
    np.testing.assert_allclose([*before[:2], *after], MEAN_SIZE, rtol=0.35)
    assert before[2] < 0.05


def test_the_seasonal_width_follows_a_level_that_starts_to_move():
    panel = Panel(peg_breaks(), TaskConfig("level", season=5))
    encoding = Seasonal.fit(panel.rows(0, 680))
    departures = np.abs(encoding.encode(panel)[860:, 2, 0] * encoding.unit[2])
    assert encoding.widths(panel, np.array([899]))[0, 0, 2] == pytest.approx(departures.mean(), rel=0.35)


@pytest.mark.parametrize("calm", [0, 1e-2])
@pytest.mark.parametrize("name", ["random_walk", "har", "volatility", "garch", "var", "ridge", "boosting"])
def test_baselines_fit_the_moves_after_a_peg_breaks(name, calm):
    panel = Panel(peg_breaks(calm), TaskConfig(period=1))
    made = BASELINES[name].fit(panel.rows(0, 720)).forecast(panel, np.arange(850, 890))
    np.testing.assert_allclose(np.ptp(made.quantiles[:, 0], axis=-1).mean(axis=0), BAND, rtol=0.25)


def test_daily_forecasts_a_broken_peg(tmp_path):
    config = load_config("smoke").override(
        data={"loader": "memory"}, video={"encoding": "daily"}, forecast=vars(load_config("daily_srvp").forecast)
    )
    run = train(config.override(train={"steps": 5}), tmp_path / "run", peg_breaks())
    first = forecast(run).query("step == 1")
    np.testing.assert_allclose(first["q90"] - first["q10"], BAND, rtol=0.35)
    evaluation = evaluate(run, baselines="none")
    assert evaluation.failures.empty and evaluation.scores("series")["coverage"].between(0.7, 0.92).all()


def test_what_a_baseline_failed_on_is_not_written(tmp_path, monkeypatch):
    learn = Garch.learn
    monkeypatch.setattr(
        Garch, "learn", lambda self, history: {"A": learn, "B": learn}[history.series[0]](self, history)
    )
    evaluation = evaluate(data=random_prices() + 2, baselines="garch,random_walk")
    evaluation.save(tmp_path)
    written = pd.read_parquet(tmp_path / "forecasts.parquet")
    assert np.isfinite(written[["point", "p_up", *QUANTILE_COLUMNS]]).all(axis=None)
    assert written.groupby("method")["series"].nunique().to_dict() == {"garch": 2, "random_walk": 3}
    with pytest.raises(UserError, match=r"Every method failed.*KeyError"):
        evaluate(data=random_prices()[["C"]] + 2, baselines="garch").save(tmp_path / "nothing")


def test_an_outlook_that_is_not_finite_is_refused():
    samples = np.zeros((4, 10, 3))
    samples[:, 3, 1] = np.nan
    with pytest.raises(UserError, match="forecasts of B are not finite"):
        Forecast.from_samples([samples]).to_frame(Panel(peg_breaks()), np.array([100]))
