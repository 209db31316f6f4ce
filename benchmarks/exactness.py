"""Is this JAX right at the paper's size? A step and a forecast on the CPU, against their definition.

python benchmarks/exactness.py [--definition exactness.npz]

The definition has XLA's own convolutions, in float32 and on whole frames. It is kept in the file, so that other
versions of JAX can be checked against the same numbers.
"""

import dataclasses
from functools import partial
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import tyro

from data_pipeline.heatmap import Heatmap
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig
from data_pipeline.sources import load_table
from srvp_jax.config import load_config
from srvp_jax.methods.video.generative import Generative
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.sampler import Sampler
from srvp_jax.model import loss, networks, plain
from srvp_jax.model.layers import Mode
from srvp_jax.training import step
from srvp_jax.training.devices import Devices

BOUNDS = {
    "float32": {"losses": 1e-5, "statistics": 1e-4, "futures": 1e-4, "gradients": 2e-2},
    "bfloat16": {"losses": 1e-2, "statistics": 5e-2, "futures": 0.2, "gradients": 1.0},
}
"""An untrained network magnifies rounding, and an activation within rounding of zero takes leaky ReLU's other slope."""


def results(renderer: Renderer, panel: Panel, precision: str) -> dict[str, np.ndarray]:
    """Of the first step at batch 16, in eight stretches, and of 16 futures under that batch's statistics."""
    config, half = renderer.config.override(train={"precision": precision}), precision == "bfloat16"
    renderer, devices = dataclasses.replace(renderer, config=config), Devices.for_batch(16)
    video = renderer.render(panel)
    model = Generative(renderer)
    graph, (state,) = model.graph, model.initial_states()
    batch = loss.Clips(video[0, 100 * np.arange(1, 9)[:, None] + np.arange(16)], np.ones((8, 16, 64, 64, 1), bool))
    function = step.sharded(partial(step.device_step, graph, loss.Elbo(15, 15), Mode(half=half)), devices.mesh)
    hyper = step.hyper_at(config.train, 0)
    after, metrics = jax.device_get(function(devices.replicate(state), devices.split(batch), hyper))
    statistics = jax.tree.map(lambda new, old: (new - 0.9 * old) / 0.1, after.statistics, state.statistics)
    sampler = Sampler(renderer, graph, [(state.params, statistics)])
    (futures,) = sampler.futures(video, panel.dates, np.array([104]), 16, whole_frames=True)
    return {
        "losses": np.array([metrics[name] for name in loss.Loss._fields]),
        "statistics": np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(statistics)]),
        "futures": futures - 127.5,
        # After one step, Adam's mean is a tenth of the clipped gradient.
        "gradients": np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(after.adam.mu)])
        * metrics["gradient_norm"],
    }


def main(definition: Path = Path("exactness.npz")) -> None:
    jax.config.update("jax_num_cpu_devices", 2)
    panel = Panel(load_table(DataConfig("sample")))
    renderer = Renderer.fit(load_config("full"), panel)
    if not definition.exists():
        with patch.object(networks, "platform_kernel", lambda: plain), patch.object(Heatmap, "tiling", None):
            np.savez(definition, allow_pickle=False, **results(renderer, panel, "float32"))
    expected, wrong = np.load(definition), []
    for precision, bounds in BOUNDS.items():
        for name, found in results(renderer, panel, precision).items():
            error = np.linalg.norm(found - expected[name]) / np.linalg.norm(expected[name])
            print(f"jax {jax.__version__}, {precision}, {name}: {error:.1e}", flush=True)
            wrong += [f"{name} in {precision}"] * (not error < bounds[name])
    if wrong:
        raise SystemExit(f"Beyond their bounds: {', '.join(wrong)}.")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
