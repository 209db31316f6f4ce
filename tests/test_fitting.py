"""Training on other hardware, simulated on a CPU, and on long horizons."""

import os
import subprocess
import sys
from platform import libc_ver
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from made_up import random_prices

from data_pipeline.errors import UserError
from srvp_jax.config import load_config
from srvp_jax.methods.video import sampler
from srvp_jax.methods.video.train import train
from srvp_jax.model import networks, plain, platform
from srvp_jax.training import stepper

TABLE = random_prices(200, 9)
CONFIG = load_config("smoke").override(
    data={"loader": "memory", "test_rows": 20},
    video={"size": 24},
    model={"widths": (8, 8), "depths": (2, 2)},
    train={"steps": 10, "decoded_frames": 8},
    forecast={"samples": 0},
)


@pytest.fixture
def accelerator(monkeypatch):
    """Switches to the accelerators' kernel. Programs are kept by the model's shape, so they are dropped around it."""

    def forget():
        stepper._step_function.cache_clear()
        sampler._sample_function.cache_clear()

    def switch():
        forget()
        monkeypatch.setattr(networks, "platform_kernel", lambda: plain)

    yield switch
    forget()


def test_the_accelerators_kernel_trains_like_the_cpus_however_little_memory_it_has(tmp_path, monkeypatch, accelerator):
    columns = ["loss", "gradient_norm", "validation_ql"]
    expected = train(CONFIG, tmp_path / "cpu", TABLE).metrics[columns]
    accelerator()
    needs, needed_bytes = [], stepper.needed_bytes
    monkeypatch.setattr(stepper, "needed_bytes", lambda compiled: needs.append(needed_bytes(compiled)) or needs[-1])
    roomy = train(CONFIG, tmp_path / "roomy", TABLE).metrics[columns]
    np.testing.assert_allclose(roomy, expected, rtol=2e-3)

    room = int(0.7 * needs[0])
    monkeypatch.setattr(stepper, "device_memory", lambda: room)
    np.testing.assert_allclose(train(CONFIG, tmp_path / "tight", TABLE).metrics[columns], roomy, rtol=2e-3)
    assert needs[-1] <= room

    monkeypatch.setattr(stepper, "device_memory", lambda: room // 10)
    with pytest.raises(UserError, match=r"a step needs.*--train\.batch_size"):
        train(CONFIG, tmp_path / "too small", TABLE)


@pytest.mark.parametrize(("gigabytes", "bundles"), [(1, 1), (6, 2), (12, 4), (60, 22), (100, 24)])
def test_the_sampler_follows_the_devices_memory(monkeypatch, gigabytes, bundles):
    monkeypatch.setattr(sampler, "device_memory", lambda: gigabytes * 10**9)
    assert sampler.bundles_per_device(load_config("full")) == bundles


@pytest.mark.parametrize(
    ("capability", "half"),
    [("7.5", False), ("8.6", True), ("12.0", True), ("gfx906", False), ("gfx1030", False), ("gfx90a", True)],
)
def test_bfloat16_is_for_gpus_that_have_it(monkeypatch, capability, half):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(compute_capability=capability)])
    assert platform.takes_half(load_config("full")) == half


@pytest.mark.parametrize(("preset", "horizon"), [("quick", 60), ("seasonal", 336)])
def test_long_horizons_train(tmp_path, preset, horizon):
    config = load_config(preset).override(
        data={"loader": "memory", "test_rows": 0},
        task={"horizon": horizon},
        train={"steps": 40, "batch_size": 8, "log_every": 1},
        forecast={"samples": 0, "validation_samples": 16},
    )
    loss = train(config, tmp_path, random_prices(1200, 4)).metrics.loss
    assert np.isfinite(loss).all() and loss[-5:].mean() < loss[:5].mean()


def test_one_line_sets_a_notebook_up_like_a_command():
    code = """
import joblib, srvp_jax as srvp
joblib.cpu_count = lambda: 2
srvp.speed_up(srvp.load_config("full_cpu"))
import jax
print(jax.device_count(), jax.config.jax_compilation_cache_dir)
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment | {"JAX_PLATFORMS": "cpu"}, capture_output=True, text=True
    )
    assert done.stdout.startswith(f"2 {os.environ['SRVP_CACHE']}"), done.stderr


def test_full_cpu_is_the_model_of_full():
    full, cpu = load_config("full"), load_config("full_cpu")
    assert (cpu.model, cpu.video, cpu.task, cpu.layout) == (full.model, full.video, full.task, full.layout)


@pytest.mark.skipif(libc_ver()[0] != "glibc", reason="it is about glibc's heaps")
def test_a_commands_threads_share_one_heap():
    """On any other, a step's memory is faulted in again each time."""
    code = """
import ctypes, time, srvp_jax.commands.data as command
from srvp_jax.commands import main
command.main = lambda args: (time.sleep(0.2), ctypes.CDLL(None).malloc_stats())
main(["data"])
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.count("Arena") == 1
