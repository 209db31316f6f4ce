"""Weights, the portfolio's forecast, and the backtest of its value at risk."""

import numpy as np
import pandas as pd
import pytest
from look_ahead import assert_forecasts_ignore_the_future
from made_up import prices_from, random_prices
from scipy import stats
from sklearn.metrics import mean_pinball_loss

import srvp_jax as srvp
from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.weights import load_weights
from srvp_jax.commands import evaluate as command
from srvp_jax.commands import forecast as forecast_command
from srvp_jax.commands.output import require_outputs
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.evaluation.risk import p_christoffersen, p_kupiec
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast, quantile_names
from srvp_jax.forecasting.portfolio import MEASURES
from srvp_jax.methods.baselines import Garch

DAILY = TaskConfig(period=1, horizon=1)
PANEL = Panel(random_prices(30).set_axis(["SPY", "NA", "=1"], axis=1))


@pytest.mark.parametrize(
    "text",
    [
        "series,weight\nSPY,1.25\nNA,-0.25\n",
        "\ufeffSeries, Weight\r\nna , -25%\r\nspy, 125 %\r\n'=1,0\r\n,\r\n\r\n",
        "Ticker;Sector;Weight\nSPY;a, b;1,25\nNA;;−0,25",
        'symbol\tweight (%)\nSPY\t125\nNA\t"(25)"',
        ',series,weight\n0,SPY,"1,25"\n1,NA,-2.5e-1\n',
    ],
)
def test_weights_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "w.csv").write_bytes(text.encode())
    assert list(load_weights(tmp_path / "w.csv", PANEL).items()) == [("SPY", 1.25), ("NA", -0.25)]


def test_weights_from_python():
    weights = {"NA": -0.25, "SPY": 1.25}
    for given in weights, pd.Series(weights), pd.DataFrame(weights.items(), columns=["series", "weight"]):
        assert load_weights(given, PANEL).to_dict() == weights
    with pytest.raises(UserError, match="series named portfolio"):
        load_weights(weights, Panel(PANEL.table.assign(portfolio=1.0)))
    with pytest.raises(UserError, match="changes of prices"):
        load_weights(weights, Panel(PANEL.table, TaskConfig("level")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"series,weight\nSPY,1\nTotal,1", "name 'Total', but the series are SPY, NA"),
        (b"series,weight\nSPY,0.5\nspy,0.5", "SPY more than once"),
        (b"series,weight\nSPY,60\nNA,40", "add up to 100"),
        (b"series,weight\nSPY,\nNA,1", "weight of SPY is ''"),
        (b"series,weight\nSPY,inf", "not a number"),
        (b"series,weight\nSPY,0", "no weight other than zero"),
        (b"series,weight\n", "no weight other than zero"),
        (b"series,weight\nSPY,0,5", "as many cells"),
        (b"SPY,0.5\nNA,0.5", "one column named series"),
        (b"series,weight\nNestl\xe9,1", "UTF-8"),
        (b"", "cannot be read"),
    ],
)
def test_weights_that_are_unclear_are_refused(tmp_path, content, message):
    (tmp_path / "w.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_weights(tmp_path / "w.csv", PANEL)


def test_the_names_of_quantiles():
    assert list(quantile_names([0.975, 0.07, 0.025, 1e-7, 0.01])) == ["q0.00001", "q1", "q2.5", "q7", "q97.5"]
    with pytest.raises(UserError, match="between 0 and 1"):
        evaluate(data="no such file", quantiles=[5])


def test_gaussian_prices_get_the_gaussian_risk():
    covariance, weights = np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 4]]), np.array([1, -0.5, 0.25])
    prices = prices_from(np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance / 1e4, 1500))
    options = {"baselines": "up,random_walk", "task": TaskConfig(period=2, horizon=2)}
    evaluation = evaluate((), prices, prices.index[-150], weights=dict(zip("ABC", weights, strict=True)), **options)
    risk = evaluation.risk
    assert set(risk["method"]) == {"random_walk", "fhs"}
    risk = risk.query("step == 2")
    deviation, z = np.sqrt(2 * weights @ covariance @ weights), stats.norm.isf(risk["level"])
    np.testing.assert_allclose(risk["value_at_risk"], deviation * z, rtol=0.15)
    np.testing.assert_allclose(risk["expected_shortfall"], deviation * stats.norm.pdf(z) / risk["level"], rtol=0.15)
    plain = evaluate((), prices, prices.index[-150], **options)
    pd.testing.assert_frame_equal(evaluation.ranking(), plain.ranking())


