"""Where results that can be made again are kept, and how files are replaced whole."""

import atexit
import logging
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

log = logging.getLogger(__name__)

MOST_BYTES = 2**30
"""For each kind of entry."""
SCRATCH = ".partial-"
_DIGEST = re.compile("[0-9a-f]{32}")


def cache_folder(kind: str) -> Path:
    """A folder under `SRVP_CACHE`, or else under the user's cache. Deleting it loses nothing but time."""
    root = Path(os.environ.get("SRVP_CACHE") or platformdirs.user_cache_dir("srvp-jax"))
    # We and JAX evict from all but the downloads, so their folders have names that the user's own `videos` has not.
    name = kind if kind == "yahoo" else f"srvp-{kind}"
    try:
        return _writable(root / name)
    except OSError:
        return _writable(_stand_in(root) / name)


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(b"A full disk still takes an empty file.")
    return folder


@cache
def _stand_in(root: Path) -> Path:
    log.warning(f"The cache {root} is read-only or full, which only costs time. SRVP_CACHE names another folder.")
    folder = Path(tempfile.mkdtemp(prefix="srvp-cache-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with suppress(OSError):  # A cluster's nodes are often offline, and could not download these again.
        for download in root.absolute().glob("yahoo/*"):
            (_writable(folder / "yahoo") / download.name).symlink_to(download)
    return folder


def mark_used(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def trim(folder: Path) -> None:
    """Of the entries named by a digest, remove the least recently used beyond `MOST_BYTES`. The latest stays."""
    with suppress(OSError):  # Another process is trimming too.
        total, entries = 0, [entry for entry in folder.iterdir() if _DIGEST.search(entry.name)]
        for rank, entry in enumerate(sorted(entries, key=os.path.getmtime, reverse=True)):
            total += sum(path.stat().st_size for path in [entry, *entry.rglob("*")] if path.is_file())
            if rank and total > MOST_BYTES:
                (shutil.rmtree if entry.is_dir() else os.remove)(entry)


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
