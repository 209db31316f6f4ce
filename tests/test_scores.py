import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import random_prices
from scipy import stats
from sklearn import metrics

from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from srvp_jax.commands.output import show_and_save
from srvp_jax.evaluation.metrics import Metric, choose_metrics
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.scores import Score
from srvp_jax.evaluation.significance import holm, interval, p_lower, p_next_day
from srvp_jax.forecasting.forecast import DECILES, QUANTILE_COLUMNS, Forecast
from srvp_jax.methods.baselines.distributions import spread

ORIGINS = np.arange(99, 290)


def noisy(panel, noise, seed=0):
    truth = panel.values[panel.future_rows(ORIGINS)]
    return spread(truth + np.random.default_rng(seed).normal(0, noise, truth.shape), np.array(noise))


def by_hand(values, task, origins, point):
    table = pd.DataFrame({"A": values}, pd.bdate_range("2010", periods=len(values)), dtype=float)
    return Evaluation(Panel(table, task), np.array(origins), {"m": Forecast(np.array(point, float)[..., None])})


def test_sign_accuracy_by_hand():
    # The changes after the first origin are +, -, 0. Step 1 is right both times; step 2 is wrong, as 0 is not +.
    scores = by_hand([9, 8, 10, 11, 10, 10], TaskConfig(period=1, horizon=2), [2, 3], [[1, 0], [-1, 1]]).scores()
    assert scores.loc["m", "sign_0.5"] == pytest.approx(1 / (1 + np.exp(-0.5)))
    assert scores.loc["m", "sign_10"] == pytest.approx(1 / (1 + np.exp(-10)))


def test_next_day_direction_has_no_overlap():
    # From 110 the price falls to 108, still 8% above two rows before. +12% has that sign, but implies a rise.
    for point, right in (12, 0), (9, 1), (10, 0):
        scores = by_hand([100, 100, 100, 110, 108], TaskConfig(period=2, horizon=1), [3], [[point]]).scores()
        assert scores.loc["m", ["sign_10", "next_day"]].tolist() == [1, right]


def test_mase_and_mape_by_hand():
    # A season ago is off by 2 in the history. The errors are 1 and 5, and MAPE leaves out the outcome of zero.
    task = TaskConfig(target="level", horizon=2, season=2)
    scores = by_hand([1, 5, 3, 7, 0, -10], task, [3], [[1, -5]]).scores()
    assert scores.loc["m", ["mase", "mape"]].tolist() == [1.5, 50]
    assert "sign_10" not in scores


def test_scores_agree_with_scikit_learn_where_outcomes_are_missing():
    table = random_prices()
    table.iloc[[120, 121, 200], 1] = np.nan
    panel = Panel(table)
    evaluation = Evaluation(panel, ORIGINS, {"m": noisy(panel, 2.0)})
    scores, deviations = evaluation.scores(["series", "step"]), (100 * table.pct_change(5))[:100].std()
    for (series, step), rows in evaluation.forecasts.dropna().query("step in (1, 7)").groupby(["series", "step"]):
        y, point = rows["actual"], rows["point"]
        pinball = [
            metrics.mean_pinball_loss(y, rows[q], alpha=a) for q, a in zip(QUANTILE_COLUMNS, DECILES, strict=True)
        ]
        expected = {
            "sign_10": metrics.accuracy_score(np.sign(y), np.sign(point)),
            "brier": metrics.brier_score_loss(y > 0, rows["p_up"]),
            "ql": 2 * np.mean(pinball) / deviations[series],
            "coverage": y.between(rows["q10"], rows["q90"]).mean(),
            "mae": metrics.mean_absolute_error(y, point),
            "mape": 100 * metrics.mean_absolute_percentage_error(y, point),
            "mse": metrics.mean_squared_error(y, point),
            "rmse": metrics.root_mean_squared_error(y, point),
            "nrmse": metrics.root_mean_squared_error(y, point) / deviations[series],
        }
        assert scores.loc[("m", step, series), list(expected)].to_dict() == pytest.approx(expected)
    assert evaluation.scores().loc["m", "ql"] == pytest.approx(scores["ql"].mean())
    assert evaluation.scores("step").loc[("m", 7), "ql"] == pytest.approx(scores.loc[("m", 7), "ql"].mean())


@given(st.integers(0, 1000), st.floats(0, 0.6), st.floats(0, 1000))
def test_the_origins_average_to_the_score_whatever_is_missing(seed, missing, decay):
    rng = np.random.default_rng(seed)
    losses = np.where(rng.random((30, 4, 3)) < missing, np.nan, rng.random((30, 4, 3)))
    score = Score.of(losses, decay)
    assert score.by_origin.mean(axis=0) == pytest.approx(score.by_series)
    assert score.by_series == pytest.approx(np.average(np.nanmean(losses, 0), 0, np.exp(-decay * np.arange(4))))


def test_diebold_mariano_by_hand():
    difference, rows = np.random.default_rng(0).normal(-0.1, 1, 200), np.arange(200) + 0.5
    waves = [np.sqrt(2 / 200) * np.cos(np.pi * j * rows / 200) @ difference for j in range(1, 11)]
    error = np.sqrt(np.mean(np.square(waves)) / 200)
    assert p_lower(5 + difference, np.full(200, 5), 20) == pytest.approx(stats.t.cdf(difference.mean() / error, 10))
    assert interval(difference, 20) == pytest.approx(stats.t.interval(0.95, 10, difference.mean(), error))


def test_intervals_and_tests_hold_their_level_on_a_short_span():
    rates = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/intervals.py"))["rates"](200, (60,), seed=7)[60]
    # Three standard errors of 200 pairs.
    assert rates.filter(like="covered").between(0.904, 0.996).all() and rates.filter(like="rejected").max() < 0.096


