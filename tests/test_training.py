"""Runs: resuming, refusing, forecasting, learning."""

import json
import os
import shutil
import signal
import tempfile
import threading
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from look_ahead import assert_forecasts_ignore_the_future
from made_up import prices_from, random_prices
from scipy import stats

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from srvp_jax.config import PRESETS, load_config
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.forecasting.forecast import DECILES, Forecast
from srvp_jax.methods.video.folder import RunFolder
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.run import Run
from srvp_jax.methods.video.sampler import Sampler
from srvp_jax.methods.video.train import train
from srvp_jax.training import loop, stepper
from srvp_jax.variants import VARIANTS

CONFIG = load_config("smoke").override(data={"loader": "memory", "test_rows": 20}, forecast={"calibration_start": 20})
TABLE = random_prices(200, 9)
ORIGINS = np.arange(179, 190)


def weights(path, step):
    return jax.tree.leaves(Run(path, step).states)


def files(path):
    return {file: file.read_bytes() for file in path.rglob("[!.]*") if file.is_file()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(CONFIG, tmp_path_factory.mktemp("run"), TABLE)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.path, tmp_path / "moved")


def before_step(monkeypatch, number, action):
    hyper_at = stepper.hyper_at

    def hooked(config, step, *rest):
        hyper = hyper_at(config, step, *rest)
        return (action(hyper) or hyper) if step == number else hyper

    monkeypatch.setattr(stepper, "hyper_at", hooked)


def crash(hyper):
    raise KeyboardInterrupt


@pytest.mark.parametrize(("action", "saved"), [(crash, 10), (lambda _: os.kill(os.getpid(), signal.SIGINT), 17)])
def test_a_stopped_run_ends_like_an_unbroken_one(run, tmp_path, monkeypatch, action, saved):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_step(patch, 16, action)
        train(CONFIG, tmp_path, TABLE)
    assert Run(tmp_path).steps[-1] == saved
    resumed = train(CONFIG, tmp_path, TABLE)
    np.testing.assert_equal(weights(tmp_path, 20), weights(run.path, 20))
    lines = [[line | {"clips_per_second": 0} for line in RunFolder(r.path).metrics()] for r in (run, resumed)]
    assert lines[0] == lines[1]


def in_validation(monkeypatch, number, action):
    """`action` gets the futures of that validation, counted from 1."""
    futures, calls = Sampler.futures, iter(range(1, 100))

    def hooked(*args):
        return action(futures(*args)) if next(calls) == number else futures(*args)

    monkeypatch.setattr(Sampler, "futures", hooked)


def exhaust(_):
    raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 GiB")


def interrupt(_):
    signal.raise_signal(signal.SIGINT)
    pytest.fail("The validation went on.")


@pytest.mark.parametrize(
    ("number", "action", "error", "message"),
    [
        (1, exhaust, UserError, "step 10 is saved, and its validation"),
        (2, exhaust, UserError, "step 20 is saved, and its validation"),
        (2, interrupt, KeyboardInterrupt, None),
    ],
)
def test_a_checkpoint_outlives_its_validation(run, tmp_path, monkeypatch, number, action, error, message):
    with monkeypatch.context() as patch, pytest.raises(error, match=message):
        in_validation(patch, number, action)
        train(CONFIG, tmp_path, TABLE)
    assert Run(tmp_path).steps[-1] == 10 * number
    resumed = train(CONFIG, tmp_path, TABLE)
    lines = [[line | {"clips_per_second": 0} for line in RunFolder(r.path).metrics()] for r in (run, resumed)]
    assert lines[0] == lines[1] and resumed.step == run.step


def test_a_stop_does_not_wait_for_a_long_step(run, tmp_path, monkeypatch):
    take, released = stepper.Stepper.__call__, threading.Event()

    def slow(self):
        metrics = take(self)
        if self.step == 13:
            time.sleep(0.2)
        if self.step == 14:
            os.kill(os.getpid(), signal.SIGINT)
            released.wait(30)
        return metrics

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "LONG_STEP", 0.1)
        patch.setattr(stepper.Stepper, "__call__", slow)
        train(CONFIG, tmp_path, TABLE)
    released.set()
    assert Run(tmp_path).steps == [10, 13]
    train(CONFIG, tmp_path, TABLE)
    np.testing.assert_equal(weights(tmp_path, 20), weights(run.path, 20))


