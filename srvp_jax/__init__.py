"""Forecast a panel of time series by predicting its heatmap video with SRVP.

docs/api.md describes these names. Each is imported when it is first used, so that importing the package is instant.
"""

# ruff: noqa: F401 (type checkers read the imports, and Python reads _MODULES)
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from data_pipeline.errors import UserError
    from srvp_jax.commands.process import speed_up
    from srvp_jax.config import Config, load_config
    from srvp_jax.evaluation.compare import compare
    from srvp_jax.evaluation.evaluate import evaluate
    from srvp_jax.evaluation.results import Evaluation
    from srvp_jax.forecasting.outlook import forecast, sample_paths
    from srvp_jax.methods.video.run import Run
    from srvp_jax.methods.video.run import Run as load_run
    from srvp_jax.methods.video.train import train
    from srvp_jax.report.charts import plot_calibration, plot_series, plot_steps, plot_training
    from srvp_jax.report.fans import plot_fan
    from srvp_jax.report.frames import play_video, plot_frame
    from srvp_jax.report.html import Section, write_report

_MODULES = {
    "data_pipeline.errors": ["UserError"],
    "srvp_jax.commands.process": ["speed_up"],
    "srvp_jax.config": ["Config", "load_config"],
    "srvp_jax.evaluation.compare": ["compare"],
    "srvp_jax.evaluation.evaluate": ["evaluate"],
    "srvp_jax.evaluation.results": ["Evaluation"],
    "srvp_jax.forecasting.outlook": ["forecast", "sample_paths"],
    "srvp_jax.report.charts": ["plot_calibration", "plot_series", "plot_steps", "plot_training"],
    "srvp_jax.report.fans": ["plot_fan"],
    "srvp_jax.report.frames": ["play_video", "plot_frame"],
    "srvp_jax.report.html": ["Section", "write_report"],
    "srvp_jax.methods.video.run": ["Run", "load_run"],
    "srvp_jax.methods.video.train": ["train"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), "Run" if name == "load_run" else name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