def test_holm_by_hand():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, np.nan])), [0.08, 0.03, np.nan])


def test_pesaran_timmermann_by_hand():
    came, said = np.repeat([1.0, 1, -1, -1], [30, 20, 20, 30]), np.repeat([1.0, -1, 1, -1], [30, 20, 20, 30])
    assert p_next_day(came, said) == pytest.approx(stats.norm.sf(0.1 / 0.05))
    assert np.isnan(p_next_day(came, np.ones(100)))


def test_intervals_allow_for_overlap():
    noise = np.random.default_rng(0).normal(size=2004)
    low, high = interval(np.convolve(noise, np.ones(5), "valid"), 20)
    assert high - low == pytest.approx(2 * 2.0 * 5 / 2000**0.5, rel=0.2)
    assert np.isnan(interval(noise[:59], 20)).all()


def test_the_ranking_is_by_quantile_loss_and_then_by_mase():
    panel = Panel(random_prices())
    truth = panel.values[panel.future_rows(ORIGINS)]
    made = {
        "signs alone": Forecast(50 * truth),
        "points": Forecast(noisy(panel, 2.0).point),
        "right signs": spread(5 * truth, np.ones(1)),
        "close": noisy(panel, 1.0),
    }
    ranking = Evaluation(panel, ORIGINS, made).ranking()
    assert list(ranking.index) == ["close", "right signs", "points", "signs alone"]
    assert ranking["sign_10"].iloc[0] < 1 == ranking["sign_10"].iloc[1]


def test_the_headline_says_how_the_users_methods_did_against_the_best_baseline():
    panel = Panel(random_prices())
    noises = {"good": 1, "same": 2, "poor": 2.5, "random_walk": 3, "har": 2}
    made = {name: noisy(panel, float(noise), seed) for seed, (name, noise) in enumerate(noises.items())}
    made |= {"points": Forecast(made["good"].point), "persistence": Forecast(made["random_walk"].point)}
    evaluation = Evaluation(panel, ORIGINS, made)
    assert [line.split(" (")[0] for line in str(evaluation.headline).splitlines()] == [
        "good beats the best baseline, har, on quantile loss",
        "same cannot be told apart from the best baseline, har, on quantile loss",
        "poor loses to the best baseline, har, on quantile loss",
        "points beats the best baseline, har, on MASE",
    ]
    assert evaluation.headline.tests.loc["good", "relative"] == pytest.approx(-0.5, abs=0.03)

    def sentence(origins=ORIGINS, **made):
        return str(Evaluation(panel, origins, made).headline)

    exact = Forecast(panel.values[panel.future_rows(ORIGINS)])
    assert "loses to the best baseline, sma, on MASE" in sentence(mine=made["good"], har=made["har"], sma=exact)
    assert "cannot be told apart" in sentence(mine=made["har"], har=made["har"])
    assert "no baseline was run" in sentence(mine=exact) and not sentence(har=exact)
    good, poor = (Forecast(made[name].point[:20]) for name in ("good", "poor"))
    assert "20 origins are too few" in sentence(ORIGINS[:20], mine=good, sma=poor)


def test_ranking_and_comparisons_of_groups():
    panel = Panel(random_prices())
    made = {"poor": noisy(panel, 3.0), "good 0": noisy(panel, 1.0, 1), "good 1": noisy(panel, 1.2, 2)}
    evaluation = Evaluation(panel, ORIGINS, made)
    ranking = evaluation.ranking("rmse")
    assert list(ranking.index) == ["good 0", "good 1", "poor"]
    assert ranking["rmse"].between(ranking["rmse_low"], ranking["rmse_high"]).all()
    for score in "ql", "sign_0.5":
        compared, scores = evaluation.compare(["good 0", "good 1"], "poor", score), ranking[score]
        assert compared.difference == pytest.approx(scores.iloc[:2].mean() - scores["poor"])
        assert compared.low < compared.difference < compared.high and compared.p_better < 0.001
    with pytest.raises(UserError, match="no method 'fair'"):
        evaluation.compare("fair", "poor")


def test_a_users_metric_reaches_every_table_and_the_report(tmp_path, capsys):
    panel = Panel(random_prices())
    gain = Metric("gain", lambda forecast, truth: np.sign(forecast.point) * truth.actual - 5, "higher", title="Gain")
    made = {"poor": noisy(panel, 9.0), "good": noisy(panel, 1.0)}
    evaluation = Evaluation(panel, ORIGINS, made, choose_metrics(own=[gain]))
    rows = evaluation.forecasts_of("good")
    expected, ranking = (np.sign(rows["point"]) * rows["actual"]).mean() - 5, evaluation.ranking("gain")
    assert list(ranking.index) == ["good", "poor"] and ranking.loc["good", "gain"] == pytest.approx(expected)
    assert ranking.loc["good", "gain_low"] < expected < ranking.loc["good", "gain_high"] < 0
    compared = evaluation.compare("good", "poor", "gain")
    assert compared.p_better < 0.001 and compared.relative > 0
    show_and_save(evaluation, tmp_path)
    assert pd.read_csv(tmp_path / "scores.csv")["gain"][1] == pytest.approx(expected)
    assert "Gain" in capsys.readouterr().out.splitlines()[1]
    assert "good has the best Gain" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(UserError, match="name ql is taken"):
        choose_metrics(own=[Metric("ql", gain.loss)])
    with pytest.raises(UserError, match=r"mean must give an array of the shape \(191, 10, 3\)"):
        Evaluation(panel, ORIGINS, made, [Metric("mean", lambda forecast, truth: forecast.point.mean())]).scores()
