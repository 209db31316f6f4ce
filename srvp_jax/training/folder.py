"""What training writes to its folder: checkpoints, and a log of metrics. Imports neither JAX nor Orbax."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from data_pipeline.cache import replacing
from data_pipeline.errors import UserError, require, require_local

STEP = r"[1-9][0-9]*"


@dataclass(frozen=True)
class TrainingFolder:
    path: Path

    def __post_init__(self) -> None:
        require_local(self.path)

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"{self.path / name} is missing, damaged or not ours ({cause}).") from error

    def steps(self) -> list[int]:
        """Those of the whole checkpoints."""
        return sorted(int(path.name) for path in self.checkpoints.glob("*") if re.fullmatch(STEP, path.name))

    def best_step(self) -> int:
        """The checkpoint with the lowest validation loss, or else the latest."""
        require(steps := self.steps(), f"{self.path} has no checkpoint yet. Train it first.")
        losses = {step: line["validation_ql"] for step, line in self.validations().items()}
        return min(reversed(steps), key=lambda step: losses.get(step, float("inf")))

    def remove_leftovers(self) -> None:
        """Of checkpoints that were being written or removed. Orbax's own sweep would take any name like theirs."""
        for path in self.checkpoints.glob("*"):
            if re.fullmatch(rf"({STEP})?\.(pruned|orbax-checkpoint-tmp)", path.name):
                shutil.rmtree(path, ignore_errors=True)

    def metrics(self) -> list[dict[str, float]]:
        """A last line that was cut short is left out."""
        with self.reading("metrics.jsonl") as path:
            return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def validations(self) -> dict[int, dict[str, float]]:
        """The latest line for each step that has one."""
        return {int(line["step"]): line for line in self.metrics() if "validation_ql" in line}

    def log(self, line: dict[str, float]) -> None:
        with (self.path / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(line) + "\n")

    def rewind(self, step: int) -> None:
        """Drop what an interrupted run logged after its checkpoint at `step`."""
        with replacing(self.path / "metrics.jsonl") as scratch:
            scratch.write_text("".join(json.dumps(line) + "\n" for line in self.metrics() if line["step"] <= step))
