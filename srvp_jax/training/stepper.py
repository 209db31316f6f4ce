"""The compiled step of a run, and the batches that feed it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh

from data_pipeline.errors import require
from srvp_jax.config import Config
from srvp_jax.model.layers import Mode
from srvp_jax.model.platform import device_memory, takes_half
from srvp_jax.training.devices import Devices
from srvp_jax.training.memory import host_memory
from srvp_jax.training.step import Batch, Metrics, Objective, TrainState, device_step, hyper_at, sharded

log = logging.getLogger(__name__)


@lru_cache(maxsize=4)
def _step_function(graph: nnx.GraphDef, objective: Objective, mode: Mode, mesh: Mesh) -> jax.stages.Wrapped:
    """Kept, so that networks of one shape compile once."""
    return sharded(partial(device_step, graph, objective, mode), mesh)


def needed_bytes(compiled: jax.stages.Compiled) -> int:
    sizes = compiled.memory_analysis()
    assert sizes
    return (
        sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    )


class Stepper:
    """Takes the steps that follow `step` finished ones.

    For each of those steps, `load()` yields this host's share of each network's batch, in the shape of `blank`.
    `decays` has a factor on each network's weight decay.
    """

    def __init__(
        self,
        config: Config,
        graph: nnx.GraphDef,
        objective: Objective,
        blank: Batch,
        load: Callable[[], Iterator[list[Batch]]],
        devices: Devices,
        states: list[TrainState],
        step: int,
        decays: Sequence[float] = (),
    ) -> None:
        self.decays = np.array(decays or [1] * len(states), np.float32)
        self.config, self.devices, self.step, self.states = config.train, devices, step, devices.replicate(states)
        example = self.states[0], devices.split(blank), hyper_at(config.train, 0)
        self.mode = Mode(half=takes_half(config))
        lowered = _step_function(graph, objective, self.mode, devices.mesh).lower(*example)
        with ThreadPoolExecutor(1) as pool:  # TensorFlow takes about as long to import as XLA to compile.
            compiling = pool.submit(lowered.compile)
            self.batches = load()
        self.compiled = compiling.result()

        # A CPU's devices share the host's memory, and the system would kill a process that takes too much.
        room = device_memory() or 0.7 * host_memory() / len(devices.mesh.local_devices)
        if devices.anyone(needed_bytes(self.compiled) > 0.9 * room):
            log.info(f"To fit a device's {room / 1e9:.1f} GB, each step computes its activations twice.")
            self.mode = self.mode._replace(recompute=True)
            self.compiled = _step_function(graph, objective, self.mode, devices.mesh).lower(*example).compile()
        needed = needed_bytes(self.compiled)
        require(
            not devices.anyone(needed > room),
            f"On each device a step needs {needed / 1e9:.1f} GB, and there is room for {room / 1e9:.1f}. "
            "Lower --train.batch_size or --train.decoded_frames, or use configs/quick.py.",
        )

    def __call__(self) -> list[Metrics]:
        """Start a step of each network. It replaces `states`."""
        metrics = []
        for member, batch in enumerate(next(self.batches)):
            hyper = hyper_at(self.config, self.step, member)
            hyper = hyper._replace(weight_decay=hyper.weight_decay * self.decays[member])
            self.states[member], own = self.compiled(self.states[member], self.devices.split(batch), hyper)
            metrics.append(own)
        self.step += 1
        return metrics
