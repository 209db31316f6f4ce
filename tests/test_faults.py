"""A month on a shared cluster: log files, limits on memory, and disks and caches that fill or cannot be written."""

import errno
import io
import logging
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from rich.console import Console

from data_pipeline import cache
from data_pipeline.errors import UserError
from srvp_jax import console
from srvp_jax.commands import output
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.methods.video.run import Run
from srvp_jax.report.charts import plot_training
from srvp_jax.training import memory


@pytest.mark.parametrize(("lines", "curves"), [(0, 0), (1, 1)], ids=["before a log line", "before a validation"])
def test_a_run_that_stopped_early_is_evaluated(smoke_run, tmp_path, lines, curves):
    early = shutil.copytree(smoke_run.path, tmp_path / "early")
    (early / "metrics.jsonl").write_text("".join((early / "metrics.jsonl").read_text().splitlines(True)[:lines]))
    assert list(Run(early).metrics.index) == [5][:lines]
    output.show_and_save(evaluate(early, end="2019-01-31", baselines="none"), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count('id="training"') == curves and "validation quantile loss" not in page
    both = plot_training(evaluate([early, smoke_run], end="2019-01-31", baselines="none"))
    assert {line.get_label() for line in both.axes[0].lines} == {"smoke"}


def test_a_damaged_checkpoint_is_named_in_one_line(smoke_run, tmp_path):
    """In a process of its own: Orbax's pending reads fail after the first one has, and would spill into other tests."""
    for path in shutil.copytree(smoke_run.path, tmp_path / "run").rglob("d/*"):
        path.write_bytes(b"")
    command = [sys.executable, "-c", "from srvp_jax.commands import main; main()", "forecast", "run"]
    (line,) = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.splitlines()
    assert f"checkpoints/{smoke_run.step} is damaged" in line


def test_a_log_file_gets_progress_in_plain_lines(monkeypatch):
    file, now = io.StringIO(), 0
    monkeypatch.setattr(console, "console", Console(file=file, force_terminal=False, get_time=lambda: now))
    monkeypatch.setattr(console, "LINE_SECONDS", 0.01)

    def wait_for(line):
        deadline = time.monotonic() + 120
        while line not in file.getvalue().splitlines():
            assert time.monotonic() < deadline, file.getvalue()[-200:]
            time.sleep(0.01)

    with console.progress_bar() as progress:
        bar = progress.add_task("training", total=2000)
        now = 65
        wait_for("training: 0/2,000, 0:01:05 so far")
        progress.update(bar, completed=100)
        now = 75
        progress.update(bar, completed=200)
        wait_for("training: 200/2,000, 0:03:00 left")
        for done in progress.track(range(2), description="forecasting"):
            wait_for(f"forecasting: {done}/2, 0:00:00 so far")


def test_a_cache_that_cannot_be_written_is_named_once_and_its_downloads_still_serve(tmp_path, monkeypatch):
    warned = []
    monkeypatch.setattr(logging.getLogger(cache.__name__), "warning", warned.append)
    monkeypatch.setenv("SRVP_CACHE", str(tmp_path))
    (cache.cache_folder("yahoo") / "prices").write_text("downloaded")
    (tmp_path / "srvp-results").touch()  # Unlike permissions, this stops root too.
    folder = cache.cache_folder()
    assert folder.is_dir() and folder == cache.cache_folder() and len(warned) == 1
    assert (folder.parent / "yahoo/prices").read_text() == "downloaded"


@pytest.mark.parametrize(("most", "kept"), [(45, "abcd"), (39, "acd"), (20, "ad"), (1, "a")])
def test_the_least_recently_used_entries_go_but_none_that_is_in_use(tmp_path, monkeypatch, most, kept):
    monkeypatch.setenv("SRVP_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", most * 10_000)
    folder = cache.cache_folder()
    (folder / (32 * "b")).mkdir()
    for age, name in enumerate(["notes", 32 * "a", 32 * "b" + "/inner", 32 * "c", 32 * "d"]):
        (folder / name).write_bytes(bytes(100_000))
        for path in folder / name, folder / name[:32]:
            os.utime(path, (age, age))
    cache.entry(32 * "a")
    cache.trim()
    assert sorted(os.listdir(folder)) == [*(32 * letter for letter in kept), "notes"]


def test_arrays_are_found_only_under_their_key_and_a_failed_write_is_no_error(tmp_path):
    cache.store("one", {"x": np.arange(3)}, tmp_path / "file.npz")
    np.testing.assert_equal(cache.load("one", tmp_path / "file.npz"), {"x": [0, 1, 2]})
    cache.store("one", {"x": np.arange(3)}, tmp_path / "file.npz/below.npz")
    assert cache.load("other", tmp_path / "file.npz") == cache.load("one", tmp_path / "file.npz/below.npz") == {}


def test_eviction_spares_the_users_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("SRVP_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 1)
    monkeypatch.setattr(cache, "IN_USE_SECONDS", -1)
    names = ["videos/holiday.mp4", f"videos/{32 * 'a'}/clip.mp4", f"baselines/{40 * 'b'}.npz", "baselines/arima.py"]
    theirs = [tmp_path / name for name in [*names, "compiled/jit_mine-1-cache", "compiled/jit_mine-1-atime"]]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(100_000 if path.name.endswith("cache") else 8))
    evaluate(data="sample", baselines="up,persistence")
    code = "from srvp_jax.commands.process import tune_process; tune_process(); import jax; jax.jit(abs)(1.0)"
    limits = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    subprocess.run([sys.executable, "-c", code], env=os.environ | limits, check=True)
    assert [path for path in theirs if not path.exists()] == []
    assert list(cache.cache_folder().glob("jit_abs*-cache")) and not list(cache.cache_folder().glob("*.npz"))
    cache.trim()
    assert not list(cache.cache_folder().glob("jit_abs*-cache"))


def test_a_compiled_program_that_was_cut_short_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SRVP_CACHE", str(tmp_path))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    code = "from srvp_jax.commands.process import tune_process; tune_process(); import jax; jax.jit(abs)(1.0)"
    command = [sys.executable, "-c", f"{code}; jax.jit(jax.numpy.sin)(1.0)"]
    subprocess.run(command, check=True)
    (broken, marker), (whole,) = sorted(tmp_path.glob("*/jit_abs*"), reverse=True), tmp_path.glob("*/jit_sin*-cache")
    broken.write_bytes(broken.read_bytes()[:100])
    marker.unlink()  # JAX writes it once the program is whole.
    written = whole.stat().st_mtime_ns
    assert "Error" not in subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert broken.stat().st_size > 100 and whole.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/task", {"job/task/memory.max": "max", "job/memory.max": "1000", "memory.max": "2000"}),
        ("0::/outside/the/container", {"memory.max": "1000"}),
        ("5:cpu:/\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "1000"}),
    ],
)
def test_the_limit_of_a_job_or_container_is_the_hosts_memory(tmp_path, monkeypatch, own, files):
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    assert memory.host_memory() > 1e8
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.host_memory() == 1000


def test_a_full_disk_leaves_an_evaluation_folder_as_it_was(tmp_path, monkeypatch):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, "Error writing bytes")

    monkeypatch.setattr("pyarrow.parquet.ParquetWriter", full)
    monkeypatch.setattr("srvp_jax.report.html.write_report", lambda _, path: path.write_text("new"))
    for name in "scores.csv", "report.html":
        (tmp_path / name).write_text("old")
    with pytest.raises(OSError, match=r"No space left.*/forecasts\.parquet"):
        output.show_and_save(evaluate(data="sample", baselines="up"), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


def test_an_output_folder_is_checked_before_the_work(tmp_path, monkeypatch):
    output.require_outputs(tmp_path / "new/deeper")
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="file is a file"):
        output.require_outputs(tmp_path / "file/out")
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(UserError, match="cannot be written"):
        output.require_outputs(tmp_path / "new")
