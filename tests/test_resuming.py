"""What a stored run keeps when presets, data, code and libraries change around it, and what is never deleted."""

import importlib.metadata
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up import random_prices

import srvp_jax
from data_pipeline import sources
from data_pipeline.errors import UserError
from srvp_jax.commands import demo as demo_command
from srvp_jax.commands import study as study_command
from srvp_jax.commands import train as train_command
from srvp_jax.config import PRESETS, load_config
from srvp_jax.evaluation import study as study_module
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.methods.video.folder import RunFolder
from srvp_jax.methods.video.run import Run
from srvp_jax.methods.video.sampled import SampledForecaster
from srvp_jax.methods.video.train import train
from srvp_jax.variants import VARIANTS

ROOT = Path(srvp_jax.__file__).parent.parent
RELEASED = Path(__file__).parent / "data/run_format_1"
TABLE = random_prices(200, 9)
FLAGS = "--data.loader memory --data.test_rows 20 --forecast.calibration_start 20"
ORIGINAL = f"--config smoke --data prices.csv {FLAGS}"
OWN = """
from srvp_jax.config import load_config
def get_config():
    return load_config("smoke").override(data={"source": "prices.csv"}, train={"clip_norm": %s})
"""


def srvp(command, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(command, "tune_process", lambda: None)
        command.main(text.split())


def described(path="runs/smoke"):
    return json.loads(Path(path, "run.json").read_text())


def stop_at_ten(path="runs/smoke"):
    shutil.rmtree(Path(path, "checkpoints/20"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        TABLE.to_csv("prices.csv")
        srvp(train_command, ORIGINAL)
    return folder


@pytest.fixture
def here(finished, tmp_path, monkeypatch):
    """A working directory in which ORIGINAL has run."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "here"))
    return tmp_path / "here"


@pytest.fixture
def retune(monkeypatch):
    """Once called, every preset has other settings."""
    run_path = runpy.run_path

    def retuned(path):
        config = run_path(path)["get_config"]()
        if Path(path).parent == PRESETS:
            tuned = {"steps": 15, "learning_rate": 0.123, "batch_size": 8}
            config = config.override(train=tuned, model={"obs_scale": 0.5}, data={"validation_share": 0.2})
        return {"get_config": lambda: config}

    return lambda: monkeypatch.setattr(runpy, "run_path", retuned)


def test_the_original_command_resumes_after_its_preset_has_changed(here, finished, retune, capfd, caplog):
    stop_at_ten()
    retune()
    srvp(train_command, ORIGINAL)
    resumed, unbroken = Run("runs/smoke"), Run(finished / "runs/smoke")
    assert resumed.config == unbroken.config
    assert resumed.metrics.validation_ql.equals(unbroken.metrics.validation_ql)
    assert "train.steps is 20 (not 15)" in caplog.text + capfd.readouterr().err


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("--train.learning_rate 0.123", r"learning_rate is \S+ there and 0.123 here\. Give"),
        ("--model.no_shared", r"model.shared is True there and False here\. Give"),
        ("--data other.csv", "alone: the data differ in their checksum"),
        ("--config quick_shuffled --workdir runs/smoke", "layout.kind is grid there"),
    ],
)
def test_what_is_typed_still_conflicts(here, retune, typed, named):
    (TABLE * 2).to_csv("other.csv")
    before = described()
    retune()
    with pytest.raises(UserError, match=named):
        srvp(train_command, f"{ORIGINAL} {typed}")
    assert described() == before


def test_a_file_is_compared_only_while_it_is_named_and_there(here):
    TABLE[:-1].to_csv("prices.csv")
    with pytest.raises(UserError, match="199 rows"):
        srvp(train_command, ORIGINAL)
    srvp(train_command, "--workdir runs/smoke")
    os.remove("prices.csv")
    srvp(train_command, f"{ORIGINAL} --train.steps 21")
    assert Run("runs/smoke").steps[-1] == 21 and len(Run("runs/smoke").panel) == 200


@pytest.mark.parametrize("recorded", [True, False])
def test_an_own_config_outlives_its_preset_but_not_an_edit(here, retune, recorded):
    Path("own.py").write_text(OWN % described()["config"]["train"]["clip_norm"])
    command = f"--config own.py --workdir runs/smoke {FLAGS}"
    srvp(train_command, command)
    if not recorded:
        Path("runs/smoke/run.json").write_text(json.dumps(described() | {"config_name": None}))
    retune()
    srvp(train_command, command)
    Path("own.py").write_text(OWN % 7)
    with pytest.raises(UserError, match=r"clip_norm is \S+ there and 7"):
        srvp(train_command, command)


def test_a_run_of_the_first_release_resumes_under_its_preset_and_no_other(tmp_path, retune):
    run = shutil.copytree(RELEASED, tmp_path / "run")
    retune()
    for other in "quick", "daily_srvp":
        with pytest.raises(UserError, match="holds another run"):
            srvp(train_command, f"--config {other} --data sample --data.test_rows 12 --workdir {run}")
    srvp(train_command, f"--config smoke --workdir {run} --forecast.samples 0")
    config = Run(run).config
    assert (config.train.learning_rate, config.train.steps, config.train.decoded_frames) == (0.0007, 10, None)
    assert described(run)["versions"] == described(RELEASED)["versions"]


def test_the_demo_keeps_its_stored_config(smoke_run, tmp_path, monkeypatch):
    run = shutil.copytree(smoke_run.path, tmp_path / "quick")
    monkeypatch.setattr(demo_command, "load_config", lambda _: smoke_run.config.override(train={"learning_rate": 0.1}))
    monkeypatch.setattr(demo_command, "show_and_save", lambda *_: None)
    monkeypatch.setattr("srvp_jax.evaluation.evaluate.evaluate", lambda _: None)
    srvp(demo_command, f"--out {tmp_path}")
    assert Run(run).config == smoke_run.config


@pytest.mark.parametrize("variant", ["Video-Full", "Video-Ind"])
def test_a_study_carries_on_from_whichever_run_it_has(here, retune, monkeypatch, variant):
    base, run = Run("runs/smoke").config, shutil.copytree("runs/smoke", f"studies/smoke/runs/{variant}-0")
    stored = described(run)
    if variant == "Video-Ind":
        stored["config"]["layout"]["patch"], stored["config"]["model"]["shared"] = 1, False
    Path(run, "run.json").write_text(json.dumps(stored))

    def train_all(panel, history_rows, configs, *_):
        raise StopIteration((len(panel), history_rows, configs))

    monkeypatch.setattr(study_module, "train_all", train_all)
    retune()
    os.remove("prices.csv")
    with pytest.raises(StopIteration) as asked:
        srvp(study_command, f"{ORIGINAL} --seeds 2 --baselines none")
    assert asked.value.value == (
        200,
        180,
        {
            Path(f"studies/smoke/runs/{name}-{seed}"): make(base.override(train={"seed": seed}))
            for name, make in VARIANTS.items()
            for seed in (0, 1)
        },
    )


def test_a_yahoo_run_with_no_end_resumes_without_yahoo(here, monkeypatch):
    stored = described()
    stored["config"]["data"] |= {"source": "yahoo", "tickers": list(TABLE)}
    Path("runs/smoke/run.json").write_text(json.dumps(stored))
    monkeypatch.setattr(sources, "download", lambda config: pytest.fail("Yahoo was asked."))
    stop_at_ten()
    srvp(train_command, f"--config smoke --data yahoo --data.tickers {' '.join(TABLE)} {FLAGS}")
    stop_at_ten()
    assert train(Run("runs/smoke").config, "runs/smoke").steps == [10, 20]


def test_versions_are_added_to_and_never_replaced(here):
    Path("runs/smoke/run.json").write_text(json.dumps(described() | {"versions": {"jax": "0.1"}}))
    srvp(train_command, ORIGINAL)
    assert described()["versions"] == {"jax": "0.1"} and not described()["later_versions"]
    for steps in 21, 22:
        srvp(train_command, f"{ORIGINAL} --train.steps {steps}")
    assert described()["versions"] == {"jax": "0.1"}
    later = {step: versions["jax"] for step, versions in described()["later_versions"].items()}
    assert later == {"20": importlib.metadata.version("jax")}


KEYS = """
import sys
from srvp_jax.methods.video import run
stored = run.Run(sys.argv[1])
assert not {"jax", "orbax"} & sys.modules.keys(), "Opening a run imports neither."
from srvp_jax.methods.video import train
train.train_on = lambda *args: args[3].name
print(stored._key)
print(train.VideoMethod(stored.config, "folds").fit(stored.history))
"""


def test_forecasts_and_folds_are_keyed_by_code_and_libraries(tmp_path):
    for package in "srvp_jax", "data_pipeline":
        shutil.copytree(ROOT / package, tmp_path / package)

    def keys():
        return subprocess.check_output([sys.executable, "-c", KEYS, RELEASED], cwd=tmp_path, text=True).splitlines()

    first = keys()
    with (tmp_path / "srvp_jax/model/layers.py").open("a") as file:
        file.write("CHANGED = True\n")
    second = keys()
    (tmp_path / "optax-99.dist-info").mkdir()
    (tmp_path / "optax-99.dist-info/METADATA").write_text("Name: optax\nVersion: 99\n")
    assert [len(set(each)) for each in zip(first, second, keys(), strict=True)] == [3, 3]


def test_another_releases_forecasts_are_made_again_without_writing(tmp_path):
    run = shutil.copytree(RELEASED, tmp_path / "run")
    stored = dict(np.load(run / "forecasts.npz"))
    np.savez(run / "forecasts.npz", **stored | {"point": stored["point"] + 100})
    before = {path: path.stat().st_mtime_ns for path in [run, *run.rglob("*")]}
    point = evaluate(run, baselines="none").forecasts["point"]
    np.testing.assert_allclose(point, stored["point"].ravel(), atol=0.02)
    assert {path: path.stat().st_mtime_ns for path in [run, *run.rglob("*")]} == before


def test_test_forecasts_that_are_not_finite_are_an_error(here, monkeypatch):
    samples, spoilt = SampledForecaster.samples, np.where(TABLE.columns == "C", np.nan, 0)
    monkeypatch.setattr(SampledForecaster, "samples", lambda *args: (each + spoilt for each in samples(*args)))
    os.remove("runs/smoke/forecasts.npz")
    with pytest.raises(UserError, match=r"of C are not finite"):
        srvp(train_command, ORIGINAL)
    assert not Path("runs/smoke/forecasts.npz").exists()


def test_only_what_training_wrote_is_deleted(here):
    run = Path("runs/smoke")
    theirs = [".partial-notes", "checkpoints/old.pruned/a", "checkpoints/3/a", "checkpoints/10/notes.txt"]
    theirs += ["checkpoints/5.orbax-checkpoint-tmp.rescued/a"]
    ours = [f".partial-{'a' * 32}.json", "checkpoints/4.pruned/a", "checkpoints/5.orbax-checkpoint-tmp/a"]
    for name in theirs + ours:
        (run / name).parent.mkdir(exist_ok=True)
        (run / name).write_text("text")
    srvp(train_command, f"{ORIGINAL} --train.steps 100")
    assert [name for name in theirs + ours if (run / name).exists()] == theirs

    np.savez(run / "forecasts.npz", mine=1)
    with pytest.raises(UserError, match=r"forecasts\.npz is not ours"):
        srvp(train_command, f"{ORIGINAL} --train.steps 101")
    assert list(np.load(run / "forecasts.npz")) == ["mine"]

    Path("other").mkdir()
    Path("other/.lock").write_text("theirs")
    with pytest.raises(UserError, match="holds files but no run"):
        srvp(train_command, f"{ORIGINAL} --workdir other")


@pytest.mark.parametrize(
    "use",
    [
        lambda url: srvp(train_command, f"{ORIGINAL} --workdir {url}"),
        lambda url: train(load_config("smoke").override(data={"loader": "memory"}), url),
        lambda url: study_module.study(load_config("smoke"), url, data=TABLE[["A"]]),
        lambda url: evaluate("runs/smoke", baselines="none", refit_every=100, workdir=url),
        Run,
    ],
    ids=["command", "train", "study", "backtest", "open"],
)
def test_a_url_is_no_folder(here, use):
    with pytest.raises(UserError, match="gs:// is a URL"):
        use("gs://bucket/run")
    assert not Path("gs:").exists() and RunFolder(Path("C:/runs/12:30")).path
