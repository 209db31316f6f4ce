import numpy as np
import pandas as pd
import pytest
from made_up import random_prices
from scipy import signal, stats

from data_pipeline.errors import UserError
from srvp_jax.commands import diagnose as command
from srvp_jax.evaluation.diagnosis import diagnose

NOISE = np.random.default_rng(1).normal(size=(3, 1000))


def daily(**series):
    return pd.DataFrame(series, pd.date_range("2015-01-01", periods=1000))


def test_known_processes_are_recognised():
    momentum = signal.lfilter([1], [1, -0.6], NOISE[2]).cumsum()
    noise, walk, momentum = diagnose(daily(noise=NOISE[0], walk=NOISE[1].cumsum(), momentum=momentum)).series
    assert noise.levels.verdict == "stationary"
    assert (walk.levels.verdict, walk.moves.verdict) == ("not stationary", "stationary")
    assert (walk.memory, walk.seasonality, momentum.memory) == ("white noise", "absent", "autocorrelated")
    np.testing.assert_allclose(momentum.acf[:3], [0.6, 0.36, 0.216], atol=0.08)
    np.testing.assert_allclose(momentum.pacf[:3], [0.6, 0, 0], atol=0.08)


def test_ljung_box_and_correlation_match_their_formulas():
    diagnosis = diagnose(daily(a=NOISE[0].cumsum(), b=(NOISE[0] + NOISE[1]).cumsum()), season=1)
    moves = NOISE[0, 1:] - NOISE[0, 1:].mean()
    n = len(moves)
    q = n * (n + 2) * sum((moves[k:] @ moves[:-k] / (moves @ moves)) ** 2 / (n - k) for k in range(1, 11))
    assert diagnosis.series[0].ljung_box == pytest.approx(stats.chi2.sf(q, 10))
    assert diagnosis.correlation.loc["a", "b"] == pytest.approx(np.corrcoef(moves, moves + NOISE[1, 1:])[0, 1])


def test_the_decomposition_finds_its_model_and_season():
    trend, wave = np.linspace(50, 500, 1000), np.sin(2 * np.pi * np.arange(1000) / 7)
    added, scaled = diagnose(daily(added=trend + 20 * wave + NOISE[0], scaled=trend * (1 + wave / 5) + NOISE[1])).series
    assert (added.components.model, scaled.components.model) == ("additive", "multiplicative")
    assert added.seasonality == scaled.seasonality == "strong"
    np.testing.assert_allclose(added.components.parts["season"], 20 * wave, atol=0.3)
    np.testing.assert_allclose(scaled.components.parts["season"], 1 + wave / 5, atol=0.01)


def test_what_cannot_be_tested_is_named():
    prices = random_prices(60).assign(B=5.0)
    prices.iloc[[7, 30], 0] = prices.iloc[50:, 2] = np.nan
    diagnosis = diagnose(prices)
    assert "to test: B" in diagnosis.scope
    assert np.isfinite(diagnosis.tests()).all(axis=None)
    with pytest.raises(UserError, match="Too few rows"):
        diagnose(prices[:10])
    with pytest.raises(UserError, match="above zero"):
        diagnose(prices - 100, model="multiplicative")


def test_the_page_is_one_file_and_keeps_names_as_text(tmp_path, capsys):
    random_prices(60).set_axis(["<script>$\\x$", "日経", "C"], axis=1).to_csv(source := tmp_path / "prices.csv")
    command.main([str(source), "--out", str(tmp_path / "out"), "--pictures", "1"])
    page = (tmp_path / "out/diagnosis.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "://" not in page
    assert page.count("<img") == page.count('src="data:image/png;base64,') == 2
    assert "Stationarity:" in capsys.readouterr().out