def test_validation_takes_every_origin_of_a_small_panel_and_few_of_a_large_one(tmp_path, monkeypatch):
    counts = []

    def futures(self, video, dates, origins, samples):
        counts.append((len(origins), video.shape[1]))
        return (np.full((samples, 10, len(video), 9, 1), 127.5) for _ in origins)

    monkeypatch.setattr(Sampler, "futures", futures)
    config = CONFIG.override(train={"steps": 1}, forecast={"samples": 0}, data={"validation_share": 0.5})
    tables = [random_prices(rows, 9) for rows in (420, 2020, 20020)]
    runs = [train(config, tmp_path / str(len(table)), table) for table in tables]
    assert [origins for origins, _ in counts] == [191, 512, 512] and counts[2][1] <= 512 * 5

    # Mid grey forecasts no change. Calibrated, it has the loss of the true deciles; raw, its absolute error.
    assert runs[0].metrics.validation_ql[1] == pytest.approx(2 * stats.norm.pdf(stats.norm.ppf(DECILES)).mean(), 0.03)
    raw = train(config.override(forecast={"calibrate": False}), tmp_path / "raw", tables[0])
    changes = (100 * tables[0].pct_change(5)).to_numpy()
    errors = np.abs([changes[origin + 1 : origin + 11] for origin in range(199, 390)])
    assert raw.metrics.validation_ql[1] == pytest.approx((errors / changes[5:200].std(axis=0)).mean())

    # A score from all origins cannot be compared with one from a draw.
    (runs[1].path / "metrics.jsonl").write_text('{"step": 1, "validation_ql": 0.0}\n')
    longer = train(config.override(train={"steps": 2}), runs[1].path, tables[1])
    assert list(longer.metrics.validation_ql) == [runs[1].metrics.validation_ql[1]] * 2


def test_more_steps_carry_on_and_keep_the_best_the_latest_and_five_spread(copy):
    longer = train(CONFIG.override(train={"steps": 100, "log_every": 20}), copy, TABLE)
    assert list(longer.metrics.loss.dropna().index) == [5, 10, 15, 20, 40, 60, 80, 100]
    assert longer.step == longer.metrics.validation_ql.idxmin()
    assert set(longer.steps) == {20, 40, 60, 80, 100, longer.step}


@pytest.mark.parametrize(
    ("change", "table", "named"),
    [
        ({"model": {"state_size": 7}}, TABLE, "model.state_size is 8 there and 7 here"),
        ({"train": {"seed": 1}}, TABLE, "train.seed"),
        ({"train": {"steps": 5}}, TABLE, "train.steps"),
        ({"data": {"test_rows": 30}}, TABLE, "test span"),
        ({}, TABLE * 2, "checksum"),
        ({}, TABLE[:-1], "199 rows"),
        ({}, TABLE.rename(columns={"A": "Z"}), "series: A, B.* there and Z, B"),
    ],
)
def test_another_run_is_never_overwritten(run, change, table, named):
    before = files(run.path)
    with pytest.raises(UserError, match=named):
        train(CONFIG.override(**change), run.path, table)
    assert files(run.path) == before


def test_stored_forecasts_go_with_the_weights_that_made_them(run, copy):
    shutil.rmtree(copy / "checkpoints")
    other = train(CONFIG, copy, random_prices(200, 9, seed=1))
    assert not np.allclose(other.forecast(other.panel, ORIGINS).point, run.forecast(run.panel, ORIGINS).point)


def test_another_tools_run_folder_is_left_alone(tmp_path):
    (tmp_path / "run.json").write_text('{"experiment": "theirs"}')
    with pytest.raises(UserError, match="not ours"):
        train(CONFIG, tmp_path, TABLE)
    assert list(files(tmp_path).values()) == [b'{"experiment": "theirs"}']


def test_overrides_take_their_fields_types():
    changed = CONFIG.override(layout={"groups": ["A,B"]}, data={"end": "2018-12-31", "source": Path("a.csv")})
    assert (changed.layout.groups, changed.data.end.year, changed.data.source) == (("A,B",), 2018, "a.csv")
    for section, field, value in ("data", "loader", "disk"), ("train", "clip_norm", np.inf), ("train", "stpes", 1):
        with pytest.raises(UserError, match=f"{section}.{field}"):
            CONFIG.override(**{section: {field: value}})


def test_bfloat16_follows_float32(run, tmp_path):
    half = train(CONFIG.override(train={"precision": "bfloat16"}), tmp_path, TABLE)
    assert (half.metrics.loss != run.metrics.loss).all()
    np.testing.assert_allclose(half.metrics.loss, run.metrics.loss, rtol=0.02)
    assert all(leaf.dtype in (np.float32, np.int32) for leaf in weights(tmp_path, 20))


def test_a_season_longer_than_the_window(tmp_path):
    weekly = TABLE.set_axis(pd.date_range("2010-01-03", periods=200, freq="W")) - 100
    config = CONFIG.override(
        task={"target": "level"}, video={"encoding": "seasonal"}, forecast={"calibration_start": 500}
    )
    seasonal = train(config, tmp_path, weekly)
    assert seasonal.renderer.transform.season == 52
    assert np.isfinite(seasonal.forecast(seasonal.panel, ORIGINS).quantiles).all()


