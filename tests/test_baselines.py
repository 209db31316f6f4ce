import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from look_ahead import assert_no_look_ahead
from made_up import prices_from, random_prices
from scipy import stats

from data_pipeline.covariates import SHARED
from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.volatility import Volatility
from srvp_jax.evaluation import runner
from srvp_jax.evaluation.runner import Fold, run_methods
from srvp_jax.forecasting.forecast import DECILES, Forecast
from srvp_jax.methods.baselines import BASELINES, Arima, Garch, Lstm, choose_baselines
from srvp_jax.methods.baselines.base import Fitted
from srvp_jax.methods.baselines.distributions import spread

pytestmark = pytest.mark.filterwarnings("ignore")
LEVELS = TaskConfig(target="level", horizon=6)
QUICK = {name: baseline for name, baseline in BASELINES.items() if name != "chronos"} | {"lstm": Lstm(4, 5)}
needs_chronos = pytest.mark.skipif(not find_spec("chronos"), reason="the extra `chronos` is not installed")


def monthly(rows=120, noise=0.5):
    t = np.arange(rows)
    values = 0.2 * t - 10 + 5 * np.sin(2 * np.pi * t / 12) + np.random.default_rng(0).normal(0, noise, rows)
    return pd.DataFrame({"A": values}, pd.date_range("2000-01-01", periods=rows, freq="MS"))


def clustered_prices(rows=1500, series=2):
    """Volatility is 1% and 3% in turn, for 100 rows each."""
    sizes = np.where(np.arange(rows) // 100 % 2, 0.03, 0.01)[:, None]
    return prices_from(sizes * np.random.default_rng(0).normal(size=(rows, series)))


def forecast(method, table, origins, task=None):
    return Fold(Panel(table, task or TaskConfig()), np.array(origins)).forecast(BASELINES.get(method, method))


@pytest.mark.parametrize("name", [name for name, baseline in QUICK.items() if "change" in baseline.targets])
def test_no_baseline_of_prices_looks_ahead(name):
    table = random_prices(160, 1 if name in ("arima", "prophet") else 2)
    assert_no_look_ahead(lambda: QUICK[name], table, TaskConfig(period=3, horizon=4))


@pytest.mark.parametrize("name", ["seasonal_naive", "ets", "arima", "ridge"])
def test_no_baseline_of_levels_looks_ahead(name):
    assert_no_look_ahead(lambda: QUICK[name], monthly(60), LEVELS)


@pytest.mark.parametrize(
    "leak",
    [
        lambda panel, origins: panel.values[origins + 1],
        lambda panel, origins: panel.values[origins] / np.nanstd(panel.values),
        lambda panel, origins: panel.values[np.where(origins > origins[0], origins + 1, origins)],
    ],
    ids=["tomorrow", "scaling", "only after the first origin"],
)
def test_a_planted_leak_is_found(leak):
    class Leaky:
        def fit(self, history):
            return Fitted(lambda panel, origins: Forecast(leak(panel, origins)[:, None].repeat(10, axis=1)))

    with pytest.raises(AssertionError, match="Look-ahead"):
        assert_no_look_ahead(Leaky)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("persistence", [36] * 6), ("sma", [18] * 6), ("seasonal_naive", [9, 16, 25, 36, 9, 16])],
)
def test_naive_rules_by_hand(name, expected):
    table = pd.DataFrame({"A": np.r_[np.zeros(10), np.arange(20) ** 2]}, pd.date_range("2010", periods=30))
    made = forecast(name, table, [16], TaskConfig(target="level", horizon=6, season=4))
    assert made.point.ravel().tolist() == expected


def test_spread_counts_the_errors_that_carry_the_centre_above_zero():
    made = spread(np.full((1, 1, 1), 1.0), np.array([2.0]), np.arange(-5.0, 6)[:, None])
    assert made.p_up.item() == pytest.approx(6 / 11)
    assert made.quantiles.ravel() == pytest.approx(1 + 2 * np.arange(-4, 5))


def test_random_walk_is_lognormal_around_the_known_prices():
    table = random_prices(series=1)
    price, made = table["A"].to_numpy(), forecast("random_walk", table, [250])
    returns = np.diff(np.log(price[:251]))
    for step, days, known in (2, 2, price[250] / price[247]), (8, 5, 1):
        ratio = stats.lognorm(returns.std() * days**0.5, scale=known * np.exp(days * returns.mean()))
        assert made.quantiles[0, step - 1, 0] == pytest.approx(100 * (ratio.ppf(DECILES) - 1))
        assert made.at([0.01, 0.975])[0, step - 1, 0] == pytest.approx(100 * (ratio.ppf([0.01, 0.975]) - 1))
        assert made.p_up[0, step - 1, 0] == pytest.approx(ratio.sf(1))


