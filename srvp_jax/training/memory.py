"""How much memory there is, and what to say when it runs out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_pipeline.errors import UserError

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
