"""The paper's study: every variant over several seeds, with equal budgets, scored beside the baselines."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from data_pipeline.errors import require
from data_pipeline.panel import Panel
from srvp_jax.config import Config
from srvp_jax.evaluation.claims import Claims
from srvp_jax.evaluation.evaluate import evaluate
from srvp_jax.methods.baselines import choose_baselines
from srvp_jax.methods.video.resuming import Command, stored_or_new_data
from srvp_jax.methods.video.workers import train_all
from srvp_jax.variants import VARIANTS


def study(
    config: Config,
    folder: str | Path,
    seeds: int = 3,
    data: pd.DataFrame | None = None,
    baselines: str | Sequence[str] | None = None,
    workers: int | None = None,
    command: Command = Command(),  # noqa: B008 (frozen)
) -> Claims:
    """Train or resume `folder/runs/<variant>-<seed>`, with `config` as Video-Full, and score them on the test span.

    `data` stands in for the config's source. `workers` is the number of runs trained at a time.
    """
    require(seeds > 0, f"--seeds must be above zero, not {seeds}.")
    require(workers is None or workers > 0, f"--workers must be above zero, not {workers}.")
    require(
        config.model.objective == "elbo",
        "The study compares the paper's variants of SRVP. Use quick, full, daily_srvp or seasonal.",
    )
    require(
        config.layout.kind == "grid" and config.model.shared and config.model.network == "vgg",
        "This config is itself one of the variants. The study makes those from Video-Full's, such as quick or full.",
    )
    if baselines is None:
        baselines = ["default", "arima", *(["prophet"] if find_spec("prophet") else [])]
    choose_baselines(baselines, config.task)  # What would stop the evaluation is refused before the training.
    panel, history_rows = stored_or_new_data(config, Path(folder), command, data)
    _require_scorable(panel, history_rows, config)

    numbers, runs = range(config.train.seed, config.train.seed + seeds), Path(folder) / "runs"
    groups = {variant: [f"{variant}-{seed}" for seed in numbers] for variant in VARIANTS}
    configs = {
        runs / name: VARIANTS[variant](config.override(train={"seed": seed}))
        for variant, names in groups.items()
        for name, seed in zip(names, numbers, strict=True)
    }
    train_all(panel, history_rows, configs, workers, command.config_name)
    return Claims(evaluate(list(configs), baselines=baselines), groups)


def _require_scorable(panel: Panel, rows: int, config: Config) -> None:
    require(len(panel.series) > 1, "The study compares ways to arrange several series, and the data hold one.")
    require(
        len(panel) - rows >= config.task.horizon,
        f"The study is scored on the test span, which holds {len(panel) - rows} rows, and a forecast needs "
        f"{config.task.horizon}. Raise --data.test_rows, or give an earlier --data.test_start.",
    )
