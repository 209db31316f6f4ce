"""A config as a Method, for backtests."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from data_pipeline.errors import require_local
from data_pipeline.panel import Panel
from srvp_jax.config import Config
from srvp_jax.methods.video.folder import fingerprint
from srvp_jax.methods.video.run import Run
from srvp_jax.methods.video.train import train_on
from srvp_jax.versions import code_key


@dataclass(frozen=True)
class VideoMethod:
    config: Config
    folder: Path

    def __post_init__(self) -> None:
        require_local(Path(self.folder))

    def fit(self, history: Panel) -> Run:
        """Trains in a folder named for the code, the config and the history, so a second call finds the work done."""
        key = hashlib.sha256(repr((code_key(), self.config, fingerprint(history.table))).encode()).hexdigest()[:12]
        workdir = Path(self.folder) / f"{history.dates[-1].date()}-{key}"
        return train_on(Panel(history.table, self.config.task), len(history), self.config, workdir) or Run(
            workdir, None, *self.config.classes
        )
