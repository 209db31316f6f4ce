import dataclasses
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from look_ahead import assert_forecasts_ignore_the_future
from made_up import random_prices

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from srvp_jax.commands import evaluate as command
from srvp_jax.config import Config
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.forecasting.forecast import QUANTILE_COLUMNS, Forecast
from srvp_jax.methods.baselines import BASELINES, Garch
from srvp_jax.methods.baselines.base import Fitted
from srvp_jax.methods.baselines.distributions import spread
from srvp_jax.methods.video.run import Run

PRICES = random_prices(400)
DAY = [str(date.date()) for date in PRICES.index]


class Mean:
    """A user's method: the history's mean. It notes what it was fitted on."""

    def __init__(self):
        self.fitted = []

    def fit(self, history):
        self.fitted.append((history.dates[0], history.dates[-1]))
        mean = np.nanmean(history.values, axis=0)
        return Fitted(lambda panel, origins: Forecast(np.tile(mean, (len(origins), panel.task.horizon, 1))))


@dataclasses.dataclass
class FakeRun:
    path: Path
    table: pd.DataFrame = dataclasses.field(default_factory=lambda: PRICES[:300])
    seen: int = 250
    config: Config = dataclasses.field(default_factory=Config)

    def __post_init__(self):
        self.name, self.panel = self.path.name, Panel(self.table, self.config.task)
        self.history = self.panel.rows(0, self.seen)
        self.forecast = Mean().fit(self.history).forecast
        self.fit = lambda history: self


def span(evaluation):
    return evaluation.forecasts["date"].agg(["min", "max"]).dt.strftime("%F").tolist()


def test_the_default_span_and_a_chosen_one():
    assert span(evaluate(data=PRICES, baselines="up")) == [DAY[320], DAY[399]]
    method = Mean()
    assert span(evaluate((), PRICES, DAY[200], DAY[260], "none", {"mean": method})) == [DAY[200], DAY[260]]
    assert method.fitted == [(PRICES.index[0], PRICES.index[199])]


def test_a_run_is_scored_on_its_test_rows_or_on_a_longer_file(tmp_path):
    run = FakeRun(Path("runs/a"))
    stored = evaluate(run, baselines="none")
    assert span(stored) == [DAY[250], DAY[299]]
    assert "needs the baseline random_walk" in stored.verdicts[0].sentence
    PRICES[["C", "B", "A"]].assign(D=1.0).to_csv(tmp_path / "longer.csv")
    later = evaluate(run, tmp_path / "longer.csv", DAY[350], baselines="up")
    assert span(later) == [DAY[350], DAY[399]] and later.panel.series == ("A", "B", "C")
    assert later.made["a"].point[0] == pytest.approx(stored.made["a"].point[0])


def test_runs_with_one_name_or_a_baselines_are_told_apart():
    runs = [FakeRun(Path(path)) for path in ("x/seed0", "y/seed0", "y/up", "y/other")]
    assert evaluate(runs, baselines="up").methods == ["x/seed0", "y/seed0", "y/up", "other", "up"]


def test_a_run_whose_forecasts_are_not_finite_is_an_error():
    run = FakeRun(Path("a"))
    run.forecast = lambda panel, origins: Forecast(np.tile([1, np.inf, 1], (len(origins), 10, 1)))
    with pytest.raises(UserError, match="a's forecasts of B are not finite"):
        evaluate(run, baselines="up")


def test_runs_start_after_the_one_that_saw_most():
    runs = [FakeRun(Path("a")), FakeRun(Path("b"), PRICES, seen=340)]
    assert span(evaluate(runs, baselines="none")) == [DAY[340], DAY[399]]


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({}, {"start": DAY[249]}, f"fitted or selected on dates up to {DAY[249]}"),
        ({"seen": 300}, {}, "no test rows"),
        ({"path": Path("a")}, {}, "more than once"),
        ({"config": Config(task=TaskConfig(horizon=3))}, {}, "task.horizon is 10 for a and 3 for b"),
        ({"table": PRICES[["A", "B"]]}, {}, "different series.*: C"),
        ({"table": PRICES + 1}, {}, "different data"),
        ({}, {"data": PRICES[["A"]]}, "needs the series B, C"),
        ({}, {"data": PRICES[280:]}, "Too few rows"),
        ({}, {"start": DAY[295]}, "holds 5 rows"),
        ({}, {"start": "soon"}, "must be dates"),
        ({}, {"window": 100}, "--refit_every"),
        ({}, {"lambdas": [-1]}, "--lambdas"),
        ({}, {"methods": {"garch": Mean()}}, "belongs to a baseline"),
    ],
)
def test_what_cannot_be_scored_is_refused(other, options, message):
    with pytest.raises(UserError, match=message):
        evaluate([FakeRun(Path("a")), FakeRun(**{"path": Path("b")} | other)], **options)


