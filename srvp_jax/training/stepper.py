"""The compiled step of a run, and the batches that feed it."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh

from data_pipeline.errors import require
from data_pipeline.heatmap import Video
from data_pipeline.loaders import load_batches
from data_pipeline.windows import Windows, choose_run_length
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.model.platform import device_memory, takes_half
from srvp_jax.training.devices import Devices
from srvp_jax.training.memory import host_memory
from srvp_jax.training.step import Batch, Metrics, Plan, TrainState, device_step, hyper_at, sharded

log = logging.getLogger(__name__)


@lru_cache(maxsize=4)
def _step_function(graph: nnx.GraphDef, plan: Plan, mesh: Mesh) -> jax.stages.Wrapped:
    """Kept, so that models of one shape compile once."""
    return sharded(partial(device_step, graph, plan), mesh)


def needed_bytes(compiled: jax.stages.Compiled) -> int:
    sizes = compiled.memory_analysis()
    assert sizes
    return (
        sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    )


class Stepper:
    """Takes the steps that follow `step` finished ones. Clips of `video` begin at the rows `starts`."""

    def __init__(
        self,
        renderer: Renderer,
        video: Video,
        starts: range,
        devices: Devices,
        graph: nnx.GraphDef,
        states: list[TrainState],
        step: int,
    ) -> None:
        config, train = renderer.config, renderer.config.train
        window = config.task.context + config.task.horizon
        length = choose_run_length(train.batch_size, min(train.run_length, len(starts) // 2), devices.mesh.size)
        runs = train.batch_size // length
        windows = Windows(starts, window, length, runs, renderer.patches_of_models, train.seed, devices.share(runs))
        self.renderer, self.devices, self.step, self.states = renderer, devices, step, devices.replicate(states)

        patches, frames = next(load_batches("memory", video, windows, range(1)))
        example = self.states[0], self._batch(patches[0], frames[0]), hyper_at(train, 0)
        self.plan = Plan(window, min(train.decoded_frames or window, window), takes_half(config))
        lowered = _step_function(graph, self.plan, devices.mesh).lower(*example)
        with ThreadPoolExecutor(1) as pool:  # TensorFlow takes about as long to import as XLA to compile.
            compiling = pool.submit(lowered.compile)
            self.batches = load_batches(config.data.loader, video, windows, range(step, train.steps))
        self.compiled = compiling.result()

        # A CPU's devices share the host's memory, and the system would kill a process that takes too much.
        room = device_memory() or 0.7 * host_memory() / len(devices.mesh.local_devices)
        if devices.anyone(needed_bytes(self.compiled) > 0.9 * room):
            log.info(f"To fit a device's {room / 1e9:.1f} GB, each step computes its activations twice.")
            self.plan = self.plan._replace(recompute=True)
            self.compiled = _step_function(graph, self.plan, devices.mesh).lower(*example).compile()
        needed = needed_bytes(self.compiled)
        require(
            not devices.anyone(needed > room),
            f"On each device a step needs {needed / 1e9:.1f} GB, and there is room for {room / 1e9:.1f}. "
            "Lower --train.batch_size or --train.decoded_frames, or use configs/quick.py.",
        )

    def _batch(self, patches: np.ndarray, frames: np.ndarray) -> Batch:
        return self.devices.split(Batch(frames, self.renderer.heatmap.mask[patches]))

    def __call__(self) -> list[Metrics]:
        """Start a step of each model. It replaces `states`."""
        metrics = []
        for model, share in enumerate(zip(*next(self.batches), strict=True)):
            hyper = hyper_at(self.renderer.config.train, self.step, model)
            self.states[model], own = self.compiled(self.states[model], self._batch(*share), hyper)
            metrics.append(own)
        self.step += 1
        return metrics
