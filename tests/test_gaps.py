"""Gaps are not calm days, skipped dates do not shift seasons, and the daily encoding adjusts to each series."""

import numpy as np
import pandas as pd
import pytest
from made_up import prices_from, random_prices

from data_pipeline import adjustments
from data_pipeline.loading import load_panel
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.transforms import Daily, Paper, Seasonal
from srvp_jax.evaluation.evaluate import evaluate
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
