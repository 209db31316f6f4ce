"""The simpler methods that a video model must beat. Each imports its library only when it is fitted."""

from collections.abc import Sequence
from importlib.util import find_spec

from data_pipeline.errors import require
from data_pipeline.settings import TaskConfig
from data_pipeline.targets import TARGETS
from srvp_jax.methods.baselines.base import Baseline
from srvp_jax.methods.baselines.chronos import Chronos
from srvp_jax.methods.baselines.classical import Arima, Ets, Var
from srvp_jax.methods.baselines.lags import Boosting, Lstm, Ridge
from srvp_jax.methods.baselines.naive import Average, SeasonalNaive, Up
from srvp_jax.methods.baselines.prophet import Prophet
from srvp_jax.methods.baselines.walks import AdjustedHar, Garch, Har, RandomWalk

BASELINES: dict[str, Baseline] = {
    "up": Up(),
    "persistence": Average(1, exponential=True),
    "seasonal_naive": SeasonalNaive(),
    "random_walk": RandomWalk(),
    "garch": Garch(),
    "har": Har(),
    "sma": Average(5),
    "ewma": Average(5, exponential=True),
    "ets": Ets(),
    "arima": Arima(),
    "var": Var(),
    "prophet": Prophet(),
    "ridge": Ridge(),
    "boosting": Boosting(),
    "lstm": Lstm(),
    "volatility": AdjustedHar(),
    "chronos": Chronos(),
}
DEFAULTS = {
    "change": ("up", "persistence", "random_walk", "garch", "ridge"),
    "level": ("persistence", "seasonal_naive", "ets", "ridge"),
}


def missing(name: str) -> str:
    """What to install, if this baseline's optional package is absent."""
    package = BASELINES[name].package
    absent = package and not find_spec(name)
    return f"The baseline {name} needs its package: pip install {package}." if absent else ""


def choose_baselines(
    names: str | Sequence[str], task: TaskConfig, arima_order: tuple[int, int, int] | None = None
) -> dict[str, Baseline]:
    """The baselines that `names` asks for, as a list or with commas. `default`, `all` and `none` stand for groups."""
    known = BASELINES | {"arima": Arima(arima_order)}
    suited = [name for name, baseline in known.items() if task.target in baseline.targets]
    groups = {"default": DEFAULTS[task.target], "all": [name for name in suited if not missing(name)], "none": ()}
    asked = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    chosen = [name for group in asked for name in groups.get(group, [group])]
    for name in chosen:
        require(name in known, f"There is no baseline {name!r}. Choose from {', '.join([*suited, *groups])}.")
        kind = TARGETS[known[name].targets[0]].words
        require(name in suited, f"The baseline {name} is only for {kind}. Choose from {', '.join(suited)}.")
        require(not missing(name), missing(name))
    require(arima_order is None or "arima" in chosen, "--arima_order needs arima among the --baselines.")
    return {name: known[name] for name in chosen}
