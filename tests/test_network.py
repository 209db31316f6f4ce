"""The quantile network of configs/series.py, its transform, and series as they come."""

import dataclasses
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from look_ahead import assert_no_look_ahead
from scipy import stats

import srvp_jax as srvp
from data_pipeline.covariates import SHARED
from data_pipeline.neighbours import DOUBT, NEAR, WIDE, nearest, nearest_in_groups, neighbourhood_means
from data_pipeline.panel import Panel
from data_pipeline.seasons import profile
from data_pipeline.settings import TaskConfig
from data_pipeline.splits import origins_of, split_history
from data_pipeline.transforms.profiles import Profiles
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS
from srvp_jax.methods.video.models import model_of
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.train import VideoMethod
from srvp_jax.model.layers import Mode
from srvp_jax.model.quantiles import Examples, Pinball
from srvp_jax.training.devices import Devices

CASES = Path(__file__).parent / "data/cases"
ONE = srvp.load_config("series").override(model={"members": 1})
SMALL = ONE.override(
    model={"state_size": 32, "widths": (32,), "dynamics_width": 32, "encoding_size": 16},
    train={"steps": 400, "batch_size": 128, "passes": 3},
)
TINY = SMALL.override(task={"horizon": 6}, model={"members": 2}, train={"steps": 4, "checkpoint_every": 2})


def hourly(rows=500, series=3, seed=0):
    dates, rng = pd.date_range("2021-03-01", periods=rows, freq="h"), np.random.default_rng(seed)
    values = 50 + 20 * np.sin(dates.hour.to_numpy() / 24 * 2 * np.pi)[:, None] + rng.normal(size=(rows, series))
    return pd.DataFrame(values, dates, [f"s{i}" for i in range(series)])


def covariates(dates, **columns):
    return pd.DataFrame({(name, SHARED): values for name, values in columns.items()}, dates)


def clip(transform, panel, origin):
    return transform.source(panel, np.arange(len(panel.series))[None]).inputs(np.array([0]), np.array([origin]))


def forecasts(config, folder, table):
    return srvp.evaluate(srvp.train(config, folder, table), baselines="none").forecasts


def test_a_profile_is_the_exponential_mean_of_like_rows():
    rng = np.random.default_rng(0)
    values, keys = np.where(rng.random((200, 2)) < 0.2, np.nan, rng.normal(size=(200, 2))), rng.integers(7, size=200)
    expected = pd.DataFrame(values).groupby(keys).ewm(alpha=0.25).mean().droplevel(0).sort_index()
    np.testing.assert_allclose(profile(values, keys), expected)


@given(st.integers(1, 50), st.integers(0, 99))
def test_a_neighbourhood_is_the_mean_of_the_most_correlated_series(count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(60, count)) + rng.normal(size=(60, 1)) * rng.normal(size=count))
    related, series = table.corr(), rng.permutation([*range(count), -1, count])  # With a blank, and a new series.
    table = table.mask(rng.random(table.shape) < 0.2)
    values = table.reindex(columns=series, fill_value=1e6).to_numpy()
    for size, means in zip(
        (NEAR, WIDE), neighbourhood_means(values, series, *nearest(related.to_numpy())), strict=True
    ):
        expected = pd.DataFrame(0.0, table.index, series)
        for name in table:
            weights = related[name].drop(name).clip(lower=0).nlargest(size) ** 2
            others = table[weights.index]
            expected[name] = (others * weights).sum(axis=1) / ((others.notna() * weights).sum(axis=1) + DOUBT)
        np.testing.assert_allclose(means, expected, atol=0.01)


def test_a_pixel_sees_its_neighbours_in_other_frames_and_no_unrelated_series():
    shock, table = np.random.default_rng(1).normal(0, 3, (500, 1)), hourly()
    table += shock * [1, 1, -1]
    transform, task = Profiles.fit(Panel(table, TINY.task)), TINY.task

    def first_pixel(moved):
        source = transform.source(Panel(table.assign(**moved), task), np.arange(3)[:, None])
        return source.inputs(np.array([0]), np.array([450])).past

    assert not np.allclose(first_pixel({}), first_pixel({"s1": table.s1.mask(table.index == table.index[450], 0)}))
    np.testing.assert_array_equal(first_pixel({}), first_pixel({"s2": table.s2[::-1].to_numpy()}))
    np.testing.assert_array_equal(first_pixel({"s1": table.s1[:300]}), first_pixel({"s1": np.nan}))  # It has ended.


