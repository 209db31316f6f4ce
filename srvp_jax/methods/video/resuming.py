"""Presets change and Yahoo's data grow, so a stored run carries on with its own settings and data."""

import dataclasses
import hashlib
import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from data_pipeline.errors import UserError, require_local
from data_pipeline.panel import Panel
from data_pipeline.splits import load_for_training
from data_pipeline.wording import moment
from srvp_jax.config import PRESETS, Config
from srvp_jax.methods.video.folder import ELSEWHERE, Description, RunFolder, changes
from srvp_jax.variants import VARIANTS

log = logging.getLogger(__name__)

KIND = {
    "video.encoding",
    "layout.kind",
    "model.network",
    "model.shared",
    "model.state_size",
    "task.target",
    "task.period",
    "task.horizon",
    "train.seed",
}
"""The settings that tell configs apart, for runs that do not record their config's name."""


@dataclass(frozen=True)
class Command:
    """What a command says besides its settings."""

    config_name: str | None = None
    """As in `Description`."""
    names_data: bool = True
    """False where the source's name comes from the stored run alone."""


@dataclass(frozen=True)
class Stored:
    """A run that has a checkpoint."""

    folder: RunFolder
    description: Description


def stored_run(workdir: Path) -> Stored | None:
    folder = RunFolder(workdir)
    return Stored(folder, folder.description()) if folder.exists() and folder.steps() else None


def stored_study(out: Path, given: Config) -> Stored | None:
    """A run of the study, described as Video-Full's. For another variant's, `given` fills in what it replaced."""
    require_local(out)
    runs = out / "runs"
    found = [(name, run) for name in VARIANTS for path in runs.glob(f"{name}-*") if (run := stored_run(path))]
    if not found:
        return None
    seeds = [run.description.config.train.seed for _, run in found]
    name, run = found[seeds.index(given.train.seed if given.train.seed in seeds else min(seeds))]
    config = run.description.config
    for setting, (value, _) in changes(given, VARIANTS[name](given)).items():
        section, field = setting.split(".")
        config = config.override(**{section: {field: value}})
    return Stored(run.folder, dataclasses.replace(run.description, config=config))


def starting_config(
    name: str | None, given: Config, stored: Stored | None, typed: Collection[str]
) -> tuple[Config, Command]:
    """The config that the `typed` flags apply to: the stored one, unless `--config name` is not what it came from."""
    own = _config_name(name) if name else None
    if not stored:
        return given, Command(own)
    config, recorded = stored.description.config.with_classes(*given.classes), stored.description.config_name
    kept = {setting: values for setting, values in changes(config, given).items() if setting not in typed}
    if name and recorded:
        same = own == recorded
    else:
        edited = name and not _preset(name) and Path(name).stat().st_mtime > stored.folder.run_json.stat().st_mtime
        same = not (name and (edited or KIND & kept.keys()))
    if not same:
        return given, Command(own)
    if name and kept:
        settings = ", ".join(f"{setting} is {old} (not {new})" for setting, (old, new) in kept.items())
        log.warning(f"The stored settings stand, where {name} has others: {settings}. For those, give {ELSEWHERE}.")
    return config, Command(recorded, "data.source" in typed or given.data.source == config.data.source)


def _preset(name: str) -> str | None:
    """The preset that is meant, by its name or by a path."""
    path, preset = Path(name), PRESETS / f"{Path(name).stem}.py"
    return (
        preset.stem if preset.is_file() and (name == preset.stem or path.read_bytes() == preset.read_bytes()) else None
    )


def _config_name(name: str) -> str:
    return _preset(name) or f"sha256:{hashlib.sha256(Path(name).read_bytes()).hexdigest()[:16]}"


def load_data(
    config: Config, stored: Stored | None, command: Command, data: pd.DataFrame | None = None
) -> tuple[Panel, int]:
    """As `load_for_training`, but from the stored run, unless there are data at hand to compare with its own."""
    source = config.data.source
    at_hand = command.names_data and source not in ("yahoo", "sample") and Path(source).expanduser().exists()
    if stored and data is None and not at_hand:
        changed = changes(stored.description.config, config).keys() - {"data.loader"}
        if not any(setting.startswith("data.") for setting in changed):
            with suppress(UserError):  # A lost copy can be made again from the source.
                panel = Panel(stored.folder.table(), config.task)
                log.info(f"The stored data stand, up to {moment(panel.dates[-1])}.")
                return panel, stored.description.history_rows
    return load_for_training(config.data, config.task, data)
