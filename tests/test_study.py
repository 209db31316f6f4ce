import dataclasses
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from jaxlib.xla_client import generate_pjrt_gpu_plugin_options
from made_up import random_prices
from scipy.special import ndtri

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from srvp_jax.commands import study as command
from srvp_jax.config import load_config
from srvp_jax.evaluation.claims import Claims
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.study import study
from srvp_jax.forecasting.forecast import DECILES, Forecast
from srvp_jax.methods.video import workers
from srvp_jax.methods.video.folder import RunFolder
from srvp_jax.methods.video.run import Run
from srvp_jax.variants import VARIANTS

PANEL = Panel(random_prices(400))
ORIGINS = np.arange(150, 390)


def claims_of(errors, panel=PANEL, origins=ORIGINS):
    """Each method is the truth plus noise of a given size. A list of sizes stands for a variant's seeds."""
    actual = panel.outcomes[panel.future_rows(origins)]

    def forecast(size, seed):
        point = actual + size * np.random.default_rng(seed).normal(size=actual.shape)
        return Forecast(point, np.full(point.shape, 0.5), point[..., None] + size * ndtri(DECILES))

    made, groups = {}, {}
    for name, sizes in errors.items():
        if isinstance(sizes, list):
            groups[name] = [f"{name}-{seed}" for seed in range(len(sizes))]
            made |= {f"{name}-{seed}": forecast(size, seed) for seed, size in enumerate(sizes)}
        else:
            made[name] = forecast(sizes, 99)
    return Claims(Evaluation(panel, origins, made), groups)


def test_each_claim_gets_the_finding_that_was_built_in(monkeypatch):
    monkeypatch.setattr("srvp_jax.methods.baselines.find_spec", lambda name: None)
    claims = claims_of(
        {"Video-Full": [2, 2], "Video-Ind": [6, 6], "Video-Shuffled": [2, 2], "Vector": [0.3, 0.3], "arima": 6}
    )
    joint, shuffled, deepinsight, vector, arima, prophet = claims.sentences
    assert joint == "Joint beats independent: holds on sign λ=10 and sign λ=0.5 and QL."
    assert ": no difference found on" in shuffled and ";" not in shuffled
    assert "not tested. It needs Video-DeepInsight" in deepinsight
    assert ": the opposite holds on" in vector and ";" not in vector
    assert ": holds on" in arima
    assert "not tested" in prophet and "pip install prophet" in prophet

    tests = claims.tests.set_index(["rival", "score"])
    assert len(tests) == 12 and (tests.loc["Video-Shuffled", "p"] == 1).all()
    assert tests["p_holm"].min() == pytest.approx(12 * tests["p"].min(), abs=0)
    ql, test = claims.evaluation.scores()["ql"], tests.loc["Video-Ind", "ql"]
    assert test["difference"] == pytest.approx(ql.filter(like="Full").mean() - ql.filter(like="Ind").mean())
    assert test["low"] < test["difference"] < test["high"] < 0


def test_a_finding_says_when_the_seeds_disagree():
    claims = claims_of({"Video-Full": [1, 3], "Vector": [2, 12]})
    assert ": holds on" in claims.sentences[3] and "ranges over seeds overlap" in claims.sentences[3]
    low, high = claims.evaluation.scores()["ql"][["Vector-0", "Vector-1"]]
    assert claims.seeds_as_text().loc["Vector", "QL"] == f"{(low + high) / 2:.3f} ({low:.3f} to {high:.3f})"


def test_short_spans_failures_and_levels():
    errors = {"Video-Full": [1], "arima": 5}
    short = claims_of(errors, origins=ORIGINS[:30])
    assert short.tests.empty and "30 origins are too few" in short.sentences[4]

    def failing(series):
        claims = claims_of(errors)
        made = claims.evaluation.made
        made["arima"] = dataclasses.replace(made["arima"], failures=dict.fromkeys(series, "It is singular."))
        return claims.sentences[4]

    assert "Only 2 of the 3 series" in failing("A")
    assert "not tested" in failing("ABC") and "It is singular." in failing("ABC")
    levels = claims_of(errors, Panel(PANEL.table, TaskConfig("level")))
    assert levels.sentences[4].endswith("holds on MASE and QL.")


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (load_config("smoke"), {"seeds": 0}, "--seeds"),
        (load_config("smoke"), {"workers": 0}, "--workers"),
        (load_config("smoke"), {"baselines": "arma"}, "no baseline 'arma'"),
        (load_config("smoke"), {"data": PANEL.table[["A"]]}, "hold one"),
        (load_config("quick_ind"), {}, "itself one of the variants"),
        (load_config("smoke").override(data={"test_rows": 0}), {}, "holds 0 rows"),
    ],
)
def test_what_cannot_be_studied_is_refused_before_training(tmp_path, config, options, message):
    with pytest.raises(UserError, match=message):
        study(config, tmp_path, **{"data": PANEL.table} | options)
    assert not any(tmp_path.iterdir())


