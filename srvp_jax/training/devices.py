"""Data parallelism over every device of every host."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from data_pipeline.errors import UserError, require
from srvp_jax.training.step import AXIS, Batch

log = logging.getLogger(__name__)
T = TypeVar("T")


def join_hosts() -> None:
    """JAX finds its peers by itself under Slurm, Open MPI and Kubernetes. Elsewhere the environment names them."""
    count, index = (
        int(os.environ[name]) if name in os.environ else None for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
    )
    try:
        jax.distributed.initialize(num_processes=count, process_id=index)
    except ValueError as error:
        raise UserError(
            f"--distributed needs JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID: {error}"
        ) from error


@dataclass(frozen=True)
class Devices:
    mesh: Mesh

    @classmethod
    def for_batch(cls, batch_size: int) -> Self:
        devices = sorted(jax.devices(), key=lambda device: device.process_index)
        count = max(n for n in range(1, len(devices) + 1) if batch_size % n == 0)
        if count < len(devices):
            fault = f"--train.batch_size {batch_size} does not divide among {len(devices)} devices"
            require(jax.process_count() == 1, f"{fault}.")
            log.warning(f"{fault}, so training uses {count}.")
        return cls(Mesh(np.array(devices[:count]), AXIS))

    def __str__(self) -> str:
        return f"{self.mesh.size} x {self.mesh.devices[0].device_kind}"

    @property
    def leads(self) -> bool:
        """Whether this is the host that keeps the run folder."""
        return jax.process_index() == 0

    def share(self, runs: int) -> slice:
        """The runs that this host's devices take."""
        each = runs // jax.process_count()
        return slice(each * jax.process_index(), each * (jax.process_index() + 1))

    def replicate(self, tree: T) -> T:
        whole = NamedSharding(self.mesh, PartitionSpec())
        return jax.tree.map(lambda leaf: jax.make_array_from_process_local_data(whole, leaf), tree)

    def split(self, share: Batch) -> Batch:
        return jax.make_array_from_process_local_data(NamedSharding(self.mesh, PartitionSpec(AXIS)), share)

    def from_leader(self, tree: T) -> T:
        return multihost_utils.broadcast_one_to_all(tree) if jax.process_count() > 1 else tree

    @contextmanager
    def together(self) -> Iterator[None]:
        """Hosts wait for each other at the end of this, and if one was refused inside it, all stop."""
        try:
            yield
        except (UserError, OSError):
            self.anyone(True)
            raise
        require(not self.anyone(False), "Another host has stopped. Its output says why.")

    def anyone(self, flag: bool) -> bool:
        return bool(multihost_utils.process_allgather(np.array(flag)).any()) if jax.process_count() > 1 else flag