def test_made_up_series_for_a_short_history_take_little_memory_and_neighbour_their_own_frame():
    history = Panel(hourly(48), TINY.task)
    tracemalloc.start()
    made = Profiles.fit(history).made_up(history, 4)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert made.present[0].size > 8000 and peak < 2**28  # One matrix of their correlations would take twice that.
    moves = np.random.default_rng(0).normal(size=(50, 3))[:, [0, 1, 0, 2, 2, 1]]
    neighbours, weights = nearest_in_groups(moves, 3)
    assert [(neighbours[i][0], weights[i][0]) for i in (0, 2, 3, 4)] == [(2, 1), (0, 1), (4, 1), (3, 1)]
    assert set(neighbours[1]) == {0, 1, 2} and set(neighbours[5]) == {3, 4, 5}


@given(st.integers(0, 440), st.sampled_from([1, 6, 50]), st.sampled_from(["h", "2D", "D", "MS"]))
def test_a_clip_uses_no_later_value_or_past_covariate(origin, horizon, spacing):
    table, rng = hourly(600), np.random.default_rng(origin)
    table = table.set_axis(pd.date_range("1970", periods=600, freq=spacing)).mask(rng.random(table.shape) < 0.1)
    table.iloc[:200, 1] = np.nan
    known = covariates(table.index, price=rng.normal(size=600), kind=rng.choice(list("abc"), 600))
    whole = Panel(table, TaskConfig("level", horizon=horizon), known, covariates(table.index, rain=rng.random(600)))
    transform, later = Profiles.fit(whole.rows(0, 550)), table.index > table.index[origin]
    other = Panel(
        table.mask(np.broadcast_to(later[:, None], table.shape), -3 * table)[: origin + horizon + 2],
        whole.task,
        known[: origin + horizon + 1],
        whole.past[~later],
    )
    for ours, theirs in zip(clip(transform, whole, origin), clip(transform, other, origin), strict=True):
        assert np.isfinite(ours).all()
        np.testing.assert_array_equal(ours, theirs)


def test_the_paths_of_a_periodic_series_are_its_future_and_decode_to_it():
    table = hourly().assign(s0=lambda t: 1 + t.index.hour**2.0, s1=lambda t: 1e9 - t.index.hour, s2=lambda t: -t.s0)
    panel, patch, origin = Panel(table, TaskConfig("level", horizon=60)), np.array([0]), np.array([400])
    source = Profiles.fit(panel).source(panel, np.array([[0, 1, 2]]))
    paths, (targets, _) = source.inputs(patch, origin).paths, source.targets(patch, origin)
    np.testing.assert_allclose(paths, targets[..., None].repeat(8, axis=-1), atol=1e-4)
    np.testing.assert_allclose(source.values(targets[..., None], patch, origin)[0, ..., 0], table[401:461], atol=1e-3)


def test_a_wild_value_is_a_gap_and_a_lasting_jump_is_not():
    task, tables = TaskConfig("level"), [hourly() for _ in range(3)]
    tables[0].iloc[300, 0], tables[1].iloc[300, 0] = 1e9, np.nan
    tables[2].iloc[300:, 0] += 1e4
    transform = Profiles.fit(Panel(hourly(), task))
    jax.tree.map(np.testing.assert_array_equal, *(clip(transform, Panel(table, task), 302) for table in tables[:2]))
    source = transform.source(Panel(tables[2], task), np.array([[0]]))
    assert source.values(np.zeros((1, 1, 1, 1)), np.array([0]), np.array([302])).item() > 1e4