def test_a_portfolio_of_one_series_has_its_quantiles_and_a_failed_method_has_none(monkeypatch):
    learn = Garch.learn
    monkeypatch.setattr(Garch, "learn", lambda self, history: 1 / (history.series != ("C",)) and learn(self, history))
    prices = random_prices(300) + 1
    options = {"baselines": "har,garch", "quantiles": [0.05, 0.95], "start": prices.index[-12]}
    table = evaluate(data=prices, weights={"B": -2}, **options).forecasts.set_index(["method", "series"]).sort_index()
    for ours, theirs in ("q5", "q95"), ("q70", "q30"), ("actual", "actual"):
        expected = -2 * table.loc[("garch", "B"), theirs]
        np.testing.assert_allclose(table.loc[("garch", "portfolio"), ours], expected, atol=0.03)
    assert set(evaluate(data=prices, weights={"B": 1, "C": 1}, **options).risk["method"]) == {"har", "fhs"}


def test_filtered_historical_simulation_by_hand():
    prices = random_prices(1300)
    evaluation = evaluate((), prices, prices.index[-1], baselines="up", task=DAILY, weights={"A": 0.7, "C": 0.3})
    returns = (100 * prices.pct_change() @ [0.7, 0, 0.3]).to_numpy()[1:-1]
    variance, scaled = returns.var(), []
    for value in returns:
        scaled.append(value / variance**0.5)
        variance = 0.94 * variance + 0.06 * value**2
    losses, risk = -np.sort(scaled[-1000:]) * variance**0.5, evaluation.risk.set_index("level")
    assert risk.loc[0.01, "value_at_risk"] == pytest.approx(losses[9:11].mean())
    assert risk.loc[0.05, "expected_shortfall"] == pytest.approx(losses[:50].mean())


def test_kupiec_and_christoffersen_by_hand():
    breaches = np.zeros(250)
    breaches[[10, 11, 12, 100, 200]] = 1
    ratio = 2 * (5 * np.log(0.02 / 0.01) + 245 * np.log(0.98 / 0.99))
    assert p_kupiec(np.append(breaches, np.nan), 0.01) == pytest.approx(stats.chi2.sf(ratio, 1))

    def likelihood(hits, misses):
        return hits * np.log(hits / (hits + misses)) + misses * np.log(misses / (hits + misses))

    ratio = 2 * (likelihood(3, 241) + likelihood(2, 3) - likelihood(5, 244))
    assert p_christoffersen(breaches) == pytest.approx(stats.chi2.sf(ratio, 1))
    assert p_kupiec(np.zeros(250), 0.05) == pytest.approx(stats.chi2.sf(-500 * np.log(0.95), 1))
    assert np.isnan(p_christoffersen(np.zeros(250)))


@pytest.mark.parametrize("method", ["random_walk", "fhs"])
def test_a_portfolio_does_not_look_ahead(method):
    def forecast_of(table):
        options = {"baselines": "random_walk", "weights": {"A": 1, "B": -1}}
        return evaluate((), table, table.index[-13], **options).portfolio.made[method]

    assert_forecasts_ignore_the_future(forecast_of, random_prices(200), np.arange(186, 190))


