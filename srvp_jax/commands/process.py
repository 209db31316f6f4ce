"""Settings of the whole process that make JAX faster. A command may choose these; importing the library must not."""

import ctypes
import os
import platform

from data_pipeline.cache import cache_folder

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, and every step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in (M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)


def tune_process() -> None:
    """Call before JAX is imported."""
    keep_freed_memory()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder("compiled")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.3")
