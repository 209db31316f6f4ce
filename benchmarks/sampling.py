"""Times our sampler at the size of full.py, in a process that is set up as the commands' are."""

from collections.abc import Callable
from typing import Any

from rounds import serve

from srvp_jax import load_config, speed_up


def prepare(job: dict[str, Any]) -> Callable[[], object]:
    config = load_config("full").override(video={"size": job["size"]}, train={"precision": job["precision"]})
    speed_up(config)

    import numpy as np

    from data_pipeline.panel import Panel
    from data_pipeline.settings import DataConfig
    from data_pipeline.sources import load_table
    from srvp_jax.methods.video.generative import Generative
    from srvp_jax.methods.video.renderer import Renderer

    panel = Panel(load_table(DataConfig("sample")))
    renderer = Renderer.fit(config, panel)
    model = Generative(renderer)
    sampler, video = model.sampler(model.initial_states()), renderer.render(panel)
    return lambda: list(sampler.futures(video, panel.dates, 100 + np.arange(job["batch"]), job["samples"]))


if __name__ == "__main__":
    serve(prepare)
