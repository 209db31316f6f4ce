"""Where results that can be made again are kept, and how files are replaced whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from data_pipeline.errors import UserError


def cache_folder(kind: str) -> Path:
    """A folder under `SRVP_CACHE`, or else under the user's cache. Deleting it loses nothing but time."""
    folder = Path(os.environ.get("SRVP_CACHE") or platformdirs.user_cache_dir("srvp-jax")) / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"The cache cannot be made ({error}). Set SRVP_CACHE to a folder that can be written."
        ) from error
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` once it is whole, so that a crash leaves the old file or the new one."""
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
