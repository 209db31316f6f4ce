"""Batches of frames, from memory or through tf.data."""

import os
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
from jaxtyping import Int, UInt8

from data_pipeline.errors import require
from data_pipeline.heatmap import Video
from data_pipeline.windows import Windows

Batches = Iterator[tuple[Int[np.ndarray, "models runs"], UInt8[np.ndarray, "models runs frames height width channels"]]]
"""For each step, every run's patch and frames."""


def load_batches(loader: str, video: Video, windows: Windows, steps: range) -> Batches:
    if loader == "memory":
        return ((patches, video[patches[..., None], rows]) for patches, rows in map(windows.batch, steps))
    require(
        find_spec("tensorflow") and find_spec("tensorflow_datasets"),
        "The tfdata loader needs tensorflow and tensorflow-datasets. Install them, or use --data.loader memory.",
    )
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Gathering needs none, and no log level silences their notice.
    from data_pipeline.tfdata import stream

    return stream(video, windows, steps)
