"""Series that start late, end early or were added after training, for the paper's model."""

import numpy as np
import pytest
from made_up import random_prices

import srvp_jax as srvp
from data_pipeline.panel import Panel
from data_pipeline.splits import split_history
from srvp_jax.methods.video.generative import Generative
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.train import train_on
from srvp_jax.training.devices import Devices

CONFIG = srvp.load_config("smoke").override(data={"loader": "memory", "test_rows": 60}, train={"steps": 10})
ORIGINS = np.arange(239, 290)


@pytest.fixture(scope="module", params=["paper", "daily", "seasonal"])
def run(request, tmp_path_factory):
    table = random_prices(300, 9)
    table.iloc[:100, 0] = table.iloc[:260, 1] = table.iloc[200:, 2] = np.nan
    task = {"target": "level" if request.param == "seasonal" else "change"}
    config = CONFIG.override(video={"encoding": request.param}, task=task)
    return train_on(Panel(table, config.task), 240, config, tmp_path_factory.mktemp("run"))


def test_a_late_series_is_forecast_from_its_first_value_on(run):
    evaluation = srvp.evaluate(run, baselines="none")
    first = evaluation.forecasts.groupby("series")["origin"].min()
    assert len(run.panel) == 300 and evaluation.failures.empty
    assert first["B"] == run.panel.dates[260 + run.config.task.first_value]
    assert (first.drop("B") == run.panel.dates[239]).all()


def test_added_series_are_forecast_and_leave_the_others_medians_alone(run):
    table = run.panel.table.assign(NEW=run.panel.table["D"] * 3)
    before, after = run.forecast(run.panel, ORIGINS), run.forecast(Panel(table, run.config.task), ORIGINS)
    if run.config.video.encoding != "daily":  # Its volatility is pooled over the series.
        np.testing.assert_allclose(after.point[..., :9], before.point, atol=1e-4)
    bands = np.ptp(after.quantiles, axis=-1).mean(axis=(0, 1))
    assert bands[9] / bands[3] == pytest.approx(1 if run.config.task.target == "change" else 3, rel=0.1)


def test_dropped_series_leave_the_rest(run):
    made = run.forecast(run.panel.select(["I", "D"]), ORIGINS)
    assert made.point.shape == (51, 10, 2) and made.finite().all()


def test_a_gap_is_not_trained_on():
    table = random_prices(100, 9)
    table.iloc[:, 4] = np.nan
    panel = Panel(table)
    model = Generative(Renderer.fit(CONFIG, panel))
    (batch,) = next(
        model.stepper(panel, split_history(panel, 0.05), Devices.for_batch(16), model.initial_states(), 0).batches
    )
    _, row, column = model.renderer.layout.cells[4]
    expected = np.ones((6, 6), bool)
    expected[2 * row : 2 * row + 2, 2 * column : 2 * column + 2] = False
    assert (batch.mask[..., 0] == expected).all()
