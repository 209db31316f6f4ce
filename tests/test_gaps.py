"""Gaps are not calm days, skipped dates do not shift seasons, and the daily encoding adjusts to each series."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from look_ahead import changed_after
from made_up import prices_from, random_prices

from data_pipeline import adjustments
from data_pipeline.loading import load_panel
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.transforms import Daily, Paper, Seasonal
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.evaluation.runner import Fold
from srvp_jax.methods.baselines import BASELINES
from srvp_jax.methods.baselines.walks import Garch, Har, RandomWalk

LEVELS = TaskConfig("level")


def with_gaps():
    """A has a long gap, B has ended, and C is whole. All move by 1% a day."""
    table = random_prices(1500)
    table.iloc[500:900, 0] = table.iloc[700:, 1] = np.nan
    return Panel(table)


def test_a_move_over_a_gap_is_scaled_to_one_row():
    table = prices_from(np.full((7, 1), 0.01))
    table.iloc[2:5] = np.nan
    np.testing.assert_allclose(Panel(table).moves[:, 0], [np.nan, 0.01, np.nan, np.nan, np.nan, 0.02, 0.01])


@pytest.mark.parametrize("baseline", [RandomWalk(), Har(), Garch()])
def test_walks_keep_their_width_beside_gaps(baseline):
    panel, origins = with_gaps(), np.arange(1299, 1490, 10)
    quantiles = baseline.fit(panel.rows(0, 1300)).forecast(panel, origins).quantiles
    band = (quantiles[:, 0, [0, 2], -1] - quantiles[:, 0, [0, 2], 0]).mean(axis=0)
    np.testing.assert_allclose(band, 2 * 1.2816, rtol=0.08)


@pytest.mark.parametrize("encoding", [Paper, Daily])
def test_encodings_keep_their_width_through_a_gap(encoding):
    panel = with_gaps()
    widths = encoding.fit(panel.rows(0, 1300)).widths(panel, np.arange(1500))[:, 0]
    np.testing.assert_allclose([widths[890:920, 0].mean(), widths[1300:, 2].mean()], np.sqrt(2 / np.pi), rtol=0.15)


@pytest.mark.parametrize(("frequency", "season"), [("B", 5), ("D", 7), ("h", 24)])
def test_skipped_dates_do_not_shift_a_season(frequency, season):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2015-01-05", periods=1200, freq=frequency, name="date")
    whole = pd.DataFrame({"A": 50.0 * (np.arange(1200) % season == 4) + rng.normal(size=1200)}, dates)
    table = whole.drop(rng.choice(dates[season:-1], 50, replace=False))
    mended = load_panel(table, LEVELS).table
    assert list(mended.index) == list(dates) and mended.A.count() == len(table)
    assert Seasonal.fit(Panel(mended, LEVELS)).unit[0] < 2.5
    scores = evaluate(data=table, task=LEVELS, baselines="seasonal_naive").scores()
    assert scores.mae.item() == pytest.approx(2 / np.sqrt(np.pi), rel=0.15)
    assert len(load_panel(table.abs() + 1, TaskConfig())) == len(table)


def test_rows_at_irregular_times_are_left_alone():
    times = pd.Timestamp("2015") + pd.to_timedelta(np.random.default_rng(0).integers(60, 7200, 500).cumsum(), "s")
    table = pd.DataFrame({"A": 1.0}, times)
    assert len(load_panel(table, LEVELS)) == len(table)


def test_a_planted_asymmetry_and_drift_are_found():
    rng, trend, rows = np.random.default_rng(0), np.zeros(2), []
    for shock in rng.normal(size=(6000, 2)) * np.sqrt(np.pi / 2):
        rows.append(shock * np.exp([-0.5, 0.5] * trend))
        trend += (1 - 0.5**0.1) * (rows[-1] - trend)
    np.testing.assert_allclose(np.log(adjustments.asymmetry(np.array(rows))[-1]) / trend, [-0.5, 0.5], atol=0.15)
    np.testing.assert_allclose(adjustments.excess_drift(np.tile([0.1, -0.1], (250, 1)))[-1], [0.025, -0.025])


def odd_levels():
    """Daily series near 100 with a weekly season and a noise of 3, each odd in its own way."""
    rng = np.random.default_rng(0)
    usual = 100 + 20 * np.sin(2 * np.pi * np.arange(300) / 7)[:, None] + rng.normal(0, 3, (300, 7))
    names = ["usual", "gaps", "late", "new", "ended", "wakes", "wild"]
    table = pd.DataFrame(usual, pd.date_range("2021", periods=300), names).assign(
        constant=7.0, counts=rng.poisson(0.2, 300)
    )
    table.iloc[rng.random(300) < 0.2, 1] = table.iloc[:130, 2] = table.iloc[:210, 3] = table.iloc[150:, 4] = np.nan
    table.iloc[:205, 5], table.iloc[[100, 285], 6] = 0, 1e9
    return Panel(table, TaskConfig("level", horizon=3))


@pytest.mark.parametrize("name", ["seasonal_naive", "ets", "arima", "var", "ridge", "boosting"])
def test_levels_are_forecast_as_they_come(name):
    panel, origins = odd_levels(), np.arange(199, 297)
    made = Fold(panel, origins).forecast(BASELINES[name])
    assert not made.failures and not made.broken(panel, origins)
    assert np.nanmin(made.tails) >= 0 and np.nanmin(made.point) >= 0
    assert (made.quantiles[:, :, 7] == 7).all() and (made.point[:, :, 7] == 7).all()
    # By now the series that were new or flat have a model of their own, but var leaves out those that are mostly gaps.
    series = [0, 1, 2, 6] if name == "var" else [0, 1, 2, 3, 5, 6]
    recent = made.take(range(70, 98)).take(series, 2)
    truth = 100 + 20 * np.sin(2 * np.pi * panel.future_rows(origins[70:]) / 7)
    assert (np.abs(recent.point - truth[..., None]).mean(axis=(0, 1)) < 4).all()
    assert np.ptp(recent.quantiles, axis=-1).mean(axis=(0, 1)) == pytest.approx(10, abs=6)


@pytest.mark.parametrize("name", ["ets", "ridge", "var", "har", "volatility", "garch"])
def test_a_price_that_starts_late_is_forecast_without_looking_ahead(name):
    table, origins = random_prices(400), np.arange(199, 390, 10)
    table.iloc[:210, 2] = table.iloc[:120, 1] = np.nan

    def forecast_of(table):
        return Fold(Panel(table, TaskConfig(period=1)), origins).forecast(BASELINES[name])

    made, changed = forecast_of(table), forecast_of(changed_after(table, origins[14]))
    assert not made.failures and not made.broken(Panel(table, TaskConfig(period=1)), origins)
    np.testing.assert_equal(made.take(range(15)).arrays(), changed.take(range(15)).arrays())
    np.testing.assert_allclose(np.ptp(made.quantiles[-8:, 0], axis=-1).mean(axis=0), 2 * 1.2816, rtol=0.35)


@settings(max_examples=12)
@given(rows=st.integers(2, 60), horizon=st.integers(1, 14), target=st.sampled_from(["level", "change"]), data=st.data())
def test_any_short_history_with_gaps_is_forecast(rows, horizon, target, data):
    task = TaskConfig(target, period=1, horizon=horizon, season=4)
    table = random_prices(rows + horizon + 1, 2, rows).round(data.draw(st.sampled_from([0, 4])))
    table.iloc[data.draw(st.lists(st.integers(0, rows), max_size=rows)), 1] = np.nan
    panel, origins = Panel(table, task), np.array([rows - 1, rows])
    for name in {"seasonal_naive", "ets", "arima", "var", "ridge", "random_walk", "volatility"}:
        if target in BASELINES[name].targets:
            made = Fold(panel, origins).forecast(BASELINES[name])
            assert not made.failures and not made.broken(panel, origins), name
            assert np.nanmax(np.abs(made.quantiles)) < 1000, name


def test_a_stand_in_is_named(caplog):
    logging.getLogger("srvp_jax").addHandler(caplog.handler)
    with caplog.at_level("INFO", "srvp_jax"):
        evaluate(data=random_prices().assign(B=5.0), baselines="garch,up")
    logging.getLogger("srvp_jax").removeHandler(caplog.handler)
    assert "garch cannot be fitted to B" in caplog.text and "up cannot" not in caplog.text
