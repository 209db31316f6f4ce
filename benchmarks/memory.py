"""What full.py's step and sampler need on a GPU of some size, by XLA's analysis. Nothing is run, so a CPU will do.

python benchmarks/memory.py [--gigabytes 8]
"""

from unittest.mock import patch

import numpy as np
import tyro

from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.sources import load_table
from data_pipeline.splits import split_history
from srvp_jax.config import load_config
from srvp_jax.methods.video import sampler
from srvp_jax.methods.video.generative import Generative
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.model import networks, plain
from srvp_jax.training import stepper
from srvp_jax.training.devices import Devices

JAX_SHARE = 0.75
"""Of a GPU's memory, by default."""


def main(gigabytes: float = 8) -> None:
    panel, room = Panel(load_table(DataConfig("sample"))), int(JAX_SHARE * gigabytes * 2**30)
    full = load_config("full").override(data={"loader": "memory"})
    with (
        patch.object(networks, "platform_kernel", lambda: plain),
        patch.object(stepper, "device_memory", lambda: room),
        patch.object(sampler, "device_memory", lambda: room),
    ):
        for precision in "float32", "bfloat16":
            for decoded in dict.fromkeys([full.train.decoded_frames, None]):
                renderer = Renderer.fit(full.override(train={"precision": precision, "decoded_frames": decoded}), panel)
                video, model = renderer.render(panel), Generative(renderer)
                step = model.stepper(panel, split_history(panel, 0.05), Devices.for_batch(1), model.initial_states(), 0)
                needed = stepper.needed_bytes(step.compiled) / 1e9
                print(f"{precision}, step that decodes {decoded or 'all'}: {needed:.1f} GB, {step.mode}")
            own = model.sampler(model.initial_states())
            contexts = np.stack([video[0, : full.task.context]] * own.bundles)
            noise = own.noise(panel.dates[0], sampler.BUNDLE * own.bundles)
            compiled = own.sample.lower(own.weights[0], contexts, noise, own.averaging).compile()
            print(f"{precision}, sampler: {stepper.needed_bytes(compiled) / 1e9:.1f} GB, {own.bundles} bundles")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
