"""How much memory there is, how it is kept and shared, and what to say when it runs out."""

import ctypes
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_pipeline.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller: version 2 of cgroups names none."""


def host_memory() -> float:
    """In bytes: the machine's, or less under Slurm or in a container. Infinite where the system does not say."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else float("inf")
    return min([machine, *_group_limits()])


def _group_limits() -> Iterator[int]:
    """Slurm sets its limit on a group above the process's own."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, own = line.split(":", 2)
        for group in Path(own), *Path(own).parents:
            with suppress(KeyError, OSError, ValueError):  # Another controller, no such file, or "max".
                yield int((GROUPS / controller / group.relative_to("/") / LIMIT_FILES[controller]).read_text())


def share_one_heap() -> None:
    """Call before any thread starts. The heap that glibc would make for it keeps no large block, and XLA may get it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, and every step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in (M_ARENA_MAX, 1), (M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0):
            ctypes.CDLL(None).mallopt(option, value)
        threading.Thread(target=_release_holes, daemon=True).start()


def _release_holes() -> None:
    """A heap that grows by much has left a large freed block unused, and this gives it back.

    On glibc 2.36, repeating a program that needs 0.6 GB of scratch took 0.9 GB with this, and 1.4 GB without.
    """
    libc = ctypes.CDLL(None)
    libc.sbrk.restype, libc.sbrk.argtypes = ctypes.c_size_t, [ctypes.c_ssize_t]
    end = libc.sbrk(0)
    while True:
        time.sleep(0.5)
        if libc.sbrk(0) - end > 2**29:
            libc.malloc_trim(0)
            end = libc.sbrk(0)


def share_gpu() -> None:
    """Call before JAX starts, which would take three quarters of a GPU's memory at once, from any other process."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@contextmanager
def if_out_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:  # XLA tells its errors apart only by their text.
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "ut of memory" in str(error):
            raise UserError(f"The device ran out of memory. {advice}") from error
        raise
