"""A contestant is a process that works only while it is asked to, so that contestants can take turns."""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

# What the commands set with mallopt, and huge pages, which glibc takes only from the environment.
ALLOCATOR = (
    "glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:glibc.malloc.trim_threshold=68719476736:glibc.malloc.hugetlb=1"
)
WARM_SECONDS, ROUND_SECONDS = 10, 2
"""On a CPU, the first few calls still fault memory in."""


def serve(prepare: Callable[[dict[str, Any]], Callable[[], object]]) -> None:
    """A `Script`'s side. Each line of input asks for that many seconds of work, and at least one call."""
    work = prepare(json.loads(sys.argv[1]))
    for line in sys.stdin:
        start, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - start < float(line):
            work()
            calls += 1
        print(calls / (time.perf_counter() - start), flush=True)


class Contestant(ABC):
    """It starts with an empty cache."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.folder, self.started = tempfile.TemporaryDirectory(), time.perf_counter()
        environment = os.environ | {"SRVP_CACHE": f"{self.folder.name}/cache"} | environment
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=environment, cwd=self.folder.name
        )
        self.first_call = 0.0

    @abstractmethod
    def rate(self, seconds: float) -> float:
        """Work for at least this long, and give the clips or futures in a second."""

    def check(self) -> None:
        if self.process.poll() is not None:
            raise SystemExit(
                f"{self.process.args!r} failed. If it gave no reason, the contestants may not fit in memory."
            )

    def peak_gib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 2**20

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.folder.cleanup()


class Script(Contestant):
    """A script that calls `serve`."""

    def __init__(self, python: str, script: Path, job: dict[str, Any], environment: dict[str, str]) -> None:
        super().__init__([python, str(script), json.dumps(job)], environment)
        self.items = job["batch"] * job.get("samples", 1)

    def rate(self, seconds: float) -> float:
        assert self.process.stdin and self.process.stdout
        self.check()
        print(seconds, file=self.process.stdin, flush=True)
        while not (answer := self.process.stdout.readline()):
            self.check()
        self.first_call = self.first_call or time.perf_counter() - self.started
        return self.items * float(answer)


class Training(Contestant):
    """train.py itself, paused between its turns. The figures are those of its own metrics.jsonl."""

    def __init__(self, python: str, flags: list[str], environment: dict[str, str]) -> None:
        script = Path(__file__).parent.parent / "train.py"
        super().__init__([python, str(script), "--workdir", "run", *flags], environment)

    def _rates(self, fewest: int = 0) -> list[float]:
        """Waits until there are that many."""
        path = Path(self.folder.name, "run/metrics.jsonl")
        while len(lines := path.read_text().split("\n")[:-1] if path.exists() else []) < fewest:
            self.check()
            time.sleep(0.05)
        return [json.loads(line)["clips_per_second"] for line in lines]

    def rate(self, seconds: float) -> float:
        if not self.first_call:
            first = self._rates(1)[0]
            self.first_call = time.perf_counter() - self.started
            return first
        self.process.send_signal(signal.SIGCONT)
        known = len(self._rates(len(self._rates()) + 2))  # A step was paused, and the loop watches the next.
        time.sleep(seconds)
        rates = self._rates(known + 2)[known:]
        self.process.send_signal(signal.SIGSTOP)
        return statistics.harmonic_mean(rates)