def test_the_untrained_network_forecasts_its_base_and_the_loss_is_the_pinball_loss():
    panel, rng = Panel(hourly(), TINY.task), np.random.default_rng(0)
    model, patch = model_of(Renderer.fit(TINY, panel)), np.array([0])
    network = nnx.merge(model.graph, model.initial_states()[0].params)
    base = stats.lognorm.ppf(QUANTILE_LEVELS, rng.uniform(0.2, 1, (1, 6, 4, 1))).astype(np.float32)
    inputs = model.transform.source(panel, model.pixels).inputs(patch, np.array([300]))
    inputs = inputs._replace(base=base, spreads=0 * inputs.spreads)
    batch = Examples(inputs, patch, *rng.random((2, 1, 6, 4)))
    loss = jax.vmap(lambda key: Pinball()(network, batch, key, Mode(axis="devices")), axis_name="devices")
    errors = batch.targets[..., None] - base
    expected = (
        2 * (np.maximum(QUANTILE_LEVELS * errors, (QUANTILE_LEVELS - 1) * errors).mean(axis=-1) * batch.weights).mean()
    )
    assert jax.jit(loss)(jax.random.split(jax.random.key(0), 1))["pinball"] == pytest.approx(expected, rel=1e-5)


def test_only_later_members_learn_from_the_validation_span_and_batches_follow_the_step():
    config, tables = TINY.override(train={"steps": 20}), [hourly(), hourly()]
    split = split_history(Panel(tables[0], config.task), 0.2)
    tables[1][split.validation_start :] = tables[1][split.validation_start :].to_numpy()[::-1]
    renderer = Renderer.fit(config, Panel(tables[0][: split.validation_start], config.task))

    def targets(table, step=0):
        model = model_of(renderer)
        stepper = model.stepper(Panel(table, config.task), split, Devices.for_batch(1), model.initial_states(), step)
        return np.array([[batch.targets for batch in members] for members in stepper.batches])

    ours, theirs = map(targets, tables)
    assert np.array_equal(ours[:, 0], theirs[:, 0]) and not np.array_equal(ours[:, 1], theirs[:, 1])
    np.testing.assert_array_equal(targets(tables[0], 15), ours[15:])


def test_later_members_see_short_data_more_often_and_decay_more():
    config = TINY.override(model={"members": 3}, train={"steps": 300, "passes": 2})
    panel = Panel(hourly(), config.task)
    model = model_of(Renderer.fit(config, panel))
    stepper = model.stepper(panel, split_history(panel, 0.05), Devices.for_batch(1), model.initial_states(), 0)
    pixels = 4 * np.sum([[(batch.patches == 0).sum() for batch in members] for members in stepper.batches], axis=0)
    np.testing.assert_allclose(pixels / (475 * (3 + 1)), [2, 4, 8], rtol=0.1)
    np.testing.assert_allclose(stepper.decays**2, [1, 2, 4], rtol=1e-6)


def test_forecasts_do_not_look_ahead(tmp_path_factory):
    assert_no_look_ahead(lambda: VideoMethod(TINY, tmp_path_factory.mktemp("run")), hourly(), TINY.task, origins=30)


def test_a_run_forecasts_new_series_and_shows_its_frames_and_states(tmp_path):
    run = srvp.train(TINY, tmp_path, hourly())
    wider, origins = Panel(hourly().assign(new=hourly(seed=1).s0 * 100), TINY.task), np.array([450])
    made = run.forecast(wider, origins)
    np.testing.assert_allclose(made.point[..., :3], run.forecast(run.panel, origins).point, rtol=1e-5)
    assert (abs(made.point[..., 3] - 5000) < 3000).all()
    assert run.predicted_frames(run.panel, 450).shape == run.frames(run.panel, np.arange(451, 457)).shape
    assert run.latent_states(start="2021-03-21").shape == (20, 3 * 32)


def test_covariates_and_a_leading_series_are_used(tmp_path):
    """Each of three series follows noise that only one of those three can show, one row ahead."""
    table, (offer, rain, lead) = hourly(4000, 4), np.random.default_rng(1).normal(0, 1, (3, 4000))
    table += 5 * np.stack([offer, np.roll(rain, 1), np.roll(lead, 1), lead], axis=1)
    config = SMALL.override(task={"horizon": 1}, train={"steps": 1000, "passes": 20, "checkpoint_every": 1000})
    panel = Panel(table, config.task, covariates(table.index, offer=offer), covariates(table.index, rain=rain))
    origins = origins_of(3700, 4000, config.task)
    made = VideoMethod(config, tmp_path).fit(panel.rows(0, 3700)).forecast(panel, origins)
    errors = np.abs(made.point[:, 0] - table.to_numpy()[origins + 1]).mean(axis=0)
    assert (errors[:3] < 2.5).all() and errors[3] > 3.5  # Without help, the best is 4.07.