def test_garch_variances_are_those_of_arch():
    from arch import arch_model

    table = clustered_prices(series=1)
    returns = 100 * Panel(table).returns[1:, 0]
    params = arch_model(returns[:1000], o=1, dist="t").fit(disp="off").params
    expected = arch_model(returns, o=1, dist="t").fix(params).conditional_volatility[1000:1400]
    bands = np.ptp(np.log1p(forecast("garch", table, range(1000, 1400), TaskConfig(period=1)).quantiles / 100), -1)
    assert bands[:, 0, 0] / bands[0, 0, 0] == pytest.approx(expected / expected[0], rel=0.01)


def test_garch_paths_are_those_that_arch_simulates():
    from arch import arch_model

    table = clustered_prices(series=1)
    returns = Panel(table).returns[1:1201, 0]
    fit = arch_model(100 * returns, o=1, dist="t").fit(disp="off")
    paths = fit.forecast(horizon=10, method="bootstrap", simulations=20_000, random_state=np.random.RandomState(0))
    expected = 100 * np.expm1(np.quantile(paths.simulations.values[0, :, 5:].sum(axis=1), DECILES) / 100)
    assert forecast("garch", table, [1200]).quantiles[0, -1, 0] == pytest.approx(expected, abs=0.04 * np.ptp(expected))


@pytest.mark.parametrize("name", ["garch", "har", "volatility"])
def test_bands_follow_the_volatility(name):
    bands = np.ptp(forecast(name, clustered_prices(), [1240, 1340]).quantiles[:, 0], axis=-1).mean(axis=1)
    assert bands == pytest.approx(2 * 1.28 * np.array([1, 3]), rel=0.3)


def test_volatility_gives_the_mean_absolute_return_and_survives_a_flat_series():
    table = random_prices(1500).assign(flat=5.0)
    expected = Volatility.fit(Panel(table[:1200])).expected(Panel(table))
    assert expected.shape == (1500, 10, 4)
    assert expected[100:, :, :3].mean() == pytest.approx(0.01 * (2 / np.pi) ** 0.5, rel=0.03)
    assert (expected[..., :3] > 0).all() and not expected[..., 3].any()


def test_arima_with_a_fixed_order_is_that_of_statsmodels():
    from statsmodels.tsa.arima.model import ARIMA

    y = monthly()["A"].to_numpy()
    expected = ARIMA(y[:101], order=(1, 1, 1)).fit().apply(y[:111]).get_forecast(6)
    made = forecast(Arima((1, 1, 1)), monthly(), [100, 110], LEVELS)
    assert made.point[1, :, 0] == pytest.approx(expected.predicted_mean, rel=1e-3)
    assert made.quantiles[1, :, 0, -1] == pytest.approx(expected.conf_int(alpha=0.2)[:, 1], rel=1e-3)


def test_arima_repeats_a_long_season_and_widens_with_each_one():
    rng, pattern = np.random.default_rng(0), np.random.default_rng(1).normal(0, 30, 50)
    values = (pattern + rng.normal(size=(14, 50)).cumsum(axis=0)).ravel()
    table = pd.DataFrame({"A": values}, pd.date_range("2020", periods=700))
    made = forecast("arima", table, [599], TaskConfig("level", horizon=100, season=50))
    assert made.point.ravel() == pytest.approx(np.tile(values[550:600], 2), abs=0.5)
    assert np.ptp(made.quantiles[0, [25, 75], 0], axis=-1) == pytest.approx(2.563 * np.sqrt([1, 2]), rel=0.1)


def test_ets_is_that_of_statsmodels():
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    y = monthly()["A"]
    form = {"trend": "add", "seasonal": "add", "initialization_method": "heuristic"}
    params = ETSModel((y[:101] - y[:101].mean()) / y[:101].std(ddof=0), **form).fit(disp=False).params
    made = forecast("ets", monthly(), [100, 110], LEVELS)
    assert made.point[1, :, 0] == pytest.approx(
        ETSModel(y[:111], **form).smooth(params).forecast(6).to_numpy(), abs=1e-3
    )


@pytest.mark.parametrize("method", ["ets", "arima", "ridge", "prophet", "boosting", Lstm(steps=200)], ids=str)
def test_trend_and_season_are_learned(method):
    made = forecast(method, monthly(300), [280, 290], LEVELS)
    truth = Panel(monthly(300, noise=0), LEVELS)
    assert np.abs(made.point - truth.values[truth.future_rows(np.array([280, 290]))]).mean() < 0.8
    assert (np.diff(made.quantiles) > 0).all()