def test_the_command_writes_the_portfolio_and_its_risk(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    prices = random_prices(400)
    prices.iloc[350, 0] = np.nan
    prices.to_csv("prices.csv")
    (tmp_path / "w.csv").write_text("series,weight\nA,60%\nB,40%")
    flags = "--data prices.csv --weights w.csv --quantiles 0.05 0.1 0.025 --task.period 1 --task.horizon 2 --out out"
    command.main([*flags.split(), "--baselines", "up,har"])
    assert "Portfolio risk at 2.5%, step 1" in capsys.readouterr().out
    assert "Kupiec" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    forecasts = pd.read_parquet("out/forecasts.parquet")
    assert list(forecasts.filter(regex="^q"))[:4] == ["q2.5", "q5", "q10", "q20"]
    rows = forecasts.query("method == 'har' and series == 'portfolio' and step == 1").dropna()
    expected = 100 * (prices / prices.shift() - 1)[["A", "B"]] @ [0.6, 0.4]
    np.testing.assert_allclose(rows["actual"], expected[rows["date"]])
    risk = pd.read_csv("out/risk.csv", index_col=["method", "step", "level"]).loc["har", 1, 0.05]
    assert (risk["origins"], risk["breaches"]) == (77, (rows["actual"] < rows["q5"]).sum())
    assert 0 < risk["value_at_risk"] == pytest.approx(-rows["q5"].mean())
    assert risk["pinball"] == pytest.approx(mean_pinball_loss(rows["actual"], rows["q5"], alpha=0.05))
    scores = pd.read_csv("out/scores.csv").query("method == 'har' and series == 'portfolio' and step == 1")
    assert scores["mae"].item() == pytest.approx((rows["point"] - rows["actual"]).abs().mean())
    require_outputs(tmp_path / "out", [path.name for path in (tmp_path / "out").iterdir()])


def test_a_portfolio_starts_with_its_last_holding():
    class Normal:
        def fit(self, history):
            return self

        def forecast(self, panel, origins):
            return Forecast.from_quantiles(0 * panel.values[origins, None, :, None] + stats.norm.ppf(QUANTILE_LEVELS))

    prices, halves = random_prices(300), {"A": 0.5, "B": 0.5}
    prices.iloc[:280, 1] = np.nan
    evaluation = evaluate((), prices, prices.index[270], None, "none", {"mine": Normal()}, task=DAILY, weights=halves)
    rows = evaluation.forecasts.query("series == 'portfolio'")
    assert rows.groupby("method")["date"].min().to_dict() == dict.fromkeys(["fhs", "mine"], prices.index[282])
    assert (evaluation.risk["origins"] == 18).all() and (evaluation.risk["value_at_risk"].notna()).all()


def test_todays_risk_is_what_the_backtest_scores(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(forecast_command, "tune_process", lambda: None)
    prices, weights = random_prices(300), {"A": 1.5, "C": -0.5}
    prices[:-2].to_csv("prices.csv")
    (tmp_path / "w.csv").write_text("series,weight\nA,1.5\nC,-0.5")
    flags = "har --data prices.csv --weights w.csv --quantiles 0.01 --task.period 2 --horizon 2"
    forecast_command.main(flags.split())
    risk, table = pd.read_csv("risk.csv"), pd.read_csv("forecast.csv")
    assert f"{risk['expected_shortfall'][0]:.2f}" in capsys.readouterr().out.partition("expected shortfall")[2]
    assert table.query("series == 'portfolio'")["q1"].tolist() == pytest.approx(list(-risk["value_at_risk"][::3]))
    options = {"baselines": "har", "task": TaskConfig(period=2, horizon=2), "weights": weights}
    scored = evaluate((), prices, prices.index[-2], **options).risk.query("method == 'har'")
    model, columns = srvp.fit(prices[:-2], 2, "har", period=2), ["step", "level", *MEASURES]
    for other in scored, model.risk(weights):
        np.testing.assert_allclose(risk[columns], other[columns])
    np.testing.assert_allclose(model.predict(quantiles=[0.01], weights=weights)["q1"], table["q1"])
    require_outputs(tmp_path, ["forecast.csv", "forecast.png", "risk.csv"])
    with pytest.raises(UserError, match="point alone"):
        srvp.fit(prices, 2, "up").risk(weights)


def test_weights_in_a_spreadsheet(tmp_path):
    pd.DataFrame({"Series": ["SPY", "NA"], "Weight": [1.25, "-25%"]}).to_excel(tmp_path / "w.xlsx", index=False)
    assert load_weights(tmp_path / "w.xlsx", PANEL).to_dict() == {"SPY": 1.25, "NA": -0.25}


def test_a_portfolio_is_scored_once_its_last_holding_has_returns(tmp_path):
    table = random_prices(400)
    table.iloc[:360, 2] = np.nan
    evaluation = evaluate(data=table, start=table.index[355], baselines="random_walk", weights={"A": 0.5, "C": 0.5})
    evaluation.save(tmp_path)
    assert evaluation.forecasts.query("series == 'portfolio'")["origin"].min() == table.index[360 + 10]
