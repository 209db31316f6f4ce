"""What made a result: our code and the libraries' versions. A result that is kept to save work is keyed by both."""

import hashlib
from functools import cache
from importlib import metadata
from itertools import islice
from pathlib import Path

import data_pipeline

RUN_LIBRARIES = "srvp-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pandas", "scipy"
BASELINE_LIBRARIES = *RUN_LIBRARIES, "arch", "prophet", "scikit-learn", "statsmodels"
SHAPE_NO_FORECAST = "commands", "configs", "evaluation", "report"


def _source_digest() -> str:
    ours, data = Path(__file__).parent, Path(data_pipeline.__file__).parent
    files = [path for path in ours.rglob("*.py") if path.relative_to(ours).parts[0] not in SHAPE_NO_FORECAST]
    texts = (path.read_text("utf-8") for path in sorted(files) + sorted(data.rglob("*.py")) if path.is_file())
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:16]


SOURCE = _source_digest()
"""Taken on import: during a long training, the files may be replaced by code that is not the one running."""


@cache
def library_versions(libraries: tuple[str, ...] = RUN_LIBRARIES) -> dict[str, str]:
    """Of a library that is installed twice, the copy that is imported."""
    return {name: found.version for name in libraries for found in islice(metadata.distributions(name=name), 1)}


def code_key(libraries: tuple[str, ...] = RUN_LIBRARIES) -> str:
    return repr((SOURCE, library_versions(libraries)))