def test_var_finds_a_series_that_follows_another():
    leader = np.random.default_rng(0).normal(0, 0.01, 401)
    table = prices_from(np.c_[leader[1:], leader[:-1] + np.random.default_rng(1).normal(0, 1e-4, 400)])
    made = forecast("var", table, range(380, 390), TaskConfig(period=1))
    assert made.point[:, 0, 1] == pytest.approx(100 * leader[381:391], abs=0.06)


def test_a_failure_stays_with_its_series():
    class Fussy(Garch):
        def learn(self, history):
            assert history.series != ("A",), "no luck"
            return super().learn(history)

    table = random_prices(series=2)
    made = forecast(Fussy(), table, [250])
    assert list(made.failures) == ["A"] and "no luck" in made.failures["A"]
    assert np.isnan(made.point[..., 0]).all() and np.isnan(made.p_up[..., 0]).all()
    assert made.quantiles[:, :, 1] == pytest.approx(forecast("garch", table, [250]).quantiles[:, :, 1])


@pytest.mark.parametrize("name", ["ets", "arima"])
def test_a_season_that_grows_with_the_level_is_followed(name):
    t = np.arange(120)
    truth = np.exp(0.02 * t + 0.3 * np.sin(2 * np.pi * t / 12))
    table = monthly().assign(A=truth * np.random.default_rng(0).lognormal(0, 0.02, 120))
    made = forecast(name, table, [107], TaskConfig("level", horizon=12))
    assert made.point.ravel() == pytest.approx(truth[108:], rel=0.05)


def test_ets_and_arima_together_forecast_air_passengers(shared):
    table = pd.read_csv(shared / "data/AirPassengers.csv", index_col=0, parse_dates=True)
    points = [forecast(name, table, [131], TaskConfig("level", horizon=12)).point[0] for name in ("ets", "arima")]
    assert np.abs(np.mean(points, axis=0) - table[132:]).mean().item() < 18


@pytest.mark.parametrize("name", ["ets", "var", "ridge", "garch", "volatility"])
def test_after_a_fall_price_bands_widen_with_the_step(name):
    table = random_prices(700, 2)
    table.iloc[680:, 0] *= 2 / 3
    ratios = 1 + forecast(name, table, [660, 680]).quantiles[1, :5, 0] / 100
    assert (np.diff(ratios[:, -1] / ratios[:, 0]) > 0).all()


def test_the_tails_of_volatility_are_steady_and_hold_their_share():
    panel, origins = Panel(clustered_prices(2500, 3), TaskConfig(period=1, horizon=1)), np.arange(1000, 2499)
    low = Fold(panel, origins).forecast(BASELINES["volatility"]).at([0.05])[:, 0, :, 0]
    assert (panel.values[origins + 1] < low).mean() == pytest.approx(0.05, abs=0.012)
    assert (np.diff(np.sign(np.diff(low, axis=0)), axis=0) != 0).mean() < 0.6


def with_covariates(rows=400):
    """A follows its own known `price`, a shared category and, two rows late, `orders`. B follows its own price."""
    rng, dates = np.random.default_rng(0), pd.date_range("2020", periods=rows)
    prices, orders, day = rng.normal(size=(rows, 2)), rng.normal(size=rows), rng.choice(["plain", "sale"], rows)
    values = 50 - 3 * prices + rng.normal(0, 0.1, (rows, 2))
    values[:, 0] += 4 * (day == "sale") + 2 * np.roll(orders, 2)
    known = pd.DataFrame({("price", "A"): prices[:, 0], ("price", "B"): prices[:, 1], ("day", SHARED): day}, dates)
    task = TaskConfig("level", horizon=2)
    return Panel(
        pd.DataFrame(values, dates, ["A", "B"]), task, known, pd.DataFrame({("orders", SHARED): orders}, dates)
    )


@pytest.mark.parametrize(("name", "share"), [("ridge", 0.15), ("boosting", 0.5)])
def test_covariates_are_used(name, share):
    panel, origins = with_covariates(), np.arange(350, 398)
    outcomes = panel.values[panel.future_rows(origins)]
    errors = [
        Fold(one, origins).forecast(BASELINES[name]).point - outcomes for one in (panel, Panel(panel.table, panel.task))
    ]
    assert (np.abs(errors[0]).mean(axis=(0, 1)) < share * np.abs(errors[1]).mean(axis=(0, 1))).all()


