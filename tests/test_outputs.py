"""Commands replace their own earlier outputs, and nothing else."""

import os
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from made_up import random_prices

from data_pipeline.errors import UserError
from srvp_jax.commands import demo, diagnose, evaluate, forecast, output, study

FORMAT_1 = Path(__file__).parent / "data/outputs_format_1"
PRICES = random_prices(120, 2)
COMMANDS = {
    evaluate: ["--data", "sample"],
    demo: [],
    study: ["--config", "smoke"],
    forecast: ["run"],
    diagnose: ["sample"],
}


class Started(Exception):
    """A command has passed its checks."""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def start(monkeypatch):
    for command in evaluate, demo, study, forecast:
        monkeypatch.setattr(command, "tune_process", mock.Mock(side_effect=Started))
    monkeypatch.setattr("data_pipeline.sources.load_table", mock.Mock(side_effect=Started))
    return lambda command, out, *flags: command.main([*COMMANDS[command], "--out", str(out), *flags])


@pytest.mark.parametrize(
    "content", [PRICES.to_csv().encode(), PRICES.to_parquet(), b""], ids=["text", "binary", "empty"]
)
@pytest.mark.parametrize(
    ("command", "out", "name"),
    [
        *(
            (c, ".", name)
            for c in (evaluate, demo, study)
            for name in ("scores.csv", "forecasts.parquet", "report.html")
        ),
        (study, ".", "claims.csv"),
        (study, ".", "seeds.csv"),
        (forecast, "x.csv", "x.csv"),
        (forecast, "x.csv", "x.png"),
        (diagnose, ".", "diagnosis.html"),
        (diagnose, "index.htm", "index.htm"),
    ],
)
def test_another_file_is_refused_by_name_before_the_work(start, command, out, name, content):
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} is not an earlier output"):
        start(command, out)
    assert Path(name).read_bytes() == content


def test_a_forecast_that_the_user_has_added_to_is_theirs(start):
    pd.read_csv(FORMAT_1 / "forecast.csv").assign(actual=1).to_csv("x.csv", index=False)
    with pytest.raises(UserError, match=r"x\.csv is not"):
        start(forecast, "x.csv")


def test_the_input_is_never_replaced_nor_joined(start):
    Path("forecasts.parquet").write_bytes((FORMAT_1 / "forecasts.parquet").read_bytes())
    for source in "forecasts.parquet", ".":
        with pytest.raises(UserError, match="over or among the data"):
            start(evaluate, ".", "--data", source)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_url_is_refused(start, command):
    for out in "gs://bucket", "s3://bucket/folder":
        with pytest.raises(UserError, match="is a URL"):
            start(command, out + "/x.csv" * (command is forecast))
    assert not os.listdir()


@pytest.mark.parametrize("command", COMMANDS)
def test_outputs_of_the_first_release_may_be_replaced(start, command):
    os.mkdir("out")
    for path in FORMAT_1.iterdir():
        Path("out", path.name).write_bytes(path.read_bytes())
    Path("out/forecast.png").write_bytes(b"a chart")
    Path("out/diagnosis.html").write_bytes((FORMAT_1 / "report.html").read_bytes())
    with pytest.raises(Started):
        start(command, "out/forecast.csv" if command is forecast else "out")


def test_todays_outputs_may_be_replaced(smoke_run, monkeypatch):
    for command in evaluate, forecast:
        monkeypatch.setattr(command, "tune_process", lambda: None)
    PRICES.to_csv("prices.csv")
    for flags in ["--lambdas", "3"], ["--task.target", "level"]:
        evaluate.main(["--data", "prices.csv", "--baselines", "persistence", "--out", ".", *flags])
    forecast.main([str(smoke_run.path)])
    pd.read_csv("scores.csv").iloc[:, ::-1].to_csv("scores.csv", index=False)
    written = sorted(set(os.listdir()) - {"prices.csv"})
    assert written == ["forecast.csv", "forecast.png", "forecasts.parquet", "report.html", "scores.csv"]
    output.require_outputs(Path(), written)


@pytest.mark.parametrize(("command", "out", "flags"), [(evaluate, ".", ["run"]), (forecast, "x.csv", [])])
def test_a_run_is_sampled_on_the_gpu_without_preallocating_it(start, command, out, flags):
    from jaxlib.xla_client import generate_pjrt_gpu_plugin_options

    for name in "JAX_PLATFORMS", "XLA_PYTHON_CLIENT_PREALLOCATE":
        os.environ.pop(name, None)
    with pytest.raises(Started):
        start(command, out, *flags)
    assert "JAX_PLATFORMS" not in os.environ
    assert generate_pjrt_gpu_plugin_options()["preallocate"] is False
