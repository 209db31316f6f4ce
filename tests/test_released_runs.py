"""Runs that release 0.1.0 stored, one for each encoding, against what it gave for them. See data/released/make.py."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import srvp_jax as srvp
from data_pipeline.heatmap import Heatmap
from srvp_jax.commands import train as train_command


@pytest.fixture(params=["paper", "daily", "seasonal"])
def released(request, tmp_path, monkeypatch):
    """The working directory is a copy of it. Its run crashed in step 33 of 40, after a checkpoint at 20."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "data/released" / request.param, tmp_path / "released"))
    return request.param


def assert_same(found, expected):
    """Columns may be added. The tolerance is float32's rounding, after a network and twenty steps."""
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-4, atol=1e-4)


def test_it_opens_whole(released):
    run, stored = srvp.load_run("run"), json.loads(Path("run/run.json").read_text())["config"]
    opened = json.loads(json.dumps(dataclasses.asdict(run.config)))
    assert {section: {name: opened[section][name] for name in stored[section]} for section in stored} == stored
    assert (run.config.video.encoding, run.step, run.steps) == (released, 20, [20])
    pd.testing.assert_frame_equal(run.panel.table, pd.read_parquet("run/data.parquet"))
    assert_same(run.metrics, pd.read_csv("unbroken.csv", index_col="step").loc[:30])


def test_it_gives_the_same_forecasts(released):
    run = srvp.load_run("run")
    assert_same(srvp.evaluate(run, baselines="none").forecasts, pd.read_parquet("test_span.parquet"))
    assert_same(srvp.forecast(run), pd.read_parquet("today.parquet"))


@pytest.mark.parametrize("by", ["python", "command"])
def test_it_resumes_and_ends_like_an_unbroken_run(released, by, monkeypatch):
    config, shown = srvp.load_run("run").config, Heatmap.shown
    # The release took blank frames for data, such as the seasonal encoding's first season.
    monkeypatch.setattr(Heatmap, "shown", lambda heatmap, known, patches: shown(heatmap, known | True, patches))
    if by == "python":
        srvp.train(config, "run")
    else:
        pd.read_parquet("run/data.parquet").to_csv("data.csv")
        monkeypatch.setattr(train_command, "tune_process", lambda: None)
        train_command.main([*Path("command.txt").read_text().split(), "--workdir", "run"])
    run = srvp.load_run("run")
    assert (run.config, run.steps) == (config, [20, 40])
    assert json.loads(Path("run/run.json").read_text())["format"] == 2  # So that the release refuses it by name.
    assert_same(run.metrics, pd.read_csv("unbroken.csv", index_col="step").drop(columns="validation_ql"))
    # The release scored raw forecasts, so its checkpoint is scored again, as the later one is.
    assert run.metrics["validation_calibrated"].dropna().to_dict() == {20: 1, 40: 1}


@pytest.mark.parametrize("released", ["paper"], indirect=True)
def test_its_checkpoints_are_pruned_like_new_ones(released):
    longer = {"steps": 200, "checkpoint_every": 40}
    run = srvp.train(srvp.load_run("run").config.override(train=longer, forecast={"samples": 0}), "run")
    assert sorted(os.listdir("run/checkpoints"), key=int) == ["40", "80", "120", "160", "200"] and run.step > 20


@pytest.mark.parametrize(
    ("released", "other"), [("seasonal", "daily"), ("daily", "series"), ("paper", "daily")], indirect=["released"]
)
def test_another_preset_is_still_refused(released, other, monkeypatch):
    pd.read_parquet("run/data.parquet").to_csv("data.csv")
    monkeypatch.setattr(train_command, "tune_process", lambda: None)
    with pytest.raises(srvp.UserError, match="holds another run"):
        train_command.main(f"--config {other} --data data.csv --task.horizon 10 --workdir run".split())