@pytest.fixture(scope="module")
def daily(tmp_path_factory):
    """Three files side by side, ending on one day."""
    tables = [pd.read_csv(CASES / f"{name}.csv", index_col=0) for name in ("odd_levels", "outlier", "constant")]
    table = pd.concat([t.set_axis(pd.date_range(end="2024-06-30", periods=len(t))) for t in tables], axis=1, sort=True)
    config = SMALL.override(task={"horizon": 7}, data={"test_rows": 120})
    return forecasts(config, tmp_path_factory.mktemp("run"), table).set_index("series")


def test_counts_that_are_mostly_zero_have_a_median_of_zero(tmp_path):
    config = ONE.override(task={"horizon": 7}, data={"source": CASES / "intermittent.csv"})
    rows = forecasts(config, tmp_path, None).set_index("series")
    assert rows.q10.min() == 0 and rows.loc["sku0"].point.max() < 0.1 and rows.loc["sku0"].q90.mean() > 1


@pytest.mark.parametrize(("name", "unit"), [("outlier", 1), ("s0", 1), ("big", 1e7), ("tiny", 1e-11)])
def test_no_wild_value_or_scale_moves_a_forecast(daily, name, unit):
    rows = daily.loc[name, ["q10", "point", "q90"]] / unit
    assert rows.point.between(70, 130).all() and rows.q10.min() > 40 and rows.q90.max() < 160


def test_a_constant_is_forecast_exactly(daily):
    assert (daily.loc["flat", ["q10", "point", "q90"]] == 7).all(axis=None)


@pytest.fixture(scope="module")
def solar(tmp_path_factory):
    return srvp.train(
        ONE, tmp_path_factory.mktemp("run"), pd.read_csv(CASES / "solar.csv", index_col=0, parse_dates=True)
    )


def noon_coverage(rows):
    noon = rows[rows.date.dt.hour.between(10, 14)]
    return noon.actual.between(noon.q10, noon.q90).mean()


def test_solar_nights_are_zero(solar):
    rows = srvp.evaluate(solar, baselines="none").forecasts
    night = rows[rows.date.dt.hour < 3]
    assert rows.q10.min() == 0 and (night.q90 < 0.01 * night.series.map(solar.panel.table.max())).all()


def test_solar_bands_cover_the_files_last_noons(solar):
    assert 0.7 < noon_coverage(srvp.evaluate(solar, baselines="none").forecasts) < 0.9


def test_solar_bands_cover_the_noons_of_a_hundred_more_days(solar):
    """Each is the mean day, under a new draw of the clouds."""
    table, rng = solar.panel.table, np.random.default_rng(0)
    days = table.to_numpy().reshape(-1, 24, 2)
    sun = days.sum(axis=1) / days.sum(axis=1).mean(axis=0)
    more = days.mean(axis=0) * rng.uniform(sun.min(), sun.max(), (100, 1, 2)) * rng.normal(1, 0.05, (100, 24, 2))
    values = np.concatenate([days, more]).reshape(-1, 2)
    longer = pd.DataFrame(values, pd.date_range(table.index[0], periods=len(values), freq="h"), table.columns)
    rows = srvp.evaluate(solar, longer, longer.index[len(table)].date(), baselines="none").forecasts
    assert 0.7 < noon_coverage(rows) < 0.9


def test_three_years_of_weeks_train(tmp_path):
    table = pd.read_csv(CASES / "three_years_weekly.csv", index_col=0, parse_dates=True)
    rows = forecasts(SMALL, tmp_path, table)
    last = rows.origin.map(table.sales)
    assert (rows.point - rows.actual).abs().mean() < 0.6 * (last - rows.actual).abs().mean()


@pytest.mark.parametrize(
    "flags",
    [{"train": {"decoded_frames": 3}}, {"layout": {"kind": "deepinsight"}}, {"video": {"encoding": "seasonal"}}],
)
def test_settings_of_srvp_are_refused_with_the_preset_that_has_them(flags, tmp_path):
    with pytest.raises(srvp.UserError, match=r"configs/seasonal\.py"):
        srvp.train(TINY.override(**flags), tmp_path, hourly())
    assert dataclasses.asdict(srvp.load_config("seasonal").override(**flags))["model"]["objective"] == "elbo"
