import base64
import copy
import dataclasses
import html
import io
import json
import os
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
from made_up import prices_from, random_prices
from matplotlib.colors import to_hex
from PIL import Image

import srvp_jax as srvp
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.sources.yahoo import PAPER_TICKERS
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.report import paper
from srvp_jax.variants import VARIANTS

ODD_NAMES = ["<script>alert(1)</script>", "=1+1", r"$\nope{$", "_日経"]
GROUPS = {"Seeds": ["a", "b"]}


class Broken:
    def fit(self, history):
        raise ValueError("<b>no</b>")


def headings(page):
    return re.findall(r"<h2[^>]*>(.*?)</h2>", page)


def report(evaluation, folder, **options):
    srvp.write_report(evaluation, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def seeds(smoke_run):
    """Two methods that stand for a variant's seeds, the second with its forecasts turned round, and two baselines."""
    scored = srvp.evaluate(smoke_run, baselines="persistence,random_walk")
    made = dict(scored.made)
    ours = made.pop("smoke")
    made = {"a": ours, "b": dataclasses.replace(ours, point=-ours.point)} | made
    return dataclasses.replace(scored, made=made, runs={"a": smoke_run, "b": smoke_run})


@pytest.fixture(scope="module")
def full_page(seeds, tmp_path_factory):
    table = pd.DataFrame({"gap": [0.12345, np.nan]}, ["Seeds", ODD_NAMES[0]])
    return report(seeds, tmp_path_factory.mktemp("full"), groups=GROUPS, sections=[("Claims", ["It <is>."], table)])


def test_the_page_has_every_part_in_order_and_a_video_that_plays(full_page):
    parts = ["Ranking", "Claims", "By series", "By step", "Forecasts", "Calibration", "Frames", "Video", "Training"]
    assert headings(full_page) == parts
    assert full_page.index("Direction:") < full_page.index("Distribution:") < full_page.index("<table>")
    assert "<td>0.123</td>" in full_page and "It &lt;is&gt;." in full_page
    assert "<script" not in full_page and "published" not in re.sub(r'src="[^"]*"', "", full_page)
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', full_page))
    images = [Image.open(io.BytesIO(base64.b64decode(png))) for png in re.findall(r'base64,([^"]*)', full_page)]
    assert [image.n_frames for image in images if image.is_animated] == [15]


def test_a_group_is_one_bar_with_its_spread_and_keeps_its_colour(seeds):
    figure = srvp.plot_series(seeds, groups=GROUPS)
    (axes,), scores = figure.axes, seeds.scores()["sign_10"]
    assert [bars.get_label() for bars in axes.containers] == ["Seeds", "persistence", "random_walk"]
    bar = axes.containers[0][-1]
    assert bar.get_y() + bar.get_height() == pytest.approx(scores[["a", "b"]].mean())
    assert axes.collections[0].get_segments()[-1][:, 1] == pytest.approx(sorted(scores[["a", "b"]]))
    assert f"random_walk has the best sign accuracy at λ = 10: {scores['random_walk']:.3f}" in figure.get_suptitle()
    for plot in srvp.plot_steps, srvp.plot_calibration, srvp.plot_fan, srvp.plot_training:
        figure = plot(seeds, groups=GROUPS)
        (axes,) = figure.axes
        assert figure.get_suptitle() and axes.get_xlabel() and axes.get_ylabel()
        colours = {to_hex(line.get_color()) for line in axes.lines if line.get_label() == "Seeds"}
        assert colours == {to_hex(bar.get_facecolor())}


def test_calibration_and_fans_draw_the_forecasts(seeds):
    rows = seeds.forecasts_of("random_walk")
    (line,) = (line for line in srvp.plot_calibration(seeds).axes[0].lines if line.get_label() == "random_walk")
    assert line.get_ydata()[0] == pytest.approx(100 * (rows["actual"] <= rows["q10"]).mean() - 10)
    wanted = rows[(rows["series"] == "XOM") & (rows["origin"] == "2019-05-31")]
    line = srvp.plot_fan(seeds, "XOM", "random_walk", origin="2019-06-02").axes[0].lines[-1]
    np.testing.assert_array_equal(line.get_ydata(), wanted["point"])
    np.testing.assert_array_equal(line.get_xdata(), wanted["date"])


def test_odd_names_and_failures_stay_text(tmp_path):
    prices = random_prices(series=4).set_axis(ODD_NAMES, axis=1)
    evaluation = srvp.evaluate(data=prices, baselines="up,random_walk", methods={"<i>mine": Broken()})
    page = report(evaluation, tmp_path)
    assert headings(page) == ["Ranking", "By series", "By step", "Forecasts", "Calibration"]
    assert "&lt;script&gt;" in page and "=1+1" in page and "&lt;i&gt;mine failed on" in page
    assert not re.search("<script|<b>|<i>mine", page)
    evaluation.save(tmp_path)
    assert {ODD_NAMES[0], "'=1+1"} <= set(pd.read_csv(tmp_path / "scores.csv")["series"])


def test_a_backtest_of_one_series_of_levels(tmp_path):
    levels = random_prices(series=1) - 100
    task = TaskConfig("level", horizon=1)
    page = report(srvp.evaluate(data=levels, baselines="persistence", task=task, refit_every=30), tmp_path)
    assert "MASE" in page and "refitted in 2 folds" in page and "sign accuracy" not in page.lower()


def test_a_report_where_everything_failed(tmp_path):
    page = report(srvp.evaluate(data=random_prices(series=1), baselines="none", methods={"mine": Broken()}), tmp_path)
    assert "No method has an overall" in page and "mine failed on this series" in page


def test_published_numbers_need_the_papers_assets_and_year():
    prices = random_prices(series=9, rows=400).set_axis(PAPER_TICKERS[::-1], axis=1)
    prices.index = pd.bdate_range(end="2019-12-31", periods=400, freq="C", holidays=["2019-01-01"])
    evaluation = srvp.evaluate(data=prices, start="2019-01-01", baselines="up")
    assert paper.published(evaluation)[["DAL", "SPY", "AGG"]].tolist() == [0.72, 0.83, 0.76]
    assert "The paper reports 0.761" in srvp.plot_series(evaluation).get_suptitle().replace("\n", " ")
    assert "paper" not in srvp.plot_series(evaluation, "sign_0.5").get_suptitle()
    for other in (
        {"data": prices.rename(columns={"DAL": "UAL"})},
        {"start": "2019-02-01"},
        {"end": "2019-11-29"},
        {"task": TaskConfig(period=1)},
    ):
        options = {"data": prices, "start": "2019-01-01", "baselines": "up"} | other
        assert paper.published(srvp.evaluate(**options)) is None


def untrained(run, config, series):
    """An evaluation with a run of this config, whose predicted film is the true one, so that nothing is compiled."""
    prices = prices_from(np.random.default_rng(0).normal(0, 0.01, (300, series)), [f"S{i}" for i in range(series)])
    run, panel = copy.copy(run), Panel(prices)
    run.config, run.history = config, panel.rows(0, 240)
    run.renderer = Renderer.fit(config, run.history)
    run.predicted_frames = lambda panel, origin: run.frames(panel, origin + np.arange(1, 11))
    scored = srvp.evaluate(data=prices, baselines="persistence")
    return dataclasses.replace(scored, made={"run": scored.made["persistence"], **scored.made}, runs={"run": run})


@pytest.mark.parametrize(("variant", "series"), [("Video-Full", 20), ("Video-Ind", 5), ("Video-DeepInsight", 5)])
def test_each_name_stands_on_its_own_series(smoke_run, variant, series):
    evaluation = untrained(smoke_run, VARIANTS[variant](srvp.load_config("quick")), series)
    axes = srvp.plot_frame(evaluation).axes[0]
    image, values = axes.images[0].get_array(), evaluation.panel.values[evaluation.origins[-1]]
    assert sorted(text.get_text() for text in axes.texts) == sorted(evaluation.panel.series)
    for text in axes.texts:
        x, y = np.rint(text.xy).astype(int)
        assert image[y, x] == round(255 / (1 + np.exp(-values[int(text.get_text()[1:])])))


def test_two_channels_and_many_patches(smoke_run, tmp_path):
    evaluation = untrained(smoke_run, srvp.load_config("daily"), 40)
    page = report(evaluation, tmp_path)
    assert "40 series in 5 frames" in page and "Boxes span" in page
    assert "keep 100% of the true contrast, and miss by 0" in page


def test_no_video_of_dates_that_the_run_has_seen(seeds):
    with pytest.raises(srvp.UserError, match="its video is no forecast"):
        srvp.play_video(dataclasses.replace(seeds, origins=seeds.origins - 500))


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("plot_steps", {"score": "luck"}, "no score 'luck'"),
        ("plot_fan", {"series": "ZZZ"}, "no series 'ZZZ'"),
        ("plot_fan", {"methods": ["c"]}, "no method 'c'"),
        ("plot_fan", {"origin": "soon"}, "must be a date"),
        ("plot_frame", {"origin": "2012-01-01"}, "no origin up to"),
        ("plot_frame", {"method": "persistence"}, "not a run"),
        ("plot_training", {"metric": "joy"}, "no metric 'joy'"),
        ("plot_series", {"groups": {"x": ["a"], "y": ["a"]}}, "more than once"),
        ("plot_series", {"groups": {"x": []}}, "is empty"),
        ("plot_series", {"groups": {"b": ["a"]}}, "a method's name"),
    ],
)
def test_bad_arguments_are_named(seeds, plot, options, message):
    with pytest.raises(srvp.UserError, match=message):
        getattr(srvp, plot)(seeds, **options)


