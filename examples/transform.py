"""Add a transform. This one divides each series by its deviation, so that calm and wild series fill a tile alike.

python examples/transform.py
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

import srvp_jax as srvp
from data_pipeline.panel import Origins, Panel
from data_pipeline.transforms.base import Futures, Numbers, Transform


@dataclass
class Scaled(Transform):
    deviation: list[float]  # A run stores it as JSON.

    @classmethod
    def fit(cls, history: Panel) -> Self:
        return cls(np.nanstd(history.values, axis=0).tolist())

    def encode(self, panel: Panel) -> Numbers:
        return (panel.values / self.deviation)[..., None]

    def decode(self, frames: Futures, panel: Panel, origins: Origins) -> Iterator[np.ndarray]:
        return (numbers[..., 0] * self.deviation for numbers in frames)


if __name__ == "__main__":
    srvp.train(srvp.load_config("smoke").override(video={"encoding": Scaled}, data={"loader": "memory"}), "runs/scaled")
    run = srvp.load_run("runs/scaled", transform=Scaled)
    print(srvp.evaluate(run, baselines="random_walk").ranking()[["ql", "mase", "coverage"]])
