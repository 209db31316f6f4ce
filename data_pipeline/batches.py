"""Batches of frames, from memory or through tf.data."""

import os
from collections.abc import Callable
from importlib.util import find_spec

from data_pipeline.errors import require
from data_pipeline.heatmap import Video
from data_pipeline.windows import Batches, Windows


def load_batches(loader: str, key: str, render: Callable[[], Video], windows: Windows, steps: range) -> Batches:
    """`tfdata` caches the video under `key`, and calls `render` only if it is not there."""
    if loader == "memory":
        video = render()
        return ((patches, video[patches[..., None], rows]) for patches, rows in map(windows.batch, steps))
    require(
        find_spec("tensorflow") and find_spec("tensorflow_datasets"),
        "The tfdata loader needs tensorflow and tensorflow-datasets. Install them, or use --data.loader memory.",
    )
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Gathering needs none, and no log level silences their notice.
    from data_pipeline.tfdata import stream

    return stream(key, render, windows, steps)
