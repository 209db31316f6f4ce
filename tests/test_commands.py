"""The commands as users run them, in a process of their own."""

import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from made_up import random_prices

from srvp_jax.commands import COMMANDS
from srvp_jax.methods.video.folder import RunFolder

ROOT = Path(__file__).parent.parent


def srvp(*args, before="", **options):
    code = f"import sys\n{before}\nfrom srvp_jax.commands import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True, **options)


def without(*modules):
    return f"sys.modules.update(dict.fromkeys({modules!r}))"


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_needs_nothing_heavy(command):
    result = srvp(*command, "--help", before=without("jax", "pandas", "tensorflow", "matplotlib", "scipy"))
    assert result.returncode == 0 and "usage" in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--data", "nowhere.csv"], "nowhere.csv does not exist"),
        (["--nonsense"], "--nonsense"),
        (["--train.stpes", "5"], "--train.stpes"),
        (["--train.steps", "0"], "--train.steps must be above zero"),
        (["--data", "short.csv"], "Too few rows"),
        (["--data", "negative.csv"], "must be positive, but B is -1"),
        (["--config", "nowhere.py"], "neither a file nor"),
        (["--config", "typo.py"], "stpes"),
        (["--workdir", "short.csv"], "is a file"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, args, message):
    prices = random_prices()
    prices[:30].to_csv(tmp_path / "short.csv")
    prices.iloc[50, 1] = -1
    prices.to_csv(tmp_path / "negative.csv")
    (tmp_path / "typo.py").write_text(
        "from srvp_jax.config import Config\ndef get_config(): return Config().override(train={'stpes': 1})"
    )
    result = srvp("train", "--config", "smoke", *args, cwd=tmp_path)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr, result.stderr
    assert not (tmp_path / "runs").exists()


def test_from_a_file_to_a_report_without_library_noise(tmp_path):
    random_prices(200).to_csv(tmp_path / "prices.csv")
    scripts = [
        ["train.py", "--config", ROOT / "configs/smoke.py", "--data", "prices.csv"],
        ["evaluate.py", "runs/smoke"],
    ]
    for script, *args in scripts:
        result = subprocess.run([sys.executable, ROOT / script, *args], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        lines = [line for line in result.stderr.splitlines() if not line.endswith(("left", "so far"))]
        assert all(line.startswith(("Training", "step", "Done", "Wrote")) for line in lines), result.stderr
    forecasts = pd.read_parquet(tmp_path / "evaluation/forecasts.parquet")
    assert forecasts.groupby("method").size()["smoke"] == 31 * 10 * 3
    assert "smoke" in (tmp_path / "evaluation/report.html").read_text()


def test_without_tensorflow_the_default_loader_names_the_other_which_works(tmp_path):
    args = "train", "--config", "smoke", "--workdir", tmp_path, "--forecast.samples", 0
    assert "--data.loader memory" in srvp(*args, before=without("tensorflow")).stderr
    result = srvp(*args, "--data.loader", "memory", before=without("tensorflow"))
    assert result.returncode == 0 and RunFolder(tmp_path).steps() == [10, 20], result.stderr


def test_sigterm_saves_first(tmp_path):
    args = ["--config", "smoke", "--workdir", tmp_path, "--data.loader", "memory"]
    args += ["--train.steps", "100000", "--train.checkpoint_every", "100000"]
    process = subprocess.Popen([sys.executable, ROOT / "train.py", *args], stderr=subprocess.PIPE, text=True)
    folder = RunFolder(tmp_path)
    while not folder.metrics() and process.poll() is None:
        time.sleep(0.05)
    os.kill(process.pid, signal.SIGTERM)
    assert process.communicate(timeout=60)[1].endswith("The same command resumes.\n")
    assert process.returncode == 128 + signal.SIGTERM
    assert folder.steps()[0] >= folder.metrics()[-1]["step"]


def test_sigterm_is_heard_inside_a_librarys_long_call():
    """Hashing runs no Python, and so no handler, for minutes."""
    deaf = """
import hashlib, os, signal, threading, srvp_jax.commands.data as command
def main(args):
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGTERM]).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**30)
command.main = main
"""
    assert srvp("data", before=deaf, timeout=30).returncode == 143


def test_an_unused_gpu_is_named_with_the_extra_that_uses_it(tmp_path):
    gpu = """
import os
os.environ.pop("JAX_PLATFORMS", None)
exists = os.path.exists
os.path.exists = lambda path: str(path).startswith("/dev/nvidia") or exists(path)
"""
    if find_spec("jax_plugins"):
        pytest.skip("JAX has a plugin for an accelerator")
    (tmp_path / "theirs").touch()
    errors = srvp("train", "--config", "smoke", "--workdir", tmp_path, before=gpu).stderr
    assert "GPU may be present" in errors and "--extra cuda" in errors, errors