@pytest.mark.parametrize("name", ["ridge", "boosting", pytest.param("chronos", marks=needs_chronos)])
def test_later_rows_and_covariates_change_no_forecast(name):
    panel, origins = with_covariates(120), np.array([100, 105])
    table, known, past = panel.table.copy(), panel.known.copy(), panel.past.copy()
    table.iloc[106:], past.iloc[106:], known.iloc[108:] = 1e3, 1e3, [1e3, 1e3, "new"]
    original, other = (
        Fold(one, origins).forecast(BASELINES[name])
        for one in (panel.rows(0, 108), Panel(table, panel.task, known, past))
    )
    assert np.isfinite(original.quantiles).all(), original.failures
    np.testing.assert_equal(original.arrays(), other.arrays())


@pytest.mark.parametrize("name", ["ridge", "boosting"])
def test_the_calendar_gives_what_the_lags_do_not_reach(name):
    dates = pd.date_range("2020-01-06", periods=24 * 7 * 8, freq="h")
    table = pd.DataFrame(
        {"A": 10.0 + 5 * (dates.day_of_week == 3) + np.random.default_rng(0).normal(0, 0.3, len(dates))}, dates
    )
    made = forecast(name, table, [24 * (7 * 7 + 3) - 1], TaskConfig("level", horizon=6))
    assert made.point[0, -1, 0] > 12.5


@needs_chronos
def test_chronos_continues_a_season():
    made = forecast("chronos", monthly(300), [280], LEVELS)
    assert made.point[0] == pytest.approx(monthly(300, noise=0)[281:287].to_numpy(), abs=1)


@pytest.mark.parametrize(
    ("names", "task", "message"),
    [
        ("garch", LEVELS, "only for prices"),
        ("seasonal_naive", TaskConfig(), "not prices"),
        ("x", LEVELS, "no baseline"),
    ],
)
def test_a_baseline_that_does_not_suit_is_refused(names, task, message):
    with pytest.raises(UserError, match=message):
        choose_baselines(names, task)


def test_groups_and_names_combine():
    assert list(choose_baselines("default, var,ets", LEVELS)) == [
        "persistence",
        "seasonal_naive",
        "ets",
        "ridge",
        "var",
    ]
    assert choose_baselines("arima", LEVELS, (2, 0, 0)) == {"arima": Arima((2, 0, 0))}


def test_importing_the_baselines_imports_no_library_of_theirs():
    libraries = {"jax", "arch", "sklearn", "statsmodels", "prophet"}
    code = f"import sys, srvp_jax.methods.baselines; print({libraries} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SRVP_CACHE", str(tmp_path))
    return tmp_path / "srvp-results"


@pytest.mark.parametrize("name", ["prophet", "chronos"])
def test_without_its_package_a_baseline_is_left_out_of_all_and_says_what_to_install(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(UserError, match=f"pip install {name}"):
        choose_baselines(name, TaskConfig())
    assert {"garch", name} & set(choose_baselines("all", TaskConfig())) == {"garch"}


def test_the_cache_is_by_content_and_mends_itself(cache, monkeypatch):
    fits, learn = [], Garch.learn
    monkeypatch.setattr(Garch, "learn", lambda *args: fits.append(1) or learn(*args))
    table = random_prices(series=1)

    def run(table=table, origin=250, baseline=BASELINES["garch"]):
        return run_methods({"garch": baseline}, [Fold(Panel(table.copy()), np.array([origin]))])["garch"].quantiles

    first = run()
    assert np.array_equal(run(), first) and len(fits) == 1
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    assert np.array_equal(run(), first) and len(fits) == 2
    run(table=table + 1), run(origin=251), run(baseline=Garch(samples=64))
    monkeypatch.setattr("srvp_jax.versions.SOURCE", "edited")
    run()
    assert len(fits) == 6


def test_workers_give_the_same_forecasts_and_stay_quiet(cache, monkeypatch, capfd):
    monkeypatch.setattr(runner, "WORKERS_PAY_FROM", 0)
    monkeypatch.setattr(runner, "JOB_SECONDS", 0.04)
    monkeypatch.setattr("srvp_jax.console.LINE_SECONDS", 3600)
    fold = Fold(Panel(random_prices().assign(B=1.0)), np.arange(250, 260))
    made = run_methods({"garch": Garch()}, [fold])["garch"]
    np.testing.assert_allclose(made.quantiles, fold.forecast(Garch()).quantiles, atol=1e-5)
    assert not made.failures and not made.point[..., 1].any()
    assert capfd.readouterr() == ("", "")
