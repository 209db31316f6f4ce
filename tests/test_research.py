"""A researcher's tools: weights for the loss, warm starts, latent states and TensorBoard's logs."""

import dataclasses
import shutil
import struct

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from made_up import random_prices
from tensorboardX.proto.event_pb2 import Event

import srvp_jax as srvp
from data_pipeline.covariates import SHARED
from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from srvp_jax.commands import train as train_command
from srvp_jax.methods.video.train import VideoMethod, train_on
from srvp_jax.model.layers import Mode

CONFIG = srvp.load_config("smoke").override(
    data={"loader": "memory", "test_rows": 20}, forecast={"samples": 0, "calibration_start": 20}
)
TABLE = random_prices(200, 9)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return srvp.train(CONFIG, tmp_path_factory.mktemp("run"), TABLE)


def test_the_loss_is_the_weighted_sum_with_kl_warming_up_and_compiles_nothing_new(run, tmp_path, monkeypatch, caplog):
    TABLE.to_csv(tmp_path / "prices.csv")
    flags = f"--config smoke --data {tmp_path}/prices.csv --workdir {tmp_path}/run --data.loader memory"
    flags += " --data.test_rows 20 --forecast.samples 0 --train.nll_weight 0.5 --train.kl_y_weight 2"
    flags += " --train.kl_z_weight 3 --train.residual_norm_weight 0 --train.kl_warmup_share 0.5"
    monkeypatch.setattr(train_command, "tune_process", lambda: None)
    with jax.log_compiles():
        train_command.main(flags.split())
    terms = srvp.load_run(tmp_path / "run").metrics
    warm = np.array([0.4, 0.9, 1, 1])  # Steps 5, 10, 15 and 20 follow 4, 9, 14 and 19 finished ones.
    np.testing.assert_allclose(terms.loss, 0.5 * terms.nll + warm * (2 * terms.kl_y + 3 * terms.kl_z), rtol=1e-6)
    assert not [message for message in caplog.messages if "Compiling" in message]


def test_a_term_without_weight_trains_nothing(run, tmp_path):
    """Only the likelihood reaches the decoder, and only z's KL divergence the prior."""
    start = run.model.initial_states()[0].params
    end = srvp.train(CONFIG.override(train={"nll_weight": 0, "kl_z_weight": 0}), tmp_path, TABLE).states[0].params
    unchanged = {part for part in start if jax.tree.all(jax.tree.map(np.array_equal, start[part], end[part]))}
    assert {"decoder", "prior"} <= unchanged and not {"encoder", "residual"} & unchanged


@pytest.mark.parametrize("setting", [{"kl_z_weight": -1}, {"nll_weight": np.nan}, {"kl_warmup_share": 1.5}])
def test_a_weight_that_makes_no_sense_is_refused(setting):
    with pytest.raises(UserError, match=f"--train.{next(iter(setting))}"):
        CONFIG.override(train=setting)


def warm(source, **train):
    return CONFIG.override(train={"warm_start": source, **train})


def test_a_warm_start_takes_the_weights_and_the_layout_and_resumes_without_its_source(run, tmp_path):
    source, other = shutil.copytree(run.path, tmp_path / "source"), random_prices(200, 9, seed=1)
    assert (
        srvp.train(CONFIG.override(train={"steps": 1}), tmp_path / "cold", other).renderer.layout != run.renderer.layout
    )
    started = srvp.train(warm(source, steps=1, seed=1, learning_rate=1e-12), tmp_path / "run", other)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-9), started.states[0].params, run.states[0].params
    )
    assert started.renderer.layout == run.renderer.layout and started.states[0].adam.count == 1
    shutil.rmtree(source)
    assert srvp.train(started.config.override(train={"steps": 2}), started.path).at(2).states[0].adam.count == 2


@pytest.mark.parametrize(
    ("change", "table", "message"),
    [
        (
            {"model": {"state_size": 7}},
            TABLE,
            r"model.state_size is 8 there and 7 here. The array params\.\S+ is \(1, ",
        ),
        ({}, TABLE[["A"]], "do not fit: the data have other series"),
        ({"data": {"test_rows": 21}}, TABLE, "saw dates up to 2010-09-10.*those after 2010-09-09"),
        ({"train": {"warm_start": "nowhere"}}, TABLE, "nowhere is not a run folder"),
    ],
)
def test_a_warm_start_that_does_not_fit_or_saw_the_test_span_is_refused(run, tmp_path, change, table, message):
    with pytest.raises(UserError, match=message):
        srvp.train(warm(run.path).override(**change), tmp_path, table)
    assert not list(tmp_path.glob("[!.]*"))


