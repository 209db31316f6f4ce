"""The speed of train.py and of forecasts at the size of configs/full.py, alone or beside the official SRVP. For Linux.

python benchmarks/speed.py [--reference DIR --peer_python PYTHON] [--pythons PYTHON...] [--out speed.json]
"""

import json
import os
import re
import statistics
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import tyro
from rounds import ALLOCATOR, ROUND_SECONDS, WARM_SECONDS, Contestant, Script, Training

from srvp_jax.config import load_config

HERE = Path(__file__).parent.resolve()
ALL_FRAMES = 15
TEST_ORIGINS = 243
"""Those of the paper's test year."""
Job = dict[str, Any]
ONE_GPU = {  # Contestants share it.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
}


@dataclass(frozen=True)
class Flags:
    reference: Path | None = None
    """A checkout of the official SRVP, to time too."""
    peer_python: str = sys.executable
    """A Python that has PyTorch."""
    pythons: tuple[str, ...] = (sys.executable,)
    """Pythons that have srvp-jax. Each is timed."""
    batch: int | None = None
    """Default: 16 on a CPU, 128 on a GPU."""
    precisions: tuple[Literal["float32", "bfloat16"], ...] = ()
    """Default: both on a CPU, bfloat16 on a GPU."""
    loader: Literal["tfdata", "memory"] = "tfdata"
    """`memory` needs no TensorFlow."""
    size: int = 64
    """The side of a frame. The official SRVP has only 64."""
    rounds: int = 5
    """Contestants take turns, so that a change in the machine's load falls on all of them. The median counts."""
    works: tuple[Literal["train", "preset", "forecast"], ...] = ("train", "preset", "forecast")
    """`train` decodes all frames, as the official code does. `preset` decodes as few as full_cpu.py, or on a GPU as
    full.py, at that preset's batch size and in the last precision."""
    out: Path = Path("speed.json")


@cache
def printed(python: str, code: str) -> str:
    return subprocess.run([python, "-c", code], capture_output=True, text=True, check=True).stdout.strip()


def versions(python: str, library: str) -> str:
    code = f"import importlib.metadata as m, platform; print(platform.python_version(), m.version({library!r}))"
    return "Python {}, {library} {}".format(*printed(python, code).split(), library=library)


def training_jobs(flags: Flags, gpu: bool, preset: bool) -> list[Job]:
    batch, own = flags.batch or (128 if gpu else 16), load_config("full" if gpu else "full_cpu").train
    ours = [(batch, ALL_FRAMES)] * ("train" in flags.works) + [(own.batch_size, own.decoded_frames)] * preset
    peers = [(batch, False), (batch, True)] if gpu else [(n, False) for n in dict.fromkeys([batch, 4])]
    jobs: list[Job] = [{"who": "ours", "batch": n, "decoded": decoded or ALL_FRAMES} for n, decoded in ours]
    return jobs + [{"who": "official", "batch": n, "compile": compiled} for n, compiled in peers if ours]


def forecast_jobs(gpu: bool) -> list[Job]:
    job = {"batch": TEST_ORIGINS if gpu else 6, "samples": 16}
    return [job | {"who": "ours"}, *(job | {"who": "official", "compile": c} for c in [False, True][: 1 + gpu])]


def start(job: Job, python: str, flags: Flags, gpu: bool) -> Contestant:
    if job["who"] == "official":
        job = job | {"reference": str(flags.reference and flags.reference.resolve())}
        return Script(python, HERE / "peer.py", job, ONE_GPU | {"GLIBC_TUNABLES": ALLOCATOR})
    if job["work"] == "forecast":
        return Script(python, HERE / "sampling.py", job | {"size": flags.size}, ONE_GPU)
    command = (
        f"--config full_cpu --data sample --video.size {flags.size} --train.batch_size {job['batch']} "
        f"--train.decoded_frames {job['decoded']} --train.precision {job['precision']} --train.steps 1000000 "
        f"--train.checkpoint_every 1000000 --train.log_every {20 if gpu else 1} --data.loader {flags.loader}"
    )
    return Training(python, command.split(), ONE_GPU)


def race(jobs: list[Job], flags: Flags, gpu: bool) -> list[Job]:
    """Each job with its figures, for each Python that it runs on."""
    pythons = {"ours": flags.pythons, "official": [flags.peer_python] if flags.reference and flags.size == 64 else []}
    entries: list[tuple[Job, Contestant, list[float]]] = []
    with ExitStack() as stack:
        for job in jobs:
            for python in pythons[job["who"]]:
                named = job | {"versions": versions(python, "jaxlib" if job["who"] == "ours" else "torch")}
                print("starting", named, file=sys.stderr)
                contestant = stack.enter_context(closing(start(job, os.path.abspath(python), flags, gpu)))
                contestant.rate(0)
                contestant.rate(ROUND_SECONDS if gpu else WARM_SECONDS)
                entries.append((named, contestant, []))
        for _ in range(flags.rounds):
            for _, contestant, rates in entries:
                rates.append(contestant.rate(ROUND_SECONDS))
        results = [
            job
            | {"per_second": statistics.median(rates), "lowest": min(rates), "highest": max(rates)}
            | {"first_call_s": contestant.first_call, "peak_gib": contestant.peak_gib()}
            for job, contestant, rates in entries
        ]
    best = max((result["per_second"] for result in results if result["who"] == "official"), default=float("nan"))
    return [result | {"over_official": result["per_second"] / best} for result in results]


def main(flags: Flags) -> None:
    device = printed(flags.pythons[0], "import jax; print(jax.devices()[0].device_kind)")
    gpu, results = device != "cpu", []
    precisions = flags.precisions or ("float32", "bfloat16")[gpu:]
    for precision in precisions:
        works = {
            "train": training_jobs(flags, gpu, "preset" in flags.works and precision == precisions[-1]),
            "forecast": forecast_jobs(gpu) if "forecast" in flags.works else [],
        }
        for work, jobs in works.items():
            results += race([{"work": work, "precision": precision} | job for job in jobs], flags, gpu)
    cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = {"device": device, "cpu": cpus[:1], "cores": len(os.sched_getaffinity(0))}
    flags.out.write_text(json.dumps({"machine": machine, "size": flags.size, "results": results}, indent=1))
    print(machine, "per_second counts clips in training, and sampled futures in forecasting.", sep="\n")
    print(pd.DataFrame(results).convert_dtypes().round(2).astype(object).fillna("").to_string(index=False))


if __name__ == "__main__":
    main(tyro.cli(Flags, description=__doc__, use_underscores=True))
