"""Data parallelism over every device of every host."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from data_pipeline.errors import UserError, require
from srvp_jax.training.step import AXIS, Batch

log = logging.getLogger(__name__)


def join_hosts() -> None:
    """JAX finds its peers by itself under Slurm, Open MPI and Kubernetes. Elsewhere the environment names them."""
    count, index = (
        int(os.environ[name]) if name in os.environ else None for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
    )
    # It would take SIGTERM away from Python, for a protocol that we do not use.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        # Given None, JAX takes one GPU for each task of a cluster. An empty list leaves all of them visible.
        gpus: list[int] | None = [] if _alone_on_node() and not os.environ.get("JAX_LOCAL_DEVICE_IDS") else None
        jax.distributed.initialize(num_processes=count, process_id=index, local_device_ids=gpus)
    except ValueError as error:
        raise UserError(
            "--distributed needs JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID. To find them by itself "
            f"under Kubernetes, JAX needs the package `kubernetes`, and under Open MPI 5 `mpi4py`: {error}"
        ) from error


def _alone_on_node() -> bool:
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in os.environ:
        return os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"] == "1"
    return "SLURM_NTASKS" in os.environ and os.environ["SLURM_NTASKS"] == os.environ.get("SLURM_STEP_NUM_NODES")


@dataclass(frozen=True)
class Devices:
    mesh: Mesh

    @classmethod
    def for_batch(cls, batch_size: int) -> Self:
        if jax.process_count() > 1:
            # Only the first host writes the cache. GPUs share out their autotuning, so a host that compiles would wait
            # for the share of one that found the program in its cache.
            jax.config.update("jax_enable_compilation_cache", False)
            compilation_cache.reset_cache()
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

    def share(self, count: int) -> slice:
        """Of `count` parts of a batch, the ones that this host's devices take."""
        each = count // jax.process_count()
        return slice(each * jax.process_index(), each * (jax.process_index() + 1))

    def replicate[T](self, tree: T) -> T:
        whole = NamedSharding(self.mesh, PartitionSpec())
        return jax.tree.map(lambda leaf: jax.make_array_from_process_local_data(whole, leaf), tree)

    def split(self, share: Batch) -> Batch:
        return jax.make_array_from_process_local_data(NamedSharding(self.mesh, PartitionSpec(AXIS)), share)

    def from_leader[T](self, tree: T) -> T:
        return multihost_utils.broadcast_one_to_all(tree) if jax.process_count() > 1 else tree

    @contextmanager
    def together(self) -> Iterator[None]:
        """Hosts wait for each other at the end of this, and if one was refused inside it, all stop."""
        try:
            yield
        except UserError, OSError:
            self.anyone(True)
            raise
        require(not self.anyone(False), "Another host has stopped. Its output says why.")

    def anyone(self, flag: bool) -> bool:
        return bool(multihost_utils.process_allgather(np.array(flag)).any()) if jax.process_count() > 1 else flag
