"""Many devices and many hosts compute what one device does."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from data_pipeline.errors import UserError
from srvp_jax.commands.process import split_cpu
from srvp_jax.config import load_config
from srvp_jax.methods.video.run import Run
from srvp_jax.training.devices import join_hosts

ROOT = Path(__file__).parent.parent


def launch(*args, devices=1, hosts=1):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shared = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "JAX_NUM_PROCESSES": str(hosts)}
    shared["JAX_COORDINATOR_ADDRESS"] = shared["JAX_COORDINATOR_BIND_ADDRESS"] = address
    processes = [
        subprocess.Popen([sys.executable, *map(str, args)], env=os.environ | shared | {"JAX_PROCESS_ID": str(host)})
        for host in range(hosts)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0] * hosts
    finally:
        for process in processes:
            process.kill()


def one_step(folder, form, **counts):
    launch(ROOT / "tests/one_step.py", form, folder / "step.npz", **counts)
    return dict(np.load(folder / "step.npz"))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return one_step(tmp_path_factory.mktemp("alone"), "mesh")


@pytest.mark.parametrize(("form", "devices", "hosts"), [("mesh", 8, 1), ("pmap", 4, 1), ("hosts", 2, 2)])
def test_loss_gradients_and_statistics_match_one_devices(alone, tmp_path, form, devices, hosts):
    found = one_step(tmp_path, form, devices=devices, hosts=hosts)
    assert found.pop("devices") == devices * hosts
    for name, array in found.items():
        np.testing.assert_allclose(array, alone[name], rtol=1e-9, atol=1e-12)


def test_a_run_moves_between_numbers_of_devices_and_hosts(tmp_path, monkeypatch):
    command = [ROOT / "train.py", "--config", "smoke", "--data.loader", "memory", "--forecast.samples", 0]
    command += ["--workdir", tmp_path / "run", "--train.steps"]
    launch(*command, 10, devices=4)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "compiled"))
    launch(*command, 20, "--distributed", hosts=2)
    # Only the first host would write there, and on GPUs the others would then wait for it to compile too.
    assert not list(tmp_path.glob("compiled/*-cache"))
    metrics = Run(tmp_path / "run").metrics
    assert list(metrics.index) == [5, 10, 15, 20]
    assert metrics.kl_y[15] != metrics.kl_y[5] and np.isfinite(metrics.validation_ql[[10, 20]]).all()


@pytest.mark.parametrize(
    ("environment", "visible"),
    [({}, "all"), ({"SLURM_NTASKS": "8"}, "0"), ({"JAX_LOCAL_DEVICE_IDS": "2,3"}, "2,3")],
    ids=["a task for each node", "a task for each GPU", "the user's choice"],
)
def test_under_slurm_a_task_that_has_its_node_takes_all_gpus(monkeypatch, environment, visible):
    slurm = {"JOB_ID": 1, "STEP_NODELIST": "localhost", "NTASKS": 2, "STEP_NUM_NODES": 2, "PROCID": 0, "LOCALID": 0}
    for name, value in ({f"SLURM_{name}": str(value) for name, value in slurm.items()} | environment).items():
        monkeypatch.setenv(name, value)
    code = f"""
import jax, os, signal
from srvp_jax.training.devices import join_hosts
heard = []
signal.signal(signal.SIGTERM, lambda *_: heard.append(True))
join_hosts()
assert jax.config.read("jax_cuda_visible_devices") == {visible!r}
signal.raise_signal(signal.SIGTERM)
assert heard
"""
    launch("-c", code)


def test_under_kubernetes_the_missing_package_is_named(monkeypatch):
    def initialize(**_):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    with pytest.raises(UserError, match="package `kubernetes`"):
        join_hosts()


@pytest.mark.parametrize(
    ("preset", "batch", "cores", "environment", "devices"),
    [
        ("full", 128, 2, {}, "2"),
        ("full", 128, 6, {}, "4"),
        ("full", 128, 64, {}, "16"),
        ("full", 40, 4, {}, "2"),  # Four would shorten its runs.
        ("full", 8, 4, {}, None),
        ("quick", 128, 4, {}, None),
        ("full", 128, 4, {"JAX_NUM_CPU_DEVICES": "1"}, "1"),
        ("full", 128, 4, {"XLA_FLAGS": "--xla_force_host_platform_device_count=8"}, None),
    ],
)
def test_commands_give_a_large_model_a_device_for_each_core(monkeypatch, preset, batch, cores, environment, devices):
    config = load_config(preset).override(train={"batch_size": batch})
    monkeypatch.setattr(os, "environ", dict(environment))
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    split_cpu(config)
    assert os.environ.get("JAX_NUM_CPU_DEVICES") == devices
    if devices == "16":
        os.environ.clear()
        split_cpu(config, most=4)
        assert os.environ["JAX_NUM_CPU_DEVICES"] == "4"


def test_devices_share_out_a_forecast(tmp_path):
    fixture = ROOT / "tests/data/run_format_1"
    for devices in 1, 3:
        command = "-c", "from srvp_jax.commands import main; main()", "forecast", fixture
        launch(*command, "--out", tmp_path / f"{devices}.csv", devices=devices)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "3.csv"), pd.read_csv(tmp_path / "1.csv"), atol=1e-3)
