"""Start from the weights of another run."""

from dataclasses import replace
from pathlib import Path

from data_pipeline.errors import require
from data_pipeline.panel import Panel
from data_pipeline.wording import moment
from srvp_jax.config import Config
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.resuming import changes
from srvp_jax.methods.video.run import Run
from srvp_jax.training.checkpoints import arrays_of
from srvp_jax.training.step import TrainState


def source_of(config: Config, history: Panel) -> Run | None:
    """The run that `config` starts from. It has seen nothing after `history`, so all later rows can be scored."""
    if config.train.warm_start is None:
        return None
    source = Run(Path(config.train.warm_start).expanduser(), None, *config.classes)
    seen, last = source.history.dates[-1], history.dates[-1]
    require(
        seen <= last,
        f"--train.warm_start {config.train.warm_start} saw dates up to {moment(seen)}, so a run that starts from it "
        f"cannot be scored on those after {moment(last)}. Give a later --data.test_start (in a backtest, a later "
        "--start), or start from a run that ends earlier.",
    )
    return source


def with_layout(renderer: Renderer, source: Run) -> Renderer:
    """The same series keep the places in which the weights know them. Other rows could have given another grid."""
    layout, config = source.renderer.layout, renderer.config
    same = (config.layout, config.video.size) == (source.config.layout, source.config.video.size)
    return replace(renderer, layout=layout) if same and layout.series == renderer.layout.series else renderer


def with_weights(states: list[TrainState], source: Run, config: Config) -> list[TrainState]:
    """Adam starts afresh."""
    ours, theirs = (
        {name: array.shape for name, array in arrays_of([state._replace(adam=None) for state in some]).items()}
        for some in (states, source.states)
    )
    settings = [
        f"{name} is {old} there and {new} here"
        for name, (old, new) in changes(source.config, config).items()
        if name.startswith(("model.", "video.", "layout.", "task."))
    ]
    for name in ours | theirs:
        require(
            ours.get(name) == theirs.get(name),
            f"The weights of --train.warm_start {config.train.warm_start} do not fit: "
            f"{'; '.join(settings) or 'the data have other series or covariates'}. "
            f"The array {name} is {theirs.get(name, 'absent')} there and {ours.get(name, 'absent')} here.",
        )
    return [warm._replace(adam=state.adam) for state, warm in zip(states, source.states, strict=True)]
