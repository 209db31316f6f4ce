"""The video as a cached TensorFlow Datasets data set, streamed by tf.data. Importing this imports TensorFlow."""

import io
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from filelock import FileLock

from data_pipeline import cache
from data_pipeline.heatmap import Video
from data_pipeline.windows import Batches, Windows

STEPS_AT_ONCE = 64
"""Python holds the interpreter lock while it lists a batch's rows, so it lists many at a time."""

tfds.disable_progress_bar()
logging.getLogger("absl").addFilter(lambda record: "FeatureConnector.dtype" not in record.getMessage())  # TFDS's own.


def _cached(key: str, render: Callable[[], Video]) -> tf.Tensor:
    """An example is the whole video of one patch."""
    folder = cache.entry(key)
    cache.trim()
    try:
        with FileLock(cache.entry(key, ".lock")), redirect_stdout(io.StringIO()):
            if not folder.exists():
                video = render()
                frames = tfds.features.Tensor(shape=video.shape[1:], dtype=video.dtype.type, encoding="zlib")
                features = tfds.features.FeaturesDict({"patch": np.int64, "frames": frames})
                splits = {"train": ((patch, {"patch": patch, "frames": own}) for patch, own in enumerate(video))}
                tfds.dataset_builders.store_as_tfds_dataset("video", "1.0.0", features, splits, data_dir=folder)
            patches = tfds.builder_from_directory(folder / "video/1.0.0").as_dataset("train")
            return tf.stack([patch["frames"] for patch in sorted(patches, key=lambda patch: int(patch["patch"]))])
    except Exception as error:  # A damaged entry or a full disk fails in many ways.
        logging.getLogger(__name__).warning(f"The video is streamed from memory, as its cache failed: {error!s:.200}")
        shutil.rmtree(folder, ignore_errors=True)
        return tf.constant(render())


def stream(key: str, render: Callable[[], Video], windows: Windows, steps: range) -> Batches:
    def listed() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for first in range(0, len(steps), STEPS_AT_ONCE):
            patches, rows = map(np.stack, zip(*map(windows.batch, steps[first : first + STEPS_AT_ONCE]), strict=True))
            yield patches, np.stack(np.broadcast_arrays(patches[..., None], rows), axis=-1)

    with suppress(RuntimeError):  # The caller's own TensorFlow code has chosen its devices already.
        tf.config.set_visible_devices([], "GPU")
    with tf.device("CPU"):
        video = _cached(key, render)
        signature = tf.TensorSpec([None] * 3, tf.int64), tf.TensorSpec([None] * 4 + [2], tf.int64)
        indices = tf.data.Dataset.from_generator(listed, output_signature=signature).prefetch(1).unbatch()
        gather = tf.autograph.experimental.do_not_convert(lambda patches, at: (patches, tf.gather_nd(video, at)))
        return indices.map(gather).prefetch(2).as_numpy_iterator()