def test_drawing_leaves_matplotlib_as_it_was(seeds):
    before = matplotlib.rcParams.copy()
    assert srvp.plot_steps(seeds)._repr_png_().startswith(b"\x89PNG")
    assert str(matplotlib.rcParams) == str(before)


MEASURE = """<script>onload = () => {
  const pages = [...document.querySelectorAll("iframe")].map(frame => frame.contentDocument);
  document.body.textContent = "measured" + JSON.stringify(pages.map(page => [
    page.documentElement.scrollWidth - page.documentElement.clientWidth,
    [...page.images].filter(image => !image.naturalWidth).length,
  ]));
}</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_shows_the_page_wide_and_narrow_without_errors_or_requests(full_page, tmp_path):
    # The page's content policy turns any request into a console error. The third copy shows that we would see one.
    planted = full_page.replace("<main>", '<main><img src="planted.png">')
    pages = [(1200, full_page), (360, full_page), (1200, planted)]
    frames = "".join(f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>' for width, page in pages)
    (tmp_path / "frames.html").write_text(f'<!doctype html><meta charset="utf-8">{frames}{MEASURE}', encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--enable-logging=stderr", "--dump-dom"]
    done = subprocess.run(
        ["chromium", *flags, (tmp_path / "frames.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    overflow_and_broken_images = json.loads(re.search(r"measured(\[\[.*?\]\])", done.stdout)[1])
    assert overflow_and_broken_images == [[0, 0], [0, 0], [0, 1]]
    messages = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
    assert messages and all("planted.png" in line for line in messages)
