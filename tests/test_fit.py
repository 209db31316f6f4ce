"""srvp.fit and what it returns, and `srvp forecast` with a method's name."""

import io
import json
import shutil
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from made_up import random_prices
from scipy.special import ndtri

import srvp_jax as srvp
from data_pipeline.cache import cache_folder
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from srvp_jax.api import fitting
from srvp_jax.commands import forecast as command
from srvp_jax.evaluation.blend import choose_members, validation_fold
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast
from srvp_jax.methods.baselines import BASELINES

SEASON = 20 * np.sin(np.arange(12) * np.pi / 6)


def monthly(rows=96, series=3, seed=0):
    values = 100 + np.resize(SEASON, rows)[:, None] + np.random.default_rng(seed).normal(0, 2, (rows, series))
    return pd.DataFrame(values, pd.date_range("2010-01-01", periods=rows, freq="MS", name="date"), list("ABC"[:series]))


@dataclass(frozen=True)
class Normal:
    """Says the same normal distribution every time, and fails on some series."""

    mean: float
    deviation: float
    failing: tuple = ()

    def fit(self, history):
        return self

    def forecast(self, panel, origins):
        shape = len(origins), panel.task.horizon, len(panel.series), 1
        quantiles = np.ones(shape) * (self.mean + self.deviation * ndtri(QUANTILE_LEVELS))
        quantiles[:, :, np.isin(panel.series, self.failing)] = np.nan
        made = Forecast.from_quantiles(quantiles)
        return Forecast(made.point, made.p_up, made.quantiles, dict.fromkeys(self.failing, "no"), made.tails)


@pytest.fixture(scope="module")
def model():
    return srvp.fit(monthly(), horizon=12, method="seasonal_naive+ridge")