def test_the_longest_runs_go_first_and_large_ones_go_alone(tmp_path, monkeypatch):
    order = []
    monkeypatch.setattr(workers, "_train", lambda *args: order.append(args[-1].name))
    configs = {tmp_path / name: variant(load_config("quick")) for name, variant in VARIANTS.items()}
    workers.train_all(PANEL, 300, configs, workers=1)
    assert (order[0], order[-1]) == ("Video-Ind", "Vector") and sorted(order) == sorted(VARIANTS)
    assert workers._workers_that_fit({tmp_path: load_config("full").override(train={"batch_size": 2**16})}) <= 1


def test_workers_share_a_gpus_memory(tmp_path, monkeypatch):
    def side_by_side(train, configs, count):
        with workers._workers(count) as (pool, _):
            options.append(pool.submit(generate_pjrt_gpu_plugin_options).result())

    options = []
    monkeypatch.setattr(workers, "_side_by_side", side_by_side)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "")  # So that it is put back.
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE")
    workers.train_all(PANEL, 300, {tmp_path / name: load_config("smoke") for name in "ab"}, workers=2)
    assert (options[0]["preallocate"], options[0]["memory_fraction"]) == (False, 0.375)
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def die(config, folder):
    signal.raise_signal(signal.SIGKILL)


def test_a_killed_worker_is_named_as_the_cause(tmp_path):
    with pytest.raises(UserError, match="A worker was killed"):
        workers._side_by_side(die, {tmp_path: load_config("smoke")}, 2)


@pytest.fixture
def flags(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # The workers would spend most of their time compiling.
    PANEL.table.to_csv(tmp_path / "prices.csv")
    text = "--config smoke --seeds 1 --workers 2 --baselines random_walk --data.loader memory --train.seed 7"
    text += " --model.dynamics_width 64 --task.horizon 3 --task.context 2"
    return [*text.split(), "--data", str(tmp_path / "prices.csv"), "--out", str(tmp_path / "study")]


def test_a_killed_study_leaves_no_worker_and_resumes(tmp_path, flags, capsys):
    out, script = tmp_path / "study", "from srvp_jax.commands import main; main()"
    folders = [RunFolder(out / "runs" / f"{variant}-7") for variant in VARIANTS]
    with subprocess.Popen([sys.executable, "-c", script, "study", *flags], stderr=subprocess.PIPE) as parent:
        while not any(folder.metrics() for folder in folders) and parent.poll() is None:
            time.sleep(0.05)
        parent.kill()
        _, errors = parent.communicate(timeout=60)  # The workers share this pipe, so it closes when the last has gone.
    assert any(folder.steps() for folder in folders), errors.decode()

    command.main(flags)
    runs = [Run(folder.path) for folder in folders]
    assert [run.config for run in runs] == [variant(runs[0].config) for variant in VARIANTS.values()]
    assert all([line["step"] for line in folder.metrics() if "loss" in line] == [5, 10, 15, 20] for folder in folders)
    methods = pd.read_parquet(out / "forecasts.parquet")["method"].unique()
    assert list(methods) == [*(run.name for run in runs), "random_walk"]
    assert pd.read_csv(out / "claims.csv")["rival"].nunique() == 4
    assert list(pd.read_csv(out / "seeds.csv")["variant"].unique()) == list(VARIANTS)
    for text in capsys.readouterr().out, (out / "report.html").read_text():
        assert "Joint beats independent" in text and "luck of the seeds" in text

    assert study(runs[0].config, out, 1, baselines="none").groups["Vector"] == ["Vector-7"]
    with pytest.raises(UserError, match=r"learning_rate is 0.0005 there.*another --out"):
        study(runs[0].config.override(train={"learning_rate": 0.1}), out, 1)
