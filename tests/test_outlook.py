import io

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from made_up import random_prices

from data_pipeline.errors import UserError
from data_pipeline.loading import load_as_fitted
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.spreadsheet import write_csv
from srvp_jax import forecast, sample_paths
from srvp_jax.commands import forecast as command
from srvp_jax.config import Config
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.forecasting.forecast import QUANTILE_COLUMNS, Forecast
from srvp_jax.forecasting.outlook import Outlook
from srvp_jax.report.outlook import fan_chart, outlook_text


@pytest.fixture(scope="module")
def early(smoke_run):
    """The run's data, up to twenty rows into its test span."""
    return smoke_run.panel.table[: len(smoke_run.history) + 20]


def run_command(run, data, folder, *flags):
    data.to_csv(folder / "prices.csv")
    command.main([str(run.path), "--data", str(folder / "prices.csv"), "--out", str(folder / "new/next.csv"), *flags])
    return pd.read_csv(folder / "new/next.csv", parse_dates=["origin", "date"])


def outlook_of(panel, samples):
    return Outlook(
        "run", panel, Forecast.from_samples([samples]), lambda: samples, panel.target.unit(), panel.dates[-1]
    )


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours, theirs.reset_index(drop=True), check_dtype=False, rtol=1e-6, atol=1e-6)


def test_the_command_gives_what_the_evaluation_gives_for_that_origin(smoke_run, early, tmp_path, capsys):
    scored = evaluate(smoke_run, baselines="none").forecasts.drop(columns="actual")
    assert_same(run_command(smoke_run, early, tmp_path), scored[scored["origin"] == early.index[-1]])
    assert set(early) <= set(capsys.readouterr().out.split())
    assert matplotlib.image.imread(tmp_path / "new/next.png").std() > 0


def test_without_data_it_starts_from_the_runs_last_row_and_skips_holidays(smoke_run):
    table = forecast(smoke_run)
    assert set(table["origin"]) == {pd.Timestamp("2019-12-31")}
    assert list(table["date"].unique()) == list(pd.bdate_range("2020-01-02", periods=10))


def test_a_longer_file_moves_the_origin(smoke_run):
    longer = smoke_run.panel.table.copy()
    longer.loc[pd.Timestamp("2020-01-02")] = 1.5 * longer.iloc[-1]  # A made-up jump.
    table = forecast(smoke_run, longer, levels=True).query("step == 5").set_index("series")
    assert set(table["origin"]) == {longer.index[-1]}
    assert np.allclose(table["point"], longer.iloc[-1], rtol=0.15)


def test_column_order_and_extra_columns_change_nothing(smoke_run, early, tmp_path):
    days = pd.date_range(early.index[-100], early.index[-1] + pd.Timedelta(days=9), name="date")
    extra = pd.Series(-(np.arange(len(days)) ** 2.0), days, name="late, negative, and open at weekends")
    messy = early.iloc[:, ::-1].join(extra, how="outer")
    expected = forecast(smoke_run, early, levels=True)
    assert_same(forecast(smoke_run, messy, levels=True), expected)
    assert_same(forecast(smoke_run, messy.reset_index().melt("date", var_name="ticker"), levels=True), expected)
    assert_same(run_command(smoke_run, messy, tmp_path, "--levels"), expected)


def test_paths_have_the_tables_distribution(smoke_run, early):
    for levels, floor in (False, 0), (True, early.iloc[-1]):
        paths, table = sample_paths(smoke_run, early, levels), forecast(smoke_run, early, levels)
        assert list(paths) == list(early) and paths.index.names == ["sample", "date"]
        samples = paths.to_numpy().reshape(-1, len(table))
        for name, level in ("q10", 0.1), ("point", 0.5), ("q90", 0.9):
            assert np.allclose((samples <= table[name].to_numpy()).mean(axis=0), level, atol=1 / len(samples))
        rises = (paths > floor).groupby("date").mean().to_numpy().ravel()
        assert np.allclose(rises, table["p_up"], atol=1 / smoke_run.draws)  # The run counts that many.
        assert (np.diff(table[QUANTILE_COLUMNS]) >= 0).all()


@pytest.mark.parametrize("task", [TaskConfig(), TaskConfig(period=1), TaskConfig(period=12), TaskConfig("level")])
def test_the_true_values_chain_back_to_the_true_levels(task):
    whole = Panel(random_prices(60), task)
    outlook = outlook_of(whole.rows(0, 50), whole.values[None, 50:])
    assert np.allclose(outlook.view(levels=True).paths().loc[0], whole.table[50:])
    assert list(outlook.dates) == list(whole.dates[50:])
    assert len(fan_chart([outlook, outlook.view(levels=True)]).axes) == 6


def test_names_stay_text_and_small_prices_keep_their_digits():
    whole = Panel(1e-6 * random_prices(60, 2).set_axis(["=1+1", "$x^$"], axis=1))
    outlook, csv = outlook_of(whole.rows(0, 50), whole.values[None, 50:]), io.StringIO()
    write_csv(outlook.table(), csv)
    assert "run,'=1+1," in csv.getvalue()
    assert f"{whole.levels[50, 0]:.6f}" in outlook_text(outlook.view(levels=True))


def test_the_printed_table_sets_apart_what_has_already_happened():
    table = random_prices(50, 1).assign(A=[100.0] * 46 + [104] * 4)
    noise = np.linspace(-1, 1, 20)[:, None, None]
    outlook = outlook_of(Panel(table), noise + np.repeat([4, 0], [4, 6])[:, None])
    rows = [line.split() for line in outlook_text(outlook).splitlines()[3:13]]
    assert outlook.table()["p_up"][0] == 1
    assert [row[-1] for row in rows] == ["-"] * 4 + ["0.50"] * 6
    assert rows[0][3:5] == [str(table.index[-5].date()), "4.00"] and rows[4][2:4] == [str(table.index[-1].date()), "-"]


def test_a_forecast_says_how_old_its_weights_are(smoke_run, early, tmp_path, capsys):
    run_command(smoke_run, early, tmp_path)
    text = "30 days old: they were fitted and chosen on rows up to 2018-12-31, and not on the 20 rows since"
    assert text in capsys.readouterr().out
    assert forecast(smoke_run, early).attrs == {"fitted_until": "2018-12-31"}


def test_refusals(smoke_run, early, tmp_path):
    with pytest.raises(UserError, match="needs the series MSFT"):
        run_command(smoke_run, early.drop(columns="MSFT"), tmp_path)
    with pytest.raises(UserError, match="saw data up to"):
        forecast(smoke_run, early[:-100])
    source = tmp_path / "prices.csv"
    before = source.read_bytes()
    for data, out, message in [
        (source, tmp_path / ".." / tmp_path.name / "prices.csv", "over or among the data"),
        (tmp_path, tmp_path / "next.csv", "over or among the data"),
        (source, tmp_path / "next.png", "must be a .csv"),
    ]:
        with pytest.raises(UserError, match=message):
            command.main([str(smoke_run.path), "--data", str(data), "--out", str(out)])
    assert source.read_bytes() == before and list(tmp_path.iterdir()) == [source]


def test_a_run_that_read_a_vendors_file_reads_a_clean_one_too(tmp_path):
    table = random_prices()
    table.to_csv(tmp_path / "clean.csv")
    config = Config().override(data={"column": "Close", "encoding": "utf-16"})
    for data in table, DataConfig(str(tmp_path / "clean.csv")), DataConfig(str(tmp_path / "clean.csv"), wide=True):
        np.testing.assert_allclose(load_as_fitted(Panel(table), config.data, data).levels, table)
