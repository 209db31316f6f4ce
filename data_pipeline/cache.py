"""The cache of results that can be made again, and how files are replaced whole."""

import atexit
import logging
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

MOST_BYTES = 2**31
IN_USE_SECONDS = 3600
SCRATCH = ".partial-"


def cache_folder(name: str = "srvp-results") -> Path:
    """A folder under `SRVP_CACHE`, or else under the user's cache, or else a temporary one."""
    root = Path(os.environ.get("SRVP_CACHE") or platformdirs.user_cache_dir("srvp-jax"))
    with suppress(OSError):
        return _writable(root / name)
    return _writable(_stand_in(root) / name)


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(b"A full disk still takes an empty file.")
    return folder


@cache
def _stand_in(root: Path) -> Path:
    logging.getLogger(__name__).warning(f"The cache {root} is read-only or full, which costs time. Set SRVP_CACHE.")
    folder = Path(tempfile.mkdtemp(prefix="srvp-cache-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with suppress(OSError):  # A cluster's nodes are often offline, and could not download these again.
        for download in root.absolute().glob("yahoo/*"):
            (_writable(folder / "yahoo") / download.name).symlink_to(download)
    return folder


def entry(key: str, suffix: str = "") -> Path:
    """The cache's file or folder for `key`, which now counts as just used."""
    path = cache_folder() / (key + suffix)
    with suppress(OSError):
        os.utime(path)
    return path


def load(key: str, path: Path | None = None) -> dict[str, Any]:
    """The arrays stored under `key`, in the cache or at `path`. None at all if they are absent, stale or damaged."""
    import numpy as np  # `--help` imports this module.

    with suppress(Exception), (path or entry(key, ".npz")).open("rb") as file:  # A zip file breaks in many ways.
        arrays = dict(np.load(file, allow_pickle=False))
        return arrays if arrays.pop("key") == key else {}
    return {}


def store(key: str, arrays: Mapping[str, Any], path: Path | None = None) -> None:
    """A full disk costs only time: `load` then finds nothing."""
    import numpy as np

    with suppress(OSError), replacing(path or entry(key, ".npz")) as scratch:
        np.savez(scratch, allow_pickle=False, key=key, **arrays)


def trim() -> None:
    """Of the entries, whose names hold a key, remove the least recently used beyond `MOST_BYTES`."""
    with suppress(OSError):  # Another process is trimming too.
        paths = [path for path in cache_folder().iterdir() if re.search("[0-9a-f]{32}", path.name)]
        files = {path: [part.stat() for part in (path, *path.rglob("*"))] for path in paths}
        total = 0
        for used, path in sorted(((max(s.st_mtime for s in files[path]), path) for path in paths), reverse=True):
            total += sum(stat.st_size for stat in files[path])
            if total > MOST_BYTES and used < time.time() - IN_USE_SECONDS:
                (shutil.rmtree if path.is_dir() else os.remove)(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` once it is whole, so that a crash leaves the old file or the new one."""
    scratch = path.with_name(f"{SCRATCH}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):  # Name the file that the user knows.
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()
