"""The trainer's features with series.py, whose network is not SRVP."""

import os
import signal

import jax
import numpy as np
import pandas as pd
import pytest
from test_devices import launch
from test_research import events
from test_training import before_step

import srvp_jax as srvp

NOISE = np.random.default_rng(0).normal(size=(600, 5))
TABLE = pd.DataFrame(
    100 + 20 * np.sin(np.arange(600)[:, None] * np.pi / 12 + np.arange(5)) + NOISE,
    pd.date_range("2015-01-01", periods=600, freq="h", name="date"),
    ["A", "B", "C", "D", "warmth"],
).round(2)
SETTINGS = {
    "data": {"test_rows": 10, "past": "warmth"},
    "task": {"horizon": 4},
    "model": {"state_size": 8, "dynamics_width": 8, "members": 2},
    "train": {"steps": 40, "batch_size": 32, "log_every": 10, "checkpoint_every": 20},
    "forecast": {"samples": 0},
}
CONFIG = srvp.load_config("series").override(**SETTINGS | {"data": {"test_rows": 10, "past": ["warmth"]}})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return srvp.train(CONFIG, tmp_path_factory.mktemp("run"), TABLE)


def test_a_stopped_run_resumes_from_its_stored_covariates_and_logs_each_step_once(run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_step(patch, 26, lambda _: os.kill(os.getpid(), signal.SIGINT))
        srvp.train(CONFIG, tmp_path, TABLE)
    assert srvp.load_run(tmp_path).steps == [20, 27]
    resumed = srvp.train(CONFIG, tmp_path)
    np.testing.assert_equal(jax.tree.leaves(resumed.at(40).states), jax.tree.leaves(run.at(40).states))
    whole, broken = ([event for event in events(r.path) if event[1] == "pinball"] for r in (run, resumed))
    assert whole == broken and len(whole) == 4


def test_without_dropout_two_devices_train_like_one(tmp_path):
    """Each device draws its own masks, so none is drawn here."""
    code = "from srvp_jax.model import quantiles; quantiles.FORGET = 0; from srvp_jax.commands import main; main()"
    TABLE.to_csv(tmp_path / "data.csv")
    flags = [f"--{section}.{name}={value}" for section, own in SETTINGS.items() for name, value in own.items()]
    flags += ["--config", "series", "--data", tmp_path / "data.csv", "--model.dropout", 0]
    for devices in 1, 2:
        launch("-c", code, "train", *flags, "--workdir", tmp_path / str(devices), devices=devices)
    one, two = (srvp.load_run(tmp_path / name).metrics[["loss", "gradient_norm", "validation_ql"]] for name in "12")
    np.testing.assert_allclose(two, one, rtol=1e-3)


def test_a_warm_start_begins_where_the_other_run_ended(run, tmp_path):
    warm = srvp.train(CONFIG.override(train={"warm_start": run.path, "steps": 10}), tmp_path, TABLE)
    assert warm.metrics.loss[10] < (run.metrics.loss[10] + run.metrics.loss[40]) / 2 < run.metrics.loss[10]


def test_a_weight_for_a_term_that_its_loss_lacks_is_refused():
    for name in "kl_warmup_share", *(f"{term}_weight" for term in CONFIG.train.loss_weights(0)):
        with pytest.raises(srvp.UserError, match=f"Only SRVP has --train.{name}"):
            CONFIG.override(train={name: 0.1})


def test_the_values_that_stored_runs_hold_for_srvps_settings_are_accepted():
    model = {"depths": (2, 2, 3, 3), "noise_size": 50, "inference_width": 256, "obs_scale": 0.8}
    train = {"run_length": 4, "decoded_frames": None, "kl_warmup_share": 0.0}
    assert CONFIG.override(video={"size": 64}, model=model, train=train, forecast={"validation_samples": 16}) == CONFIG


def test_each_series_has_a_latent_state_that_later_rows_leave_alone(run):
    states, earlier = run.latent_states(start="2015-01-10"), run.latent_states(TABLE[:300], start="2015-01-10")
    assert list(states) == [(name, component) for name in "ABCD" for component in range(8)]
    assert earlier.index[-1] == TABLE.index[299] and (earlier.std() > 0).all()
    np.testing.assert_allclose(earlier, states.loc[earlier.index], atol=1e-6)


def test_a_run_keeps_its_covariates_beside_one_without(tmp_path):
    rng, dates = np.random.default_rng(0), pd.date_range("2021", periods=300)
    table = pd.DataFrame({"price": rng.normal(size=300)}, dates).eval("sales = 50 + 5 * price")
    config = srvp.load_config("series").override(task={"horizon": 2}, model={"members": 1}, train={"steps": 4})
    runs = [
        srvp.train(config.override(data={"tickers": ["sales"], "known": known}), tmp_path / name, table)
        for name, known in [("without", []), ("with", ["price"])]
    ]
    alone = srvp.evaluate(runs[1], baselines="ridge").scores()["ql"]
    for data in None, table:
        pd.testing.assert_series_equal(srvp.evaluate(runs, data, baselines="ridge").scores()["ql"][1:], alone)
