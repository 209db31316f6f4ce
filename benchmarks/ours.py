"""Times our training step, our sampler and a plain matrix product."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from rounds import serve

from srvp_jax.commands.process import keep_freed_memory, split_cpu
from srvp_jax.config import load_config


def prepare(job: dict[str, Any]) -> Callable[[], object]:
    config = load_config("full").override(video={"size": job["size"]}, train={"precision": job["precision"]})
    if job["work"] == "train":
        config = config.override(train={"batch_size": job["batch"]})
    keep_freed_memory()
    if job["batch"] > job.get("run_length", 1):  # A device takes whole runs.
        split_cpu(config)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Contestants share one GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]

    import jax
    import numpy as np
    import pandas as pd

    from data_pipeline.encodings import Paper
    from data_pipeline.layouts import Layout
    from srvp_jax.forecasting.sampler import Sampler
    from srvp_jax.forecasting.studio import Studio
    from srvp_jax.training.checkpoints import new_models
    from srvp_jax.training.devices import Devices
    from srvp_jax.training.step import Batch, Plan, device_step, hyper_at, sharded

    if job["work"] == "product":
        matrix = jax.numpy.ones((job["side"],) * 2, job["precision"])
        return lambda: jax.numpy.matmul(matrix, matrix, preferred_element_type="float32").block_until_ready()

    studio = Studio(config, Layout(tuple("ABCDEFGHI"), (3, 3), tuple((0, *divmod(i, 3)) for i in range(9))), Paper())
    graph, (state,) = new_models(studio)
    video = studio.heatmap.paint(np.random.default_rng(0).normal(0, 2, (1000, 9, 1)))
    if job["work"] == "forecast":
        sampler = Sampler(studio, graph, [(state.params, state.statistics)])
        dates, origins = pd.bdate_range("2010", periods=1000), 5 + np.arange(job["batch"])
        return lambda: list(sampler.futures(video, dates, origins, job["samples"]))

    runs, frames = job["batch"] // job["run_length"], job["run_length"] + 14
    devices, half = Devices.for_batch(runs), job["precision"] == "bfloat16"
    batch = Batch(video[0, : runs * frames].reshape(runs, frames, *studio.frame_shape), studio.heatmap.mask[[0] * runs])
    step, state = sharded(partial(device_step, graph, Plan(15, 15, half)), devices.mesh), devices.replicate(state)

    def train() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(step(state, devices.split(batch), hyper_at(config.train, 0)))

    return train


if __name__ == "__main__":
    serve(prepare)
