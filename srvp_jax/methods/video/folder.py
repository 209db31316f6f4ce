"""The files of a run folder. Each is replaced whole, so a crash at any moment leaves a run that opens."""

import dataclasses
import hashlib
import json
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from data_pipeline.cache import SCRATCH, replacing
from data_pipeline.errors import UserError, require, require_local
from data_pipeline.layouts import Layout
from data_pipeline.wording import listed, moment
from srvp_jax.config import Config

FORMAT = 1
FREE_TO_CHANGE = "data.", "forecast.", "train.steps", "train.log_every", "train.checkpoint_every"
"""Settings that do not shape the weights. The data are compared by content instead."""
BINDING = "data.validation_share", "forecast.validation_samples"
"""Among those, the ones that choose the best checkpoint."""
STEP = r"[1-9][0-9]*"
ELSEWHERE = "another --workdir (for a study or the demo, another --out)"


@dataclass(frozen=True)
class Description:
    """run.json."""

    config: Config
    data: dict[str, str]
    layout: Layout
    encoding: dict[str, Any]
    history_rows: int
    versions: dict[str, str]
    """Those that took the first step."""
    format: int = FORMAT
    later_versions: dict[int, dict[str, str]] = field(default_factory=dict)
    """Others that the run was resumed with, by the step at which they took over."""
    config_name: str | None = None
    """What `--config` was: a preset's name, or the checksum of the user's own file."""


def fingerprint(table: pd.DataFrame) -> dict[str, str]:
    content = table.index.as_unit("ns").to_numpy().tobytes() + table.fillna(float("inf")).to_numpy(float).tobytes()
    return {
        "series": ", ".join(table.columns),
        "dates": f"{len(table)} rows from {moment(table.index[0])} to {moment(table.index[-1])}",
        "checksum": hashlib.sha256(content).hexdigest()[:16],
    }


def changes(old: Config, new: Config) -> dict[str, tuple[Any, Any]]:
    """Both values of each setting that differs, by its dotted name."""
    return {
        f"{section}.{name}": (value, other)
        for section, settings in dataclasses.asdict(old).items()
        for name, value in settings.items()
        if value != (other := getattr(getattr(new, section), name))
    }


def differences(stored: Description, step: int, config: Config, data: dict[str, str], history_rows: int) -> list[str]:
    """Why a stored run that stands at `step` cannot be continued under these settings."""
    found = [
        f"{name} is {old} there and {new} here"
        for name, (old, new) in changes(stored.config, config).items()
        if not name.startswith(FREE_TO_CHANGE) or name in BINDING or (name == "train.steps" and new < step)
    ]
    for part, new in data.items():
        if stored.data[part] != new:
            old, new = (listed(text.split(", "), 12) for text in (stored.data[part], new))
            return [*found, f"the data differ in their {part}: {old} there and {new} here"]
    if stored.history_rows != history_rows:
        found.append(f"the test span starts after row {stored.history_rows} there and {history_rows} here")
    return found


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __post_init__(self) -> None:
        require_local(self.path)

    @property
    def run_json(self) -> Path:
        return self.path / "run.json"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def forecasts(self) -> Path:
        return self.path / "forecasts.npz"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For a trainer. Refuses a folder that holds anything but a run, or that another trainer has."""
        require(self.path.is_dir() or not self.path.exists(), f"{self.path} is a file. Give {ELSEWHERE}.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock_file = self.path / ".lock"  # Taking the lock would empty it.
        require(
            self.exists() or not (any(self.path.glob("[!.]*")) or (lock_file.exists() and lock_file.stat().st_size)),
            f"{self.path} holds files but no run, and is left alone. Give {ELSEWHERE}.",
        )
        if self.exists():
            self.description()  # Other tools write a run.json too.
        if zipfile.is_zipfile(self.forecasts):
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(self.forecasts) as file:
                require("key.npy" in file.namelist(), f"{self.forecasts} is not ours, and is in the way. Move it.")
        try:
            lock = FileLock(lock_file).acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another process is training in {self.path}. Wait, or give {ELSEWHERE}.") from None
        with lock:
            self.remove_leftovers()  # First, as on a full disk nothing else can be written.
            yield

    def exists(self) -> bool:
        return self.run_json.is_file()

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"{self.path / name} is missing, damaged or not ours ({cause}).") from error

    def description(self) -> Description:
        require(self.exists(), f"{self.path} is not a run folder: it has no run.json.")
        with self.reading("run.json") as path:
            stored = json.loads(path.read_bytes())
            require(
                stored["format"] <= FORMAT,
                f"{self.path} has run format {stored['format']}, and only up to {FORMAT} is known. Upgrade srvp-jax.",
            )
            return TypeAdapter(Description).validate_python(stored)

    def table(self) -> pd.DataFrame:
        with self.reading("data.parquet") as path:
            return pd.read_parquet(path)

    def describe(self, description: Description, table: pd.DataFrame) -> None:
        with replacing(self.run_json) as scratch:
            scratch.write_bytes(TypeAdapter(Description).dump_json(description, indent=1))
        with replacing(self.path / "data.parquet") as scratch:
            table.to_parquet(scratch)

    def steps(self) -> list[int]:
        """Those of the whole checkpoints."""
        return sorted(int(path.name) for path in self.checkpoints.glob("*") if re.fullmatch(STEP, path.name))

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
        """Drop what an interrupted run wrote after its checkpoint at `step`."""
        kept = [line for line in self.metrics() if line["step"] <= step]
        with replacing(self.path / "metrics.jsonl") as scratch:
            scratch.write_text("".join(json.dumps(line) + "\n" for line in kept))

    def leftovers(self) -> list[Path]:
        """Checkpoints that were being written or removed."""
        ours = re.compile(rf"{STEP}\.(pruned|orbax-checkpoint-tmp)")
        return [path for path in self.checkpoints.glob("*") if ours.fullmatch(path.name)]

    def remove_leftovers(self) -> None:
        for path in self.leftovers():
            shutil.rmtree(path, ignore_errors=True)
        for path in self.path.glob(f"{SCRATCH}{'[0-9a-f]' * 32}.*"):
            path.unlink()

    def remove_checkpoint(self, step: int) -> None:
        shutil.rmtree((self.checkpoints / str(step)).rename(self.checkpoints / f"{step}.pruned"))

    def best_step(self) -> int:
        """The checkpoint with the lowest validation loss, or else the latest."""
        steps = self.steps()
        require(steps, f"{self.path} has no checkpoint yet. Train it first.")
        losses = {step: line["validation_ql"] for step, line in self.validations().items()}
        return min(reversed(steps), key=lambda step: losses.get(step, float("inf")))

    def prune(self, total_steps: int) -> None:
        """Keep the latest checkpoint, the best, and the one nearest to each fifth of the run."""
        steps = self.steps()
        spread = {min(steps, key=lambda step: abs(5 * step - fifth * total_steps)) for fifth in range(1, 6)}
        written = {path.name for path in (self.checkpoints / str(steps[-1])).iterdir()}
        for step in set(steps) - spread - {steps[-1], self.best_step()}:
            path = self.checkpoints / str(step)
            # A link, or a folder that holds other names than the latest checkpoint, is not all ours.
            if path.is_dir() and not path.is_symlink() and {part.name for part in path.iterdir()} <= written:
                self.remove_checkpoint(step)
