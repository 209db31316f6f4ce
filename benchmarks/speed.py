"""Training and forecasting speed at the size of configs/full.py, alone or beside the official SRVP.

python benchmarks/speed.py [--reference DIR --peer_python PYTHON] [--out speed.json]
"""

import json
import math
import platform
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import tyro
from rounds import ALLOCATOR, Contestant

from srvp_jax.config import load_config

HERE = Path(__file__).parent
Job = dict[str, Any]


@dataclass(frozen=True)
class Flags:
    reference: Path | None = None
    """A checkout of the official SRVP, to time too."""
    peer_python: str = sys.executable
    """A Python that has PyTorch."""
    batch: int | None = None
    """Default: 16 on a CPU, 128 on a GPU."""
    run_lengths: tuple[int, ...] = ()
    """Default: that of full.py."""
    precisions: tuple[Literal["float32", "bfloat16"], ...] = ()
    """Default: both on a CPU, bfloat16 on a GPU."""
    size: int = 64
    """The side of a frame. The official SRVP has only 64."""
    rounds: int = 5
    """Contestants take turns, so that a change in the machine's load falls on all of them. The median counts."""
    forecast: bool = True
    out: Path = Path("speed.json")


def training_jobs(flags: Flags, precision: str, gpu: bool) -> list[Job]:
    batch = flags.batch or (128 if gpu else 16)
    lengths = flags.run_lengths or [math.gcd(batch, load_config("full").train.run_length)]
    peers = [(batch, False), (batch, True)] if gpu else [(n, False) for n in dict.fromkeys([batch, 4])]
    jobs: list[Job] = [{"who": "ours", "batch": batch, "run_length": n} for n in lengths]
    jobs += [{"who": "official", "batch": n, "compile": compiled} for n, compiled in peers]
    return [{"work": "train", "precision": precision} | job for job in jobs]


def forecast_jobs(precision: str, gpu: bool) -> list[Job]:
    job = {"work": "forecast", "precision": precision, "batch": 48 if gpu else 6, "samples": 16}
    return [job | {"who": "ours"}, *(job | {"who": "official", "compile": c} for c in [False, True][: 1 + gpu])]


def race(jobs: list[Job], flags: Flags) -> list[Job]:
    """Each job with its figures."""
    jobs = [job for job in jobs if job["who"] == "ours" or (flags.reference and flags.size == 64)]
    contestants = []
    for job in jobs:
        print("starting", job, file=sys.stderr)
        if job["who"] == "ours":
            contestants.append(Contestant(sys.executable, HERE / "ours.py", {"size": flags.size} | job, {}))
        else:
            job = job | {"reference": str(flags.reference)}
            contestants.append(Contestant(flags.peer_python, HERE / "peer.py", job, {"GLIBC_TUNABLES": ALLOCATOR}))
    for _ in range(flags.rounds):
        for contestant in contestants:
            contestant.run_round()
    results = []
    for job, contestant in zip(jobs, contestants, strict=True):
        contestant.close()
        rates = [job["batch"] * job.get("samples", 1) / seconds for seconds in contestant.seconds]
        figures = {"per_second": statistics.median(rates), "lowest": min(rates), "highest": max(rates)}
        results.append(job | figures | {"first_call_s": contestant.first_call, "peak_gib": contestant.peak_gib})
    return [result | {"ours_over_this": results[0]["per_second"] / result["per_second"]} for result in results]


def clip_flops(job: Job, size: int, gpu: bool) -> float:
    """The operations in the 3x3 convolutions' products, as this contestant computes them, for one training clip."""
    model, ours = load_config("full").model, job["who"] == "ours"
    plain, up = (9, 9) if not ours else (9, 4) if gpu else (36 / 16, 25 / 16)
    encoder = decoder = 0.0
    for stage, (inner, width, depth) in enumerate(zip((1, *model.widths), model.widths, model.depths, strict=False)):
        pixels = (size >> stage) ** 2
        encoder += pixels * width * plain * (inner + (depth - 1) * width)
        decoder += pixels * width * (up * width + plain * ((depth - 2) * width + inner))
    encoded = (job["run_length"] + 14) / job["run_length"] if ours else 15
    return 2 * 3 * (encoded * encoder + 15 * decoder)  # A multiply and an add; forward and two gradients.


def main(flags: Flags) -> None:
    probe = "import jax; print(jax.devices()[0].device_kind)"
    device = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.strip()
    gpu = device != "cpu"
    side, results, peaks = 8192 if gpu else 2048, [], {}
    for precision in flags.precisions or ["float32", "bfloat16"][gpu:]:
        (product,) = race([{"who": "ours", "work": "product", "precision": precision, "batch": 1, "side": side}], flags)
        peaks[precision] = round(2 * side**3 * product["highest"] / 1e9)
        for result in race(training_jobs(flags, precision, gpu), flags):
            gflops = clip_flops(result, flags.size, gpu) * result["per_second"] / 1e9
            results.append(result | {"share_of_peak": gflops / peaks[precision]})
        if flags.forecast:
            results += race(forecast_jobs(precision, gpu), flags)
    machine = {"device": device, "platform": platform.platform(), "peak_gflops": peaks}
    flags.out.write_text(json.dumps({"machine": machine, "size": flags.size, "results": results}, indent=1))
    print(machine, "per_second counts clips in training, and sampled futures in forecasting.", sep="\n")
    print(pd.DataFrame(results).convert_dtypes().round(2).astype(object).fillna("").to_string(index=False))


if __name__ == "__main__":
    main(tyro.cli(Flags, description=__doc__, use_underscores=True))