def test_failures_are_reported_and_do_not_vanish_from_a_mean(monkeypatch):
    class Broken:
        def fit(self, history):
            raise RuntimeError("no luck")

    class Choosy:
        def fit(self, history):
            return Fitted(lambda panel, origins: Forecast(np.tile([1, 1, np.nan], (len(origins), 10, 1))))

    methods = {"broken": Broken(), "choosy": Choosy()}
    learn = Garch.learn
    monkeypatch.setattr(Garch, "learn", lambda self, history: 1 / (history.series != ("A",)) and learn(self, history))
    evaluation = evaluate(data=PRICES + 1, baselines="random_walk,garch", methods=methods)
    causes = evaluation.failures.set_index(["method", "series"])["cause"]
    assert causes["broken", "B"] == "RuntimeError: no luck" and "not all finite" in causes["choosy", "C"]
    assert evaluation.ranking()["failed"].to_dict() == {"random_walk": 0, "broken": 3, "choosy": 1, "garch": 1}
    assert evaluation.scores()["mae"].dropna().index.tolist() == ["random_walk"]
    assert evaluation.scores("series")["mae"]["garch"].notna().tolist() == [False, True, True]
    assert "Not all 3 series could be compared: random_walk on 2" in evaluation.verdicts[1].sentence


@pytest.mark.parametrize(("window", "firsts"), [(None, [0, 0, 0]), (100, [220, 250, 280])])
def test_a_backtest_refits_in_each_fold_and_keeps_every_origin(window, firsts):
    method = Mean()
    walked = evaluate(data=PRICES, baselines="persistence", methods={"mean": method}, refit_every=30, window=window)
    assert method.fitted == list(zip(PRICES.index[firsts], PRICES.index[[319, 349, 379]], strict=True))
    once = evaluate(data=PRICES, baselines="persistence")
    pd.testing.assert_frame_equal(walked.forecasts_of("persistence"), once.forecasts)


@pytest.mark.parametrize("window", [None, 200])
def test_a_backtest_does_not_look_ahead(window):
    def forecast_of(table):
        return evaluate(data=table, baselines="har", refit_every=20, window=window).made["har"]

    assert_forecasts_ignore_the_future(forecast_of, PRICES, np.arange(319, 390))


def test_a_walk_forward_trains_a_run_again_in_each_fold(smoke_run, tmp_path):
    dates = smoke_run.history.dates  # It has seen them all.
    options = {"start": dates[300].date(), "baselines": "none", "refit_every": 4, "workdir": tmp_path}
    walked = evaluate(smoke_run, end=dates[315].date(), **options)
    refits = [Run(folder) for folder in sorted(tmp_path.iterdir())]
    assert [refit.history.dates[-1] for refit in refits] == list(dates[[299, 303]])
    assert all(refit.config == smoke_run.config and refit.steps[-1] == 20 for refit in refits)
    first, second = (refit.forecast(walked.panel, np.arange(303, 306)).quantiles for refit in refits)
    np.testing.assert_allclose(walked.made["smoke"].quantiles[4:], second, rtol=1e-5, atol=1e-5)
    assert not np.allclose(first, second, atol=1e-3)

    # With fewer later rows, the first fold is found as it was left, and gives the same.
    shorter = evaluate(smoke_run, end=dates[312].date(), **options)
    assert len(list(tmp_path.iterdir())) == 2
    np.testing.assert_array_equal(shorter.made["smoke"].quantiles, walked.made["smoke"].quantiles[:4])


