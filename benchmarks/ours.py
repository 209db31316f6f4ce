"""Times our training step, our sampler and a plain matrix product."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from rounds import serve

from srvp_jax.commands.process import keep_freed_memory


def prepare(job: dict[str, Any]) -> Callable[[], object]:
    keep_freed_memory()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Contestants share the GPU.

    import jax
    import numpy as np
    import pandas as pd
    from jax.sharding import Mesh

    from data_pipeline.encodings import Paper
    from data_pipeline.layouts import Layout
    from srvp_jax.config import load_config
    from srvp_jax.forecasting.sampler import Sampler
    from srvp_jax.forecasting.studio import Studio
    from srvp_jax.model.platform import takes_half
    from srvp_jax.training.checkpoints import new_models
    from srvp_jax.training.devices import Devices
    from srvp_jax.training.step import AXIS, Batch, device_step, hyper_at, sharded

    half = takes_half("auto")
    if job["work"] == "product":
        matrix = jax.numpy.ones((job["size"],) * 2, "bfloat16" if half else "float32")
        return lambda: (matrix @ matrix).block_until_ready()

    config = load_config("full").override(video={"size": job["size"]})
    studio = Studio(config, Layout(tuple("ABCDEFGHI"), (3, 3), tuple((0, *divmod(i, 3)) for i in range(9))), Paper())
    graph, (state,) = new_models(studio)
    video = studio.heatmap.paint(np.random.default_rng(0).normal(0, 2, (1000, 9, 1)))
    if job["work"] == "forecast":
        sampler = Sampler(studio, graph, [(state.params, state.statistics)])
        dates, origins = pd.bdate_range("2010", periods=1000), 5 + np.arange(job["batch"])
        return lambda: list(sampler.futures(video, dates, origins, job["samples"]))

    devices = Devices(Mesh(np.array(jax.devices()[:1]), AXIS))
    runs, frames = job["batch"] // job["run_length"], job["run_length"] + 14
    batch = Batch(video[0, : runs * frames].reshape(runs, frames, *studio.frame_shape), studio.heatmap.mask[[0] * runs])
    step, state = sharded(partial(device_step, graph, 15, half), devices.mesh), devices.replicate(state)

    def train() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(step(state, devices.split(batch), hyper_at(config.train, 0)))

    return train


if __name__ == "__main__":
    serve(prepare)
