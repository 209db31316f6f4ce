import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest

import srvp_jax as srvp
from srvp_jax.api.model import Model
from srvp_jax.commands import demo

ROOT = Path(__file__).parent.parent


def test_importing_the_package_loads_and_changes_nothing():
    code = (
        "import os, sys; before = dict(os.environ); import srvp_jax, srvp_jax.commands.demo; srvp_jax.load_config;"
        "print({'numpy', 'pandas', 'jax', 'matplotlib'} & {*sys.modules}, before == dict(os.environ))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set() True"


def test_every_public_name_exists_and_is_documented():
    docs = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name in srvp.__all__:
        assert callable(getattr(srvp, name)) and f"`{name}" in docs, name
    assert not hasattr(srvp, "nothing")


def test_a_notebook_can_show_the_signature_of_each_of_a_models_methods():
    signatures = {name: inspect.signature(method) for name, method in inspect.getmembers(Model, inspect.isfunction)}
    assert "history" in signatures["plot"].parameters


def test_compare_takes_the_checkpoints_of_one_run_or_several_runs(smoke_run, tmp_path):
    checkpoints = srvp.compare(smoke_run.path, end="2019-01-31")
    assert checkpoints.methods == ["smoke@10", "smoke@20"]
    assert checkpoints.scores()["ql"].nunique() == 2
    other = shutil.copytree(smoke_run.path, tmp_path / "other")
    assert srvp.compare(smoke_run, other, baselines="up").methods == ["smoke", "other", "up"]
    with pytest.raises(srvp.UserError, match="no checkpoint of step 7"):
        srvp.compare(smoke_run, steps=[7])
    with pytest.raises(srvp.UserError, match="nothing to compare"):
        srvp.compare([])


def test_the_notebook_runs_and_shows_its_figures(smoke_run, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "notebooks/compare_checkpoints.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    # The notebook is given no run, so it trains. It finds that work done, and resumes at its end.
    shutil.copytree(smoke_run.path, tmp_path / "runs/notebook")
    monkeypatch.delenv("SRVP_RUN", raising=False)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in code for output in cell.outputs]
    assert sum("image/png" in data for data in shown) == 6
    assert any("notebook@10" in data.get("text/html", "") for data in shown)


def test_a_demo_of_the_papers_method_resumes_and_writes_an_evaluation_folder(smoke_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "load_config", lambda preset: smoke_run.config)
    monkeypatch.setattr(demo, "tune_process", lambda: None)
    run = shutil.copytree(smoke_run.path, tmp_path / "quick")
    demo.main(["--out", str(tmp_path)])
    assert (run / "metrics.jsonl").read_bytes() == (smoke_run.path / "metrics.jsonl").read_bytes()
    methods = {"quick", "up", "persistence", "random_walk", "garch", "ridge"}
    assert set(pd.read_csv(tmp_path / "scores.csv")["method"]) == methods
    assert set(pd.read_parquet(tmp_path / "forecasts.parquet")["method"]) == methods
    assert 'id="video"' in (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in capsys.readouterr().out, (tmp_path / "report.html").read_text(encoding="utf-8"):
        assert text.index("quick loses to the best baseline, garch") < text.index("Direction:")
    with pytest.raises(srvp.UserError, match="must be a folder"):
        demo.main(["--out", str(tmp_path / "scores.csv")])


def test_the_demos_network_beats_every_baseline_and_is_not_trained_twice(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "tune_process", lambda: None)
    demo.main(["--out", str(tmp_path)])
    assert "network beats the best baseline" in capsys.readouterr().out
    logged = (tmp_path / "network/metrics.jsonl").read_bytes()
    monkeypatch.setattr(demo, "show_and_save", lambda *_: None)
    demo.main(["--out", str(tmp_path)])
    assert (tmp_path / "network/metrics.jsonl").read_bytes() == logged
