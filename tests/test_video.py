"""From a panel to batches of frames, and back."""

import socket
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import random_prices

from data_pipeline.batches import load_batches
from data_pipeline.cache import cache_folder
from data_pipeline.errors import UserError
from data_pipeline.heatmap import Heatmap
from data_pipeline.layouts import Layout
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.splits import first_test_row, origins_of, split_history
from data_pipeline.transforms import TRANSFORMS, Daily, Seasonal
from data_pipeline.windows import Windows, stretch_length

NINE = Layout(tuple("ABCDEFGHI"), (3, 3), tuple((0, *divmod(i, 3)) for i in range(9)))


def read_back(heatmap, video):
    return heatmap.read(np.einsum("prhwc,thw->rptc", video, heatmap.averaging.astype(float)))


def test_a_change_is_in_percent_over_five_rows():
    table = pd.DataFrame({"A": [100, 1, 1, 1, 1, 103, 2.0]}, pd.bdate_range("2010", periods=7))
    np.testing.assert_allclose(Panel(table).values[:, 0], [np.nan] * 5 + [3, 100])


def test_the_papers_frame():
    ((frame,),) = Heatmap(NINE, 64, 64).paint(np.array([3, 0, -3, 100, -100, 1, 2, -1, -2.0])[None, :, None])[..., 0]
    greys = [[243, 128, 12], [255, 0, 186], [225, 69, 30]]
    np.testing.assert_array_equal(frame, np.repeat(np.repeat(greys, [22, 21, 21], 0), [22, 21, 21], 1))


@given(st.integers(1, 30), st.integers(1, 4), st.integers(1, 4), st.integers(4, 20), st.integers(0, 99))
def test_reading_undoes_painting(count, rows, columns, size, seed):
    rng = np.random.default_rng(seed)
    places = np.unravel_index(rng.permutation(count + 3)[:count], (40, rows, columns))
    layout = Layout(tuple(map(str, range(count))), (rows, columns), tuple(zip(*places, strict=True)))
    heatmap, numbers = Heatmap(layout, size, size + 1), rng.uniform(-3, 3, (2, count, 2))
    video = heatmap.paint(numbers)
    # Half a grey level is 0.045 at 3.
    np.testing.assert_allclose(read_back(heatmap, video), numbers, atol=0.045)
    np.testing.assert_array_equal(video[:, 0, ..., :1] > 0, heatmap.mask)


def test_saturated_tiles_read_as_the_limit_and_the_first_series_keeps_a_shared_pixel():
    heatmap = Heatmap(Layout(tuple("ABC"), (4, 4), ((0, 1, 2), (0, 3, 0), (0, 1, 2))), 4, 4)
    read = read_back(heatmap, heatmap.paint(np.array([[[50.0], [-50], [1]]])))
    np.testing.assert_allclose(read.ravel(), np.log(509) * np.array([1, -1, 1]))


def test_the_papers_spans(shared):
    panel = Panel(pd.read_csv(shared / "data/paper_close.csv", index_col=0, parse_dates=True))
    origins = origins_of(first_test_row(panel.dates, DataConfig()), len(panel), panel.task)
    assert len(origins) == 243
    assert list(panel.dates[origins[[0, -1]]].astype(str)) == ["2018-12-31", "2019-12-16"]