def test_a_folder_of_other_files_or_in_use_is_refused(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(UserError, match="Another process"):
        train(CONFIG, tmp_path, TABLE)
    (tmp_path / "data.parquet").write_text("mine")
    with pytest.raises(UserError, match="holds files but no run"):
        train(CONFIG, tmp_path, TABLE)
    assert (tmp_path / "data.parquet").read_text() == "mine"


@pytest.mark.parametrize("step", [12, 19, None], ids=["the loss", "only the weights", "only the forecasts"])
def test_what_is_not_finite_leaves_the_last_good_checkpoint(run, tmp_path, monkeypatch, step):
    if step:
        before_step(monkeypatch, step, lambda hyper: hyper._replace(learning_rate=np.asarray(np.nan, np.float32)))
    else:
        in_validation(monkeypatch, 2, lambda futures: (tiles * np.nan for tiles in futures))
    with pytest.raises(UserError, match=r"stopped being finite.*step 10"):
        train(CONFIG, tmp_path, TABLE)
    assert Run(tmp_path).steps == [10]
    np.testing.assert_equal(weights(tmp_path, 10), weights(run.path, 10))


def test_a_device_out_of_memory_says_what_to_do(tmp_path, monkeypatch):
    before_step(monkeypatch, 3, exhaust)
    with pytest.raises(UserError, match=r"Lower --train\.batch_size"):
        train(CONFIG, tmp_path, TABLE)


def test_a_step_that_cannot_fit_a_cpus_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(stepper, "host_memory", lambda: 1000)
    with pytest.raises(UserError, match=r"a step needs.*quick\.py"):
        train(CONFIG, tmp_path, TABLE)


def test_a_newer_format_is_named(copy):
    (copy / "run.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(UserError, match=r"format 3.*Upgrade"):
        Run(copy)


def test_an_origins_forecast_is_the_same_stored_or_not_alone_or_not_in_any_column_order(run, copy, monkeypatch):
    stored = run.forecast(run.panel, ORIGINS)
    (copy / "forecasts.npz").write_bytes(b"damaged")
    monkeypatch.chdir(copy.parent)
    alone = Run("moved").forecast(Panel(TABLE.iloc[:187, ::-1]), np.array([186]))
    np.testing.assert_allclose(alone.quantiles[0, :, ::-1], stored.quantiles[7], atol=1e-4)


def test_calibration_leaves_the_point_alone(run):
    raw = Forecast.from_samples(run.forecaster.forecaster.samples(run.panel, ORIGINS))
    calibrated = run.forecast(run.panel, ORIGINS)
    np.testing.assert_allclose(calibrated.point, raw.point, atol=1e-12)
    assert np.abs(calibrated.quantiles - raw.quantiles).mean() > 0.1


DAILY = CONFIG.override(
    video={"encoding": "daily"}, forecast=vars(load_config("daily_srvp").forecast) | {"samples": 16}
)


@pytest.mark.parametrize(
    "config", [*(variant(CONFIG) for variant in VARIANTS.values()), DAILY], ids=[*VARIANTS, "daily"]
)
def test_no_look_ahead(config):
    table = TABLE if config.model.shared else TABLE.iloc[:, :2]

    def forecast_of(table):
        with tempfile.TemporaryDirectory() as folder:
            return train(config.override(train={"steps": 10}), folder, table).forecast(Panel(table), ORIGINS)

    assert_forecasts_ignore_the_future(forecast_of, table, ORIGINS)


@pytest.mark.parametrize("path", sorted(PRESETS.glob("*.py")), ids=lambda path: path.stem)
def test_every_preset_makes_frames_that_its_stages_can_halve(path):
    config = load_config(path)
    for series in 1, 2, 10:
        renderer = Renderer.fit(config, Panel(random_prices(120, series), config.task))
        assert all(side % config.model.smallest_frame == 0 for side in renderer.backbone.frame[:2])
        assert renderer.heatmap.mask.any(axis=(1, 2, 3)).all()


def test_a_run_of_format_1_still_opens_and_forecasts_the_same(tmp_path):
    stored = Run(Path(__file__).parent / "data/run_format_1")
    origins = np.arange(len(stored.history) - 1, len(stored.panel) - 10)
    expected = np.load(stored.path / "forecasts.npz")
    np.testing.assert_allclose(
        stored.forecaster.forecast(stored.panel, origins).quantiles, expected["quantiles"], atol=0.02
    )
    assert list(stored.metrics.index) == [5, 10]


def skill_at_step_one(folder, follows):
    """B's sign accuracy over the random walk's, where B's return is, or is not, A's of the day before."""
    returns = np.random.default_rng(0).normal(0, 0.006, (6000, 2))
    if follows:
        returns[1:, 1] = returns[:-1, 0]
    config = load_config("quick").override(data={"loader": "memory", "test_rows": 1000}, forecast={"samples": 16})
    scores = evaluate(train(config, folder / "run", prices_from(returns)), baselines="random_walk").scores(
        ["series", "step"]
    )
    return scores.sign_10["run", 1, "B"] - scores.sign_10["random_walk", 1, "B"]


def test_it_learns_a_lead_that_is_there(tmp_path):
    assert (skill := skill_at_step_one(tmp_path, follows=True)) >= 0.05, skill


def test_it_finds_no_lead_in_independent_series(tmp_path):
    assert (skill := skill_at_step_one(tmp_path, follows=False)) <= 0.02, skill
