"""Presets change and Yahoo's data grow, so a stored run carries on with its own settings and data."""

import dataclasses
import hashlib
import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from data_pipeline.errors import UserError, require
from data_pipeline.panel import Panel
from data_pipeline.splits import load_for_training
from data_pipeline.wording import listed, moment
from srvp_jax.config import PRESETS, Config
from srvp_jax.methods.video.folder import ELSEWHERE, Description, RunFolder
from srvp_jax.variants import VARIANTS

log = logging.getLogger(__name__)

FREE_TO_CHANGE = "data.", "forecast.", "train.steps", "train.log_every", "train.checkpoint_every"
"""Settings that do not shape the weights. The data are compared by content instead."""
BINDING = "data.validation_share", "forecast.validation_samples"
"""Among those, the ones that choose the best checkpoint."""
KIND = {"layout.kind", "model.shared", "task.target", "task.period", "task.horizon", "train.seed"}
NETWORK = {"video.encoding", "model.network", "model.state_size"}
"""These and `KIND` tell configs apart, for runs that do not record their config's name."""


class Command(NamedTuple):
    """What a command says besides its settings."""

    config_name: str | None = None
    """As in `Description`."""
    names_data: bool = True
    """False where the source's name comes from the stored run alone."""


def changes(old: Config, new: Config) -> dict[str, tuple[Any, Any]]:
    """Both values of each setting that differs, by its dotted name."""
    return {
        f"{section}.{name}": (value, other)
        for section, settings in vars(old).items()
        for name, value in vars(settings).items()
        if value != (other := getattr(getattr(new, section), name))
    }


def _stored_run(folder: Path, given: Config) -> tuple[RunFolder, Config] | None:
    """The run in `folder`, or one of the study there, if it has a checkpoint.

    Its config is that of Video-Full: for another variant's run, `given` fills in what the variant replaced.
    """
    paths = {folder: "Video-Full"} | {path: name for name in VARIANTS for path in folder.glob(f"runs/{name}-*")}
    configs = {run: run.description().config for run in map(RunFolder, paths) if run.exists() and run.steps()}
    if not configs:
        return None
    run, config = min(configs.items(), key=lambda run: (run[1].train.seed != given.train.seed, run[1].train.seed))
    for setting, (value, _) in changes(given, VARIANTS[paths[run.path]](given)).items():
        section, field = setting.split(".")
        config = config.override(**{section: {field: value}})
    return run, config


def starting_config(name: str | None, given: Config, folder: Path, typed: Collection[str]) -> tuple[Config, Command]:
    """The config that the `typed` flags apply to: the stored one, unless `--config name` is not what it came from."""
    own, stored = name and _config_name(name), _stored_run(folder, given)
    if not stored:
        require(name, f"{folder} holds no run. Give a config, as in --config configs/quick.py.")
        return given, Command(own)
    run, config = stored
    description = run.description()
    recorded, release = description.config_name, description.versions.get("srvp-jax")
    kept = {setting: values for setting, values in changes(config, given).items() if setting not in typed}
    if name and own:
        edited = own.startswith("sha256:") and Path(name).stat().st_mtime > run.run_json.stat().st_mtime
        # Since 0.1.0, the presets that are not the paper's have changed their network.
        replaced = release == "0.1.0" and "paper" not in (config.video.encoding, given.video.encoding)
        if own != recorded if recorded else edited or kept.keys() & (KIND if replaced else KIND | NETWORK):
            return given, Command(own)
        if settings := ", ".join(f"{setting} is {old} (not {new})" for setting, (old, new) in kept.items()):
            log.warning(f"The stored settings stand, where {name} has others: {settings}. For those, give {ELSEWHERE}.")
    return config, Command(recorded, "data.source" in typed or given.data.source == config.data.source)


def _config_name(name: str) -> str:
    """The preset that is meant, by its name or by a path, or else the file's checksum."""
    path, preset = Path(name), PRESETS / f"{Path(name).stem}.py"
    if preset.is_file() and (name == preset.stem or path.read_bytes() == preset.read_bytes()):
        return preset.stem
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"


def stored_or_new_data(
    config: Config, folder: Path, command: Command, data: pd.DataFrame | None = None
) -> tuple[Panel, int]:
    """As `load_for_training`, but from the stored run, unless there are data at hand to compare with its own."""
    source, stored = config.data.source, _stored_run(folder, config)
    at_hand = command.names_data and source not in ("yahoo", "sample") and Path(source).expanduser().exists()
    if stored and data is None and not at_hand:
        run, stored_config = stored
        if dataclasses.replace(stored_config.data, loader=config.data.loader) == config.data:
            with suppress(UserError):  # A lost copy can be made again from the source.
                panel = run.panel(config.task)
                log.info(f"The stored data stand, up to {moment(panel.dates[-1])}.")
                return panel, run.description().history_rows
    return load_for_training(config.data, config.task, data)


def differences(stored: Description, step: int, config: Config, data: dict[str, str], history_rows: int) -> list[str]:
    """Why a stored run that stands at `step` cannot be continued under these settings."""
    found = [
        f"{name} is {old} there and {new} here"
        for name, (old, new) in changes(stored.config, config).items()
        if not name.startswith(FREE_TO_CHANGE) or name in BINDING or (name == "train.steps" and new < step)
    ]
    for part in data | stored.data:
        if stored.data.get(part) != data.get(part):
            old, new = (listed(parts.get(part, "none").split(", "), 12) for parts in (stored.data, data))
            return [*found, f"the data differ in their {part}: {old} there and {new} here"]
    if stored.history_rows != history_rows:
        found.append(f"the test span starts after row {stored.history_rows} there and {history_rows} here")
    return found
