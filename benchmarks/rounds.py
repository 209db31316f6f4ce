"""A contestant is a process that does its work once whenever it is asked, so contestants can take turns."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# What the commands set with mallopt, and huge pages, which glibc takes only from the environment.
ALLOCATOR = (
    "glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:glibc.malloc.trim_threshold=68719476736:glibc.malloc.hugetlb=1"
)


def serve(prepare: Callable[[dict[str, Any]], Callable[[], object]]) -> None:
    """The contestant's side. Each line of input asks for that many seconds of work, and at least one call."""
    work = prepare(json.loads(sys.argv[1]))
    for line in sys.stdin:
        start, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - start < float(line):
            work()
            calls += 1
        seconds = (time.perf_counter() - start) / calls
        print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]), flush=True)


class Contestant:
    def __init__(self, python: str, script: Path, job: dict[str, Any], environment: dict[str, str]) -> None:
        start = time.perf_counter()
        command, pipe = [python, str(script), json.dumps(job)], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | environment)
        self.seconds: list[float] = []
        self._ask(0)
        self.first_call = time.perf_counter() - start
        self._ask(10)  # The next few calls still fault memory in.

    def _ask(self, seconds: float) -> float:
        assert self.process.stdin and self.process.stdout
        if self.process.poll() is None:
            print(seconds, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise SystemExit(
                f"{self.process.args!r} failed. If it gave no reason, the contestants may not fit in memory."
            )
        seconds, self.peak_gib = json.loads(answer)
        return seconds

    def run_round(self) -> None:
        self.seconds.append(self._ask(1))

    def close(self) -> None:
        self.process.communicate()
