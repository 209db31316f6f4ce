"""A saved model: one zip file of JSON, Parquet tables and run folders. A baseline is stored as its name."""

import atexit
import os
import shutil
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from data_pipeline.cache import replacing
from data_pipeline.errors import UserError, require, require_local
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from srvp_jax.evaluation.blend import Blend
from srvp_jax.methods.baselines import BASELINES
from srvp_jax.methods.video.run import Run

FORMAT = 1
CONTENTS = "srvp-model.json"
TABLES = "table", "known", "past"


@dataclass(frozen=True)
class Contents:
    members: dict[str, str | None]
    """For each, the baseline that it is, or nothing for the run in the folder `run<its place>`."""
    task: TaskConfig
    reading: DataConfig
    reason: str
    format: int = FORMAT


def require_replaceable(path: Path) -> None:
    require_local(path)
    ours = not os.path.lexists(path)
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        ours = CONTENTS in file.namelist()
    require(ours, f"{path} is not a saved model, and is left alone. Move it, or give another name.")


def write_model(path: Path, blend: Blend, panel: Panel, reading: DataConfig, reason: str) -> None:
    require_replaceable(path)
    members = {name: None if isinstance(member, Run) else name for name, member in blend.members.items()}
    contents = Contents(members, panel.task, reading, reason)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(CONTENTS, TypeAdapter(Contents).dump_json(contents, indent=1))
        for name in TABLES:
            if not (table := getattr(panel, name)).empty:
                file.writestr(f"{name}.parquet", table.to_parquet())
        for place, run in enumerate(blend.members.values()):
            if isinstance(run, Run):
                for part in _files_of(run):
                    file.write(part, f"run{place}" / part.relative_to(run.path))


def _files_of(run: Run) -> list[Path]:
    checkpoint = run.path / f"checkpoints/{run.step}"
    needed = [run.path / "run.json", run.path / "data.parquet", checkpoint]
    require(all(path.exists() for path in needed), f"{run.path} has lost files since it was opened. Nothing is saved.")
    others = [run.path / name for name in ("known.parquet", "past.parquet", "metrics.jsonl", "forecasts.npz")]
    return [*needed, *filter(Path.exists, others), *checkpoint.rglob("*")]


def private_folder() -> Path:
    """For a model's runs, which read their weights when they first need them. It lasts as long as the process."""
    folder = Path(tempfile.mkdtemp(prefix="srvp-model-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def read_model(path: Path) -> tuple[Blend, Panel, DataConfig, str]:
    require_local(path)
    require(path.exists(), f"{path} does not exist.")
    folder = private_folder()
    try:
        with zipfile.ZipFile(path) as file:
            contents = TypeAdapter(Contents).validate_json(file.read(CONTENTS))
            require(contents.format <= FORMAT, f"{path} was saved by a later release. Upgrade srvp-jax.")
            file.extractall(folder)
        tables = {name: pd.read_parquet(part) for name in TABLES if (part := folder / f"{name}.parquet").exists()}
        members = {
            name: BASELINES[baseline] if baseline else Run(folder / f"run{place}")
            for place, (name, baseline) in enumerate(contents.members.items())
        }
        return Blend(members), Panel(task=contents.task, **tables), contents.reading, contents.reason
    except UserError:
        raise
    except Exception as error:  # A zip file breaks in many ways.
        raise UserError(f"{path} is damaged, or not a saved model ({str(error).splitlines()[0]}).") from error
