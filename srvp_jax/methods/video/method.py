"""A config as a Method, for backtests."""

from dataclasses import dataclass
from pathlib import Path

from data_pipeline.errors import require_local
from data_pipeline.panel import Panel
from srvp_jax.config import Config
from srvp_jax.methods.video.run import Run
from srvp_jax.methods.video.train import train_on
from srvp_jax.versions import key_of


@dataclass(frozen=True)
class VideoMethod:
    config: Config
    folder: Path

    def __post_init__(self) -> None:
        require_local(Path(self.folder))

    def fit(self, history: Panel) -> Run:
        """Trains in a folder named for the code, the config and the history, so a second call finds the work done."""
        workdir = Path(self.folder) / f"{history.dates[-1].date()}-{key_of(history, self.config)}"
        trained = train_on(Panel(history.table, self.config.task), len(history), self.config, workdir)
        return trained or Run(workdir, None, *self.config.classes)