def test_levels_have_their_own_baselines_and_verdicts():
    hours = np.arange(1000)
    values = 0.05 * hours + np.sin(2 * np.pi * hours / 24) + np.random.default_rng(0).normal(0, 0.1, 1000) - 20
    table = pd.DataFrame({"load": values}, pd.date_range("2015", periods=1000, freq="h"))
    evaluation = evaluate(data=table, task=TaskConfig(target="level"))
    accuracy, distribution = evaluation.verdicts
    assert accuracy.reference == "seasonal_naive" and {"ets", "ridge"} <= set(accuracy.winners)
    assert distribution.reference == "ets" and "persistence" not in distribution.tests.index
    short = evaluate(data=table, end="2015-01-10", task=TaskConfig(target="level"))
    assert short.forecasts["date"].max() == pd.Timestamp("2015-01-10 23:00")
    assert "too few to tell skill from luck" in short.verdicts[0].sentence


def test_volatility_is_not_taken_for_direction_and_a_signal_is_found():
    rates = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/false_claims.py"))["rates"]
    wrong = rates(30, ("har",), rows=1500)
    assert wrong["the verdict, on all methods"] <= 0.07
    assert wrong["told as the only rival"] == 0 < wrong["told as the only rival, by the Brier score alone"]
    assert rates(10, (), signal=0.5)["the verdict, on all methods"] >= 0.8


def test_a_constant_lean_in_a_rising_year_is_not_direction():
    class Bullish:
        def fit(self, history):
            walk = BASELINES["random_walk"].fit(history)
            days = np.arange(1, 11).clip(max=5)[:, None]
            return Fitted(lambda *at: spread(walk.forecast(*at).point + 0.3 * days, np.sqrt(days)))

    rising = PRICES.mul(np.exp(0.005 * np.arange(-200, 200).clip(min=0)), axis=0)
    verdict = evaluate((), rising, DAY[200], baselines="random_walk", methods={"bull": Bullish()}).verdicts[0]
    assert verdict.tests.loc["bull", "p_better"] < 0.001
    assert not verdict.winners and "constant lean" in verdict.sentence


def test_the_command_prints_and_writes(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    PRICES.set_axis(["=1+1", "<script>", "C"], axis=1).to_csv(tmp_path / "prices.csv")
    flags = "--baselines default,arima --arima_order 1 0 0 --lambdas 2".split()  # noqa: SIM905
    command.main(["--data", str(tmp_path / "prices.csv"), "--out", str(tmp_path), *flags])
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("sign λ=2", "=1+1", "Direction: no method", "Distribution: "))

    forecasts, scores = pd.read_parquet(tmp_path / "forecasts.parquet"), pd.read_csv(tmp_path / "scores.csv")
    assert list(forecasts) == [
        "method",
        "series",
        "origin",
        "step",
        "date",
        "actual",
        "point",
        "p_up",
        *QUANTILE_COLUMNS,
    ]
    assert len(forecasts) == 6 * 71 * 10 * 3
    up = forecasts.query("method == 'up'")
    assert up["q50"].isna().all()
    overall = scores[scores["series"].isna() & scores["step"].isna()].set_index("method")
    assert overall.loc["up", "mae"] == pytest.approx((up["actual"] - 1).abs().mean())
    assert not scores["series"].str.startswith("=").any()
    assert "random_walk" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_help_imports_nothing_heavy():
    code = "import sys, srvp_jax.commands.evaluate; print({'numpy', 'pandas', 'jax'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_baselines_reach_the_known_figures_of_2019(shared):
    scores = evaluate(data=shared / "data/paper_close.csv", baselines="default,har").scores()
    signs = {"up": [0.597, 0.596], "persistence": [0.786, 0.686], "random_walk": [0.860, 0.761]}
    for name, expected in signs.items():
        assert scores.loc[name, ["sign_10", "sign_0.5"]].tolist() == pytest.approx(expected, abs=0.005)
    assert scores.loc[["random_walk", "garch", "har"], "ql"].tolist() == pytest.approx([0.469, 0.458, 0.459], abs=0.003)
