"""What made a result: its inputs, our code and the libraries' versions."""

import hashlib
from functools import cache
from importlib import metadata
from itertools import islice
from pathlib import Path

from pandas.util import hash_pandas_object

from data_pipeline.panel import Panel

RUN_LIBRARIES = "srvp-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pandas", "scipy"
_FILES = (path for name in ("srvp_jax", "data_pipeline") for path in (Path(__file__).parents[1] / name).rglob("*.py"))
SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_FILES) if path.is_file())).hexdigest()
"""Taken on import: during a long training, the files may be replaced by code that is not the one running."""


@cache
def library_versions(libraries: tuple[str, ...] = RUN_LIBRARIES) -> dict[str, str]:
    """Of a library that is installed twice, the copy that is imported."""
    return {name: found.version for name in libraries for found in islice(metadata.distributions(name=name), 1)}


def key_of(panel: Panel, *settings: object) -> str:
    """The cache's key for a result of `panel` and `settings`. Their `repr` must be whole, which an array's is not."""
    tables = [(list(table), hash_pandas_object(table).tolist()) for table in (panel.table, panel.known, panel.past)]
    return hashlib.sha256(repr((SOURCE, library_versions(), tables, panel.task, settings)).encode()).hexdigest()[:32]
