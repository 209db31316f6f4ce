"""From data and a method's name to a `Model`, with no folder or config to name."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from data_pipeline.cache import cache_folder
from data_pipeline.errors import require
from data_pipeline.loading import load_panel
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.wording import counted, moment
from srvp_jax.api.model import Model
from srvp_jax.api.saving import private_folder
from srvp_jax.config import PRESETS, Config, load_config
from srvp_jax.evaluation.blend import Blend, choose_members, validation_fold
from srvp_jax.evaluation.runner import run_methods
from srvp_jax.forecasting.forecast import Method
from srvp_jax.methods.baselines import BASELINES, choose_baselines
from srvp_jax.methods.video.run import Run

if TYPE_CHECKING:
    from srvp_jax.methods.video.train import VideoMethod

log = logging.getLogger(__name__)

AUTO, PRESET = "auto", "series"
RIVALS = "ets", "arima", "ridge", "seasonal_naive"
RIVAL_SECONDS = 40
"""A rival that would take longer sits out. With that many series, the network is rarely beaten."""
FEWEST_VALUES = 1000
"""For the network to take part."""
FEWEST_ROWS, LONGEST_HORIZON = 8, 10_000


def fit(
    data: pd.DataFrame | pd.Series | str | Path,
    horizon: int | None = None,
    method: str | Sequence[str] | Config = AUTO,
    *,
    season: int | None = None,
    target: str | None = None,
    period: int | None = None,
    **reading: Any,
) -> Model:
    """Learn from every row of a wide or long DataFrame, or of a file, to forecast `horizon` rows.

    `method` is `auto`, a baseline, a preset, a `Config`, or a list of names to blend. `reading` holds the settings
    of `--data.*`, such as the covariates `known` and `past`.
    """
    frame = None if isinstance(data, str | Path) else pd.DataFrame(data)
    reading = {k: [v] if isinstance(v, str) and k in ("known", "past", "tickers") else v for k, v in reading.items()}
    config = Config().override(data={"source": data if frame is None else "", **reading}).data
    return fit_on(frame, config, method, {"horizon": horizon, "season": season, "target": target, "period": period})


def fit_on(
    frame: pd.DataFrame | None,
    reading: DataConfig,
    method: str | Sequence[str] | Config,
    asked: dict[str, Any],
    vet: Callable[[Panel], object] = len,
) -> Model:
    """`asked` holds settings of the task, or None where the method's own are to stand. `vet` sees the data first."""
    require(isinstance(method, Config | Sequence), "The method must be a name, a list of names or a Config.")
    names = [] if isinstance(method, Config) else method.split("+") if isinstance(method, str) else list(method)
    configs = {"network": method} if isinstance(method, Config) else _presets(names)
    baselines = [name for name in names if name in BASELINES]
    level = all("level" in BASELINES[name].targets for name in baselines)
    own = next(iter(configs.values()), Config(task=TaskConfig("level" if level else "change")))
    task = own.override(task={name: value for name, value in asked.items() if value is not None}).task
    require(task.horizon <= LONGEST_HORIZON, f"The horizon can be at most {LONGEST_HORIZON:,} rows.")
    members: dict[str, Method] = dict(choose_baselines(baselines, task))
    require(
        not (reading.test_rows or reading.test_start), "A forecast learns from all rows. To stop early, give an end."
    )
    panel = load_panel(reading if frame is None else frame, task, reading)
    vet(panel)
    if names == [AUTO]:
        return _chosen(panel, reading, load_config(PRESET))
    members |= {name: _trained(config, panel, reading) for name, config in configs.items()}
    return Model(Blend(members), panel, reading)


def _presets(names: Sequence[str]) -> dict[str, Config]:
    presets = sorted(path.stem for path in PRESETS.glob("*.py"))
    require(names, "Give at least one method.")
    for name in names:
        require(
            name in (*BASELINES, *presets) or list(names) == [AUTO],
            f"There is no run, saved model or method {name!r}. The methods are {AUTO}, the baselines "
            f"({', '.join(BASELINES)}) and the presets ({', '.join(presets)}).",
        )
    return {name: load_config(name) for name in names if name in presets}


def _network(config: Config, panel: Panel, reading: DataConfig) -> "VideoMethod":
    from srvp_jax.methods.video.train import VideoMethod  # Baselines alone need no JAX.

    task, data = replace(panel.task, context=config.task.context), replace(reading, loader="memory", test_rows=0)
    return VideoMethod(replace(config, task=task, data=data), cache_folder())


def _trained(config: Config, panel: Panel, reading: DataConfig) -> Run:
    """Training is in the cache, so that it resumes. The model gets a copy, which the cache cannot evict."""
    run = _network(config, panel, reading).fit(panel)
    return Run(shutil.copytree(run.path, private_folder() / run.name), None, *config.classes)


def _chosen(panel: Panel, reading: DataConfig, config: Config) -> Model:
    """The network, its rivals or a blend of them: whichever does best on the last rows, fitted on those before."""
    require(panel.task.target == "level", f"{AUTO} forecasts levels. For changes of prices, name a method, as garch.")
    if len(panel) < FEWEST_ROWS:
        return Model(Blend({"ets": BASELINES["ets"]}), panel, reading, "There are too few rows to compare methods.")
    fold, values = validation_fold(panel), int(panel.observed.sum())
    rivals = {name: BASELINES[name] for name in RIVALS}
    trials: dict[str, Method] = {name: rival for name, rival in rivals.items() if rival.cost(panel) <= RIVAL_SECONDS}
    notes = [f"{values:,} values are too few to train the network."] * (values < FEWEST_VALUES)
    if not notes:
        shorter = config.override(train={"steps": -(-config.train.steps // 3)})
        trials[PRESET] = _network(shorter, fold.panel, reading)
    made = run_methods(trials, [fold])
    names, losses = choose_members(made, fold)
    notes += [f"{name} failed: {min(trial.failures.values())}" for name, trial in made.items() if trial.failures]
    members: dict[str, Method] = {name: rivals.get(name) or _trained(config, panel, reading) for name in names}
    scores = ", ".join(f"{name} {loss:.3f}" for name, loss in losses.items()) or "nothing could be scored"
    origins = f"{counted(len(fold.origins), 'origin')} from {moment(panel.dates[fold.origins[0]])}"
    chosen = f"Chose {'+'.join(names)} by its quantile loss on {origins}: {scores}."
    model = Model(Blend(members), panel, reading, " ".join([chosen, *notes]))
    log.log(logging.INFO if names == [PRESET] else logging.WARNING, model.reason)  # Python shows only warnings.
    return model