@given(
    st.integers(80, 600), st.integers(1, 8), st.integers(1, 12), st.sampled_from([1, 8, 24, 128]), st.integers(0, 99)
)
def test_no_window_reaches_the_next_span(rows, context, horizon, batch, step):
    history = Panel(random_prices(rows, 1), TaskConfig(context=context, horizon=horizon))
    split = split_history(history, 0.05)
    length = stretch_length(batch, 16)
    windows = Windows(split.clip_starts, context + horizon, length, batch // length, ((0,),), 0, slice(None))
    _, frames = windows.batch(step)
    assert np.isfinite(history.values[frames]).all() and frames.max() < split.validation_start
    assert split.clip_starts[-1] + context + horizon == split.validation_start
    targets = history.future_rows(split.validation_origins)
    assert (targets.min(), targets.max()) == (split.validation_start, rows - 1)


@pytest.mark.parametrize(
    ("batch", "devices", "length"), [(128, 1, 16), (16, 1, 2), (1, 1, 1), (128, 16, 8), (100, 1, 10)]
)
def test_a_batch_holds_eight_runs_and_each_device_whole_ones(batch, devices, length):
    assert stretch_length(batch, 16, devices) == length


def test_too_few_rows_are_refused():
    with pytest.raises(UserError, match="Too few rows"):
        split_history(Panel(random_prices(40)), 0.05)


def test_both_loaders_give_the_same_batches_offline_even_from_a_damaged_cache(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *args: pytest.fail("The loader used the network."))
    video = np.random.default_rng(0).integers(0, 256, (3, 60, 4, 4, 2), np.uint8)
    windows = Windows(range(5, 46), 15, 2, 8, ((0, 1), (2,)), 0, slice(4, 8))

    def check():
        """How often the tf.data loader renders."""
        renders = [mock.Mock(return_value=video), mock.Mock(return_value=video)]
        loaders = zip(("memory", "tfdata"), renders, strict=True)
        streams = (load_batches(loader, 32 * "a", render, windows, range(3, 80)) for loader, render in loaders)
        for step, (ours, theirs) in zip(range(3, 80), zip(*streams, strict=True), strict=True):
            np.testing.assert_equal(ours, theirs)
            patches, rows = windows.batch(step)
            np.testing.assert_array_equal(ours[1][0, 1, 5], video[patches[0, 1], rows[0, 1, 5]])
        return renders[1].call_count

    assert [check(), check()] == [1, 0]
    (records,) = (cache_folder() / (32 * "a")).rglob("*.tfrecord*")
    records.write_bytes(records.read_bytes()[:50])
    assert [check(), check(), check()] == [1, 1, 0]
    # TensorFlow's own sockets escape the patch above, so check what keeps TFDS away from its bucket.
    assert sys.modules["tensorflow_datasets"].core.utils.gcs_utils._is_gcs_disabled


@pytest.mark.parametrize("name", ["paper", "daily", "seasonal"])
@given(row=st.integers(100, 198))
def test_an_encoding_uses_no_later_row(name, row):
    whole = Panel(random_prices(200), TaskConfig("level", season=7) if name == "seasonal" else TaskConfig())
    encoding, cut = TRANSFORMS[name].fit(whole.rows(0, 100)), whole.rows(0, row + 1)
    frames, origins = np.random.default_rng(0).normal(size=(1, 4, 10, 3, len(encoding.channels))), np.array([row])
    np.testing.assert_allclose(encoding.encode(cut), encoding.encode(whole)[: row + 1], atol=1e-12)
    np.testing.assert_allclose(*(encoding.widths(one, np.arange(row + 1)) for one in (cut, whole)))
    np.testing.assert_allclose(*(next(encoding.decode(frames, one, origins)) for one in (cut, whole)))


def test_joining_the_true_returns_gives_the_true_changes():
    panel = Panel(random_prices())
    np.testing.assert_allclose(panel.join(100, panel.returns[101:111]), panel.values[101:111])


def test_daily_paths_centre_on_the_known_days():
    panel = Panel(random_prices())
    encoding = Daily.fit(panel)
    (paths,) = encoding.decode(np.random.default_rng(0).normal(1, 1, (1, 8, 10, 3, 2)), panel, np.array([200]))
    known = np.log(panel.levels[200] / panel.levels[196])
    ((still, _),) = encoding.decode(np.zeros((1, 1, 10, 3, 2)), panel, np.array([200]))
    np.testing.assert_allclose(np.log1p(still[0] / 100), known, atol=1e-3)  # It has a little drift.
    np.testing.assert_allclose(np.log1p(paths[:, 0] / 100).mean(0), np.log1p(still[0] / 100))


def test_daily_takes_a_small_multiple_of_the_panels_memory_and_other_origins_change_nothing():
    panel = Panel(random_prices(2000, 50))
    encoding, rows = Daily.fit(panel.rows(0, 500)), np.array([3, 1799, 1800, 1999])
    whole = encoding.widths(panel, np.arange(2000))[rows]
    panel = Panel(panel.table)
    tracemalloc.start()
    encoding.encode(panel)
    some = encoding.widths(panel, rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * panel.levels.nbytes
    np.testing.assert_allclose(some, whole, rtol=1e-12)


def test_the_seasonal_encoding_decodes_what_it_encoded():
    panel = Panel(random_prices() - 100, TaskConfig("level", season=4))
    encoding = Seasonal.fit(panel)
    (decoded,) = encoding.decode([encoding.encode(panel)[None, 251:261]], panel, np.array([250]))
    np.testing.assert_allclose(decoded[0], panel.values[251:261], atol=1e-4)
