"""Settings of the whole process that make JAX faster. A command may choose these; importing the library must not."""

import ctypes
import os
import platform
import threading
import time
from functools import cache

from data_pipeline.cache import cache_folder

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, and every step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in (M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)
        threading.Thread(target=_release_holes, daemon=True).start()


def _release_holes() -> None:
    """A heap that grows by much has left a large freed block unused. Kept too, such blocks would fill the memory."""
    libc = ctypes.CDLL(None)
    libc.sbrk.restype, libc.sbrk.argtypes = ctypes.c_size_t, [ctypes.c_ssize_t]
    end = libc.sbrk(0)
    while True:
        time.sleep(0.5)
        if libc.sbrk(0) - end > 2**29:
            libc.malloc_trim(0)
            end = libc.sbrk(0)


@cache
def tune_process() -> None:
    """Call before JAX is imported."""
    keep_freed_memory()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder("compiled")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.3")
