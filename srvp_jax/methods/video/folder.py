"""A run's description, data and lock. Each file is replaced whole, so a crash at any moment leaves a run that opens."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from pandas.util import hash_pandas_object
from pydantic import TypeAdapter

from data_pipeline.cache import SCRATCH, replacing
from data_pipeline.errors import UserError, require
from data_pipeline.layouts import Layout
from data_pipeline.panel import Panel
from data_pipeline.settings import TaskConfig
from data_pipeline.wording import moment
from srvp_jax.config import Config
from srvp_jax.training.folder import TrainingFolder

FORMAT = 2
COVARIATES = "known", "past"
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


def fingerprint(panel: Panel) -> dict[str, str]:
    table = panel.table
    content = table.index.as_unit("ns").to_numpy().tobytes() + table.fillna(float("inf")).to_numpy(float).tobytes()
    parts = {
        "series": ", ".join(table.columns),
        "dates": f"{len(table)} rows from {moment(table.index[0])} to {moment(table.index[-1])}",
        "checksum": hashlib.sha256(content).hexdigest()[:16],
    }
    for kind, covariates in _covariates(panel).items():
        rows = hash_pandas_object(covariates.set_axis(covariates.index.as_unit("ns"))).to_numpy()
        checksum = hashlib.sha256(repr(list(covariates)).encode() + rows.tobytes()).hexdigest()[:16]
        parts[f"{kind} covariates"] = f"{', '.join(covariates.columns.unique(0))} (checksum {checksum})"
    return parts


def _covariates(panel: Panel) -> dict[str, pd.DataFrame]:
    return {kind: table for kind in COVARIATES if len((table := getattr(panel, kind)).columns)}


class RunFolder(TrainingFolder):
    @property
    def run_json(self) -> Path:
        return self.path / "run.json"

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
            for path in self.path.glob(f"{SCRATCH}{'[0-9a-f]' * 32}.*"):
                path.unlink()
            yield

    def exists(self) -> bool:
        return self.run_json.is_file()

    def description(self) -> Description:
        require(self.exists(), f"{self.path} is not a run folder: it has no run.json.")
        with self.reading("run.json") as path:
            stored = json.loads(path.read_bytes())
            require(
                stored["format"] <= FORMAT,
                f"{self.path} has run format {stored['format']}, and only up to {FORMAT} is known. Upgrade srvp-jax.",
            )
            return TypeAdapter(Description).validate_python(stored)

    def panel(self, task: TaskConfig) -> Panel:
        kinds = [kind for kind in COVARIATES if f"{kind} covariates" in self.description().data]
        return Panel(self._table("data"), task, **{kind: self._table(kind) for kind in kinds})

    def _table(self, name: str) -> pd.DataFrame:
        with self.reading(f"{name}.parquet") as path:
            return pd.read_parquet(path)

    def describe(self, description: Description, panel: Panel) -> None:
        with replacing(self.run_json) as scratch:
            scratch.write_bytes(TypeAdapter(Description).dump_json(description, indent=1))
        for name, table in ({"data": panel.table} | _covariates(panel)).items():
            with replacing(self.path / f"{name}.parquet") as scratch:
                table.to_parquet(scratch)