@pytest.fixture
def forecast(tmp_path, monkeypatch):
    """Runs the command in an empty folder that has sales.csv, and gives its table."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "tune_process", lambda: None)
    monthly().to_csv("sales.csv")

    def run(*args):
        command.main(args)
        return pd.read_csv("forecast.csv", parse_dates=["origin", "date"])

    return run


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-6)


def test_the_default_finds_the_season_and_says_what_it_chose(forecast):
    frame = monthly()
    model = srvp.fit(frame.reset_index().melt("date", var_name="store", value_name="sales"), horizon=12)
    table = model.predict(quantiles=[0.025, 0.975])
    assert list(table["date"].unique()) == list(pd.date_range("2018-01-01", periods=12, freq="MS"))
    assert np.abs(table["point"] - 100 - SEASON.repeat(3)).mean() < 1.5
    assert 0.7 < (table["q97.5"] - table["q2.5"]).mean() / (2 * 1.96 * 2) < 1.4
    assert f"Chose {table['method'][0]} " in model.reason and "too few to train the network" in repr(model)
    assert_same(forecast("--data", "sales.csv", "--horizon", "12", "--quantiles", "0.025", "0.975"), table)


def test_air_passengers(shared):
    passengers = pd.read_csv(shared / "data/AirPassengers.csv")
    table = srvp.fit(passengers[:-12], horizon=12).predict()
    assert np.abs(table["point"] - passengers.iloc[-12:, 1].to_numpy()).mean() <= 18


@pytest.mark.parametrize(
    ("rival", "chosen"), [((0.1, 1), ["right", "rival"]), ((3, 1), ["right"]), ((0, 9), ["right"])]
)
def test_a_method_that_is_clearly_worse_is_left_out(rival, chosen):
    noise = random_prices(4000, 4) * 0 + np.random.default_rng(0).normal(size=(4000, 4))
    fold = validation_fold(Panel(noise, TaskConfig("level", horizon=5)))
    methods = {"right": Normal(0, 1), "rival": Normal(*rival), "far": Normal(9, 1)}
    members, losses = choose_members({name: fold.forecast(method) for name, method in methods.items()}, fold)
    assert sorted(members) == chosen and losses.index[-1] == "far" and fold.origins[0] == 3599


def test_a_blend_is_a_method_that_averages_quantiles_and_leaves_out_failures():
    members = {"a": Normal(0, 1, ("B", "C")), "b": Normal(10, 3, ("C",))}
    blend, task = srvp.Blend(members), TaskConfig("level")
    table = srvp.evaluate(data=monthly(), baselines="none", methods={"blend": blend}, task=task).forecasts
    ends = table.groupby("series")[["point", "q90"]].mean()
    np.testing.assert_allclose(ends, [[5, 5 + 2 * 1.28155], [10, 10 + 3 * 1.28155]], rtol=1e-5)


def test_constant_and_short_series_are_forecast():
    table = srvp.fit(monthly(series=2).assign(flat=7.0), horizon=3).predict()
    assert np.allclose(table.query("series == 'flat'")[["q10", "q90"]], 7) and len(table) == 9
    assert np.allclose(srvp.fit(monthly(series=1) * 0 + 7, horizon=3).predict()["point"], 7)
    assert srvp.fit(monthly(14, 1), horizon=12).predict()["point"].between(50, 150).sum() == 12
    assert srvp.fit(monthly(3, 1), horizon=2).predict(quantiles=0.95)["q95"].between(100, 200).sum() == 2


def test_newer_rows_may_come_alone_or_with_the_history(model):
    longer = monthly(102)
    expected = srvp.fit(longer, 12, "seasonal_naive+ridge").predict()
    for newer in longer, longer[90:], longer[96:]:
        assert_same(model.predict(newer), expected)
    restated = 2 * longer[30:]  # As after a split: the old rows would be a false jump.
    assert_same(model.predict(restated), srvp.fit(restated, 12, "seasonal_naive+ridge").predict())


def test_totals_have_the_spread_of_sums_and_not_the_sum_of_spreads():
    noise = np.random.default_rng(0).normal(size=(600, 2))
    frame = pd.DataFrame(100 + noise[:, [0, 0, 1]], pd.date_range("2020-01-01", periods=600), ["A", "twin", "other"])
    model = srvp.fit(frame, 9, "ets", season=1)
    table = (
        model.predict(totals={"twins": ["A", "twin"], "apart": ["A", "other"]}).query("step == 9").set_index("series")
    )
    deviations = (table["q90"] - table["q10"]) / (2 * 1.2816)
    np.testing.assert_allclose(deviations[["A", "twins", "apart"]], [1, 2, np.sqrt(2)], rtol=0.15)
    assert table.loc["apart", "point"] == pytest.approx(200, abs=0.5)
    last = model.predict(totals="all", cumulative=True).query("step == 9").set_index("series")
    np.testing.assert_allclose(last.loc[["A", "total"], "point"], [900, 2700], atol=5)
    assert (last.loc["A", "q90"] - last.loc["A", "q10"]) / (2 * 1.2816) == pytest.approx(3, rel=0.25)


def test_totals_on_the_command_line(model, forecast):
    flags = "--data", "sales.csv", "--horizon", "12", "--totals", "all", "ab=A,B", "--cumulative", "--series", "ab"
    expected = model.predict(totals={"total": "all", "ab": ["A", "B"]}, cumulative=True)
    assert_same(forecast("seasonal_naive+ridge", *flags), expected)


def test_a_price_baseline_gives_what_its_evaluation_gives(forecast):
    prices = random_prices(400, 2)
    prices[:390].to_csv("prices.csv")
    scored = srvp.evaluate(data=prices, start=prices.index[390].date(), baselines="garch").forecasts
    assert_same(forecast("garch", "--data", "prices.csv"), scored.drop(columns="actual"))
    levels = srvp.fit(prices, 1, "garch").predict()
    np.testing.assert_allclose(levels["point"], prices.iloc[-1], rtol=0.005)


def test_a_point_alone_is_forecast_summed_and_drawn(forecast):
    table = forecast("persistence", "--data", "sales.csv", "--totals", "all")
    assert (
        np.allclose(table.query("series == 'total'")["point"], monthly().iloc[-1].sum()) and table["q10"].isna().all()
    )
    assert set(forecast("up", "--data", "sales.csv")["point"]) == {1}


def test_a_runs_folder_wins_over_a_baseline_and_another_folder_does_not(smoke_run, forecast, tmp_path):
    (tmp_path / "persistence").mkdir()
    assert forecast("persistence", "--data", "sales.csv")["q10"].isna().all()
    shutil.copytree(smoke_run.path, tmp_path / "up")
    assert_same(forecast("up").drop(columns="method"), srvp.forecast(smoke_run).drop(columns="method"))


def test_a_saved_blend_forecasts_the_same(model, forecast):
    for _ in range(2):
        model.save("models/sales.zip")
    assert_same(srvp.load("models/sales.zip").predict(monthly(100)), model.predict(monthly(100)))
    assert_same(forecast("models/sales.zip"), model.predict())
    with pytest.raises(srvp.UserError, match="with the horizon 12"):
        forecast("models/sales.zip", "--horizon", "3")


def test_a_network_takes_part_and_is_saved_whole(tmp_path, monkeypatch):
    tiny = srvp.load_config("series").override(train={"steps": 3, "checkpoint_every": 3})
    monkeypatch.setattr(fitting, "load_config", lambda name: tiny)
    monkeypatch.setattr(fitting, "FEWEST_VALUES", 0)
    monkeypatch.setattr(fitting, "RIVALS", ["seasonal_naive"])
    monkeypatch.setattr("srvp_jax.evaluation.blend.LUCK", np.inf)
    model = srvp.fit(monthly(), horizon=6)
    for cached in cache_folder().glob("2017-12-01-*"):  # As when the cache is trimmed.
        shutil.rmtree(cached)
    (run,), expected = model.runs, model.predict(monthly(100))
    assert run.history.dates[-1] == monthly().index[-1] and sorted(model.method.members) == ["seasonal_naive", "series"]
    model.save(tmp_path / "model.zip")
    shutil.rmtree(run.path)
    with pytest.raises(srvp.UserError, match="Nothing is saved"):
        model.save(tmp_path / "model.zip")
    assert_same(srvp.load(tmp_path / "model.zip").predict(monthly(100)), expected)


def test_saving_leaves_alone_what_is_not_ours(model, tmp_path):
    (tmp_path / "notes.zip").write_text("mine")
    (tmp_path / "folder").mkdir()
    shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "folder")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(srvp.UserError, match="left alone"):
            model.save(path)
        with pytest.raises(srvp.UserError, match=r"not a (saved model|run folder)"):
            srvp.load(path)
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}


def test_a_saved_model_names_only_our_baselines(model, tmp_path):
    model.save(tmp_path / "model.zip")
    with zipfile.ZipFile(tmp_path / "model.zip") as saved, zipfile.ZipFile(tmp_path / "edited.zip", "w") as edited:
        assert sorted(saved.namelist()) == ["srvp-model.json", "table.parquet"]
        contents = json.loads(saved.read("srvp-model.json"))
        assert set(contents["members"].values()) <= set(BASELINES)
        edited.writestr("srvp-model.json", json.dumps(contents | {"members": {"mine": "my_module.Mine"}}))
        edited.writestr("table.parquet", saved.read("table.parquet"))
    with pytest.raises(srvp.UserError, match=r"my_module\.Mine"):
        srvp.load(tmp_path / "edited.zip")


def test_the_chart_draws_the_table(model):
    figure, table = (
        model.plot("B", unit="$ a month", history=30),
        model.predict(quantiles=[0.025]).query("series == 'B'"),
    )
    (axes,) = figure.axes
    history, median = axes.lines
    np.testing.assert_allclose(history.get_ydata(), monthly()["B"][-30:])
    np.testing.assert_allclose(median.get_ydata()[1:], table["point"])
    np.testing.assert_array_equal(median.get_xdata()[1:], table["date"])
    assert axes.collections[0].get_paths()[0].vertices[:, 1].min() == pytest.approx(table["q2.5"].min())
    assert (figure.get_suptitle(), axes.get_ylabel()) == ("B: forecast for Jan 2018 to Dec 2018", "$ a month")
    figure.savefig(io.BytesIO())
    assert [axes.get_title("left") for axes in model.plot(totals="all").axes] == ["total", "A", "B", "C"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "give the data with --data"),
        (["etz", "--data", "sales.csv"], "no run, saved model or method 'etz'"),
        (["sales.csv"], "not a saved model"),
        (["runs/gone"], "does not exist"),
        (["--data", "sales.csv", "--horizon", "0"], "horizon must be above zero"),
        (["--data", "sales.csv", "--horizon", "10001"], "at most 10,000"),
        (["--data", "sales.csv", "--task.target", "change"], "name a method"),
        (["sma+ets", "--data", "sales.csv"], "must give a distribution"),
        (["sma", "--data", "sales.csv", "--series", "Z"], "lack these series: Z"),
        (["sma", "--data", "sales.csv", "--totals", "x=A,Z"], "lack these series: Z"),
        (["sma", "--data", "sales.csv", "--totals", "A=B,C"], "another name"),
        (["sma", "--data", "sales.csv", "--totals", "A,B"], "--totals takes"),
        (["sma", "--data", "sales.csv", "--save", "sales.csv"], "must be a .zip"),
        (["up", "--data", "sales.csv", "--cumulative"], "do not add up"),
    ],
)
def test_refusals_write_nothing(forecast, tmp_path, args, message):
    with pytest.raises(srvp.UserError, match=message):
        forecast(*args)
    assert [path.name for path in tmp_path.iterdir()] == ["sales.csv"]


def test_a_known_covariate_is_learned_saved_and_required(forecast):
    rng, dates = np.random.default_rng(0), pd.date_range("2020-01-01", periods=304, name="date")
    offer = np.append(rng.random(300) < 0.3, [1, 0, 0, 1])
    frame = pd.DataFrame({"sales": 100 + 50 * offer + rng.normal(size=304), "offer": offer}, dates)
    frame.loc[dates[300:], "sales"] = np.nan
    srvp.fit(frame, horizon=4, known="offer").save("model.zip")
    np.testing.assert_allclose(srvp.load("model.zip").predict()["point"], [150, 100, 100, 150], atol=5)
    frame[:302].to_csv("offers.csv")
    with pytest.raises(srvp.UserError, match="needs offer on 2020-10-29, 2020-10-30"):
        forecast("--data", "offers.csv", "--data.known", "offer", "--horizon", "4")


def test_numbered_steps_stay_numbers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "tune_process", lambda: None)
    monthly(series=1).set_axis(pd.RangeIndex(1, 97, name="step")).to_csv("steps.csv")
    command.main(["ets", "--data", "steps.csv", "--horizon", "2"])
    assert list(pd.read_csv("forecast.csv")["date"]) == [97, 98] and "2200" not in capsys.readouterr().out
    figure = srvp.fit("steps.csv", 2, "ets").plot()
    assert figure.get_suptitle() == "A: forecast for step 97 to step 98" and figure.axes[0].get_xlim()[1] == 98


def test_a_price_that_is_too_new_is_left_out(forecast):
    prices = random_prices()
    prices.iloc[:-3, 2] = np.nan
    prices.to_csv("prices.csv")
    assert set(forecast("random_walk", "--data", "prices.csv")["series"]) == {"A", "B"}
    table = srvp.fit(prices, 1, "random_walk").predict(totals="all").set_index("series")
    assert table.loc["total", "point"] == pytest.approx(prices.iloc[-1, :2].sum(), rel=0.005)


def test_the_total_of_all_leaves_out_series_that_have_ended():
    frame = monthly()
    frame.iloc[-30:, 2] = np.nan
    table = srvp.fit(frame, 1, "persistence").predict(totals="all").set_index("series")
    assert table.loc["total", "point"] == pytest.approx(frame.iloc[-1, :2].sum())


@pytest.mark.parametrize("flags", [["--weights", "absent.csv"], ["--series", "Z"], ["--totals", "x=A,Z"]])
def test_bad_flags_are_refused_before_training(forecast, monkeypatch, flags):
    monkeypatch.setattr(fitting, "_trained", lambda *_: pytest.fail("It trained."))
    with pytest.raises(srvp.UserError, match=r"absent\.csv|series: Z"):
        forecast("daily", "--data", "sales.csv", *flags)
