"""The layers, and the four recipes of docs/architecture.md."""

import ast
import graphlib
import runpy
from pathlib import Path

import pytest

import srvp_jax as srvp

ROOT = Path(__file__).parent.parent
LAYERS = [
    "data_pipeline",
    *(f"srvp_jax.{name}" for name in ["config", "console", "versions", "variants", "model", "training", "forecasting"]),
    *(f"srvp_jax.{name}" for name in ["methods", "evaluation", "report", "api", "commands"]),
]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("data_pipeline", "srvp_jax")
    for path in (ROOT / package).rglob("*.py")
}


def imports(source):
    """Every module that the source names, at the top, in a function or under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Relative imports would escape this test."
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


IMPORTS = {name: set(imports(path.read_text("utf-8"))) for name, path in MODULES.items()}


def layer(module):
    """The package's own namespace comes last."""
    found = [rank for rank, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")]
    assert found or module == "srvp_jax", f"{module} is in no layer."
    return found[0] if found else len(LAYERS)


def test_hidden_imports_are_seen():
    source = "def f():\n    from srvp_jax.report import html\nif TYPE_CHECKING:\n    import srvp_jax.api"
    assert set(imports(source)) == {"srvp_jax.report.html", "srvp_jax.api"}


def test_no_module_imports_a_later_layer():
    pairs = [(name, used) for name, imported in IMPORTS.items() for used in imported if used in MODULES]
    assert [(name, used) for name, used in pairs if layer(used) > layer(name)] == []


def test_there_are_no_circles():
    order = graphlib.TopologicalSorter({name: imported & MODULES.keys() for name, imported in IMPORTS.items()})
    assert len(list(order.static_order())) == len(MODULES)


def test_the_data_pipeline_imports_no_jax():
    used = {used.partition(".")[0] for name in MODULES if layer(name) == 0 for used in IMPORTS[name]}
    assert not used & {"jax", "flax", "optax", "orbax"}


def recipe(name, tmp_path, monkeypatch):
    path = ROOT / f"examples/{name}.py"
    assert len(path.read_text().splitlines()) <= 40
    assert f"examples/{name}.py" in (ROOT / "docs/architecture.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    return runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize(("role", "kind"), [("backbone", "Linear"), ("transform", "Scaled")])
def test_a_run_with_a_users_class_opens_only_with_that_class(role, kind, tmp_path, monkeypatch, capsys):
    names = recipe(role, tmp_path, monkeypatch)
    run = names["run"]
    assert run.name in capsys.readouterr().out
    assert srvp.compare(run, end="2019-01-31").scores()["ql"].nunique() == 2
    assert srvp.forecast(run)["point"].notna().all()
    with pytest.raises(srvp.UserError, match=rf"{role}={kind}"):
        srvp.forecast(srvp.load_run(run.path))


def test_a_users_method_is_scored_like_a_baseline(tmp_path, monkeypatch):
    scores = recipe("method", tmp_path, monkeypatch)["evaluation"].scores()
    assert 0.7 < scores.loc["last_value", "coverage"] < 0.9
    assert scores.loc["last_value", "ql"] > scores.loc["random_walk", "ql"]


def test_a_users_metric_is_a_column_of_the_scores(tmp_path, monkeypatch):
    added = recipe("metric", tmp_path, monkeypatch)["evaluation"].scores().columns
    assert len(added.difference(srvp.evaluate(data="sample", baselines="random_walk").scores().columns)) == 1