def test_a_backtest_refuses_folds_that_the_source_saw_and_follows_a_new_source(run, tmp_path):
    source = shutil.copytree(run.path, tmp_path / "source")
    started = srvp.train(warm(source, steps=1), tmp_path / "run", TABLE)
    with pytest.raises(UserError, match="saw dates up to 2010-09-10"):
        srvp.evaluate(started, start="2010-08-02", baselines="none", refit_every=20, workdir=tmp_path / "folds")
    method = VideoMethod(started.config, tmp_path / "folds")
    first = method.fit(Panel(TABLE[:185]))
    shutil.rmtree(source / "checkpoints" / str(run.step))
    assert method.fit(Panel(TABLE[:185])).metrics.loss[1] != first.metrics.loss[1]


def test_a_latent_state_is_the_posterior_mean_from_the_rows_up_to_its_date(run):
    states = run.latent_states()
    assert states.index.equals(run.panel.dates[9:]) and list(states) == [(0, component) for component in range(8)]
    network = nnx.merge(run.model.graph, run.states[0].params, run.states[0].statistics)
    frames = run.renderer.render(run.panel)[0, 96:101] / np.float32(255)
    encodings = network.encoder(frames, np.zeros(5, np.float32), Mode())
    y, carry = network.initial(encodings.ravel())[:8], (np.zeros(16, np.float32),) * 2
    for time, encoding in enumerate(encodings):
        carry, hidden = network.lstm(carry, encoding)
        y = y + network.residual(np.concatenate([y, network.posterior(hidden)[:8]])) if time else y
    np.testing.assert_allclose(states.loc[TABLE.index[100]], y, atol=1e-5)

    shorter = run.latent_states(TABLE.iloc[:101, ::-1], start="2010-05-20")
    pd.testing.assert_frame_equal(shorter, states["2010-05-20":"2010-05-24"], atol=1e-5, check_freq=False)
    with pytest.raises(UserError, match="10 rows"):
        run.latent_states(end="2010-01-14")


def events(folder):
    """A record is its length, a checksum, its bytes and another checksum."""
    found = []
    for path in sorted(folder.glob("tensorboard/*tfevents*")):
        data = path.read_bytes()
        while data:
            (length,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            found += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
    return sorted(found)


def test_tensorboard_has_each_metric_once_after_a_resume(run, tmp_path):
    def metrics(run):
        return sorted((*where, float(np.float32(value))) for where, value in run.metrics.stack().dropna().items())

    assert events(run.path) == metrics(run)
    crashed = shutil.copytree(run.path, tmp_path / "run")
    shutil.rmtree(crashed / "checkpoints/20")
    (theirs := crashed / "tensorboard/events.out.tfevents.1.theirs").touch()
    resumed = srvp.train(CONFIG, crashed, TABLE)
    assert events(crashed) == metrics(resumed) and theirs.exists()
    assert [step for step, name, _ in events(crashed) if name == "loss"] == [5, 10, 15, 20]


def test_covariates_are_stored_and_compared(run, tmp_path):
    dates = pd.bdate_range(TABLE.index[0], periods=210, name="date")
    known = pd.DataFrame({("day", SHARED): ["a", None, "b"] * 70, ("price", "A"): np.arange(210.0)}, dates)
    panel = Panel(TABLE, known=known, past=known[["price"]][:200])
    config = CONFIG.override(train={"steps": 1})
    stored = train_on(panel, 180, config, tmp_path).panel
    pd.testing.assert_frame_equal(stored.known, known, check_freq=False)
    pd.testing.assert_frame_equal(stored.past, panel.past, check_freq=False)
    assert srvp.train(config.override(train={"steps": 2}), tmp_path).steps[-1] == 2
    for other in Panel(TABLE), dataclasses.replace(panel, known=known.replace("a", "c")):
        with pytest.raises(UserError, match="differ in their known covariates: day"):
            train_on(other, 180, config.override(train={"steps": 2}), tmp_path)
