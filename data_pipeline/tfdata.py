"""The video as a cached TensorFlow Datasets data set, streamed by tf.data. Importing this imports TensorFlow."""

import contextlib
import hashlib
import io
import logging
import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from filelock import FileLock

from data_pipeline.cache import cache_folder, mark_used, trim
from data_pipeline.heatmap import Video
from data_pipeline.windows import Windows

if TYPE_CHECKING:
    from data_pipeline.loaders import Batches

log = logging.getLogger(__name__)

STEPS_AT_ONCE = 64
"""Python holds the interpreter lock while it lists a batch's rows, so it lists many at a time."""


class HeatmapVideo(tfds.core.GeneratorBasedBuilder):
    """An example is the whole video of one patch."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, video: Video, **options: Any) -> None:
        self.video = video
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        frames = tfds.features.Tensor(shape=self.video.shape[1:], dtype=np.uint8, encoding="zlib")
        features = tfds.features.FeaturesDict({"frames": frames})
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        return ((patch, {"frames": frames}) for patch, frames in enumerate(self.video))


def _prepare(video: Video, folder: str) -> tf.Tensor:
    builder = HeatmapVideo(video, data_dir=folder)
    with contextlib.redirect_stdout(io.StringIO()):
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    patches = builder.as_dataset("train", read_config=tfds.ReadConfig(interleave_cycle_length=1))
    return patches.batch(len(video)).get_single_element()["frames"]


def _prerendered(video: Video) -> tf.Tensor:
    """Written once, under a key of the pixels, which covers the data and every setting that shaped them."""
    key = hashlib.sha256(repr(video.shape).encode() + video.tobytes()).hexdigest()[:32]
    folder = cache_folder("videos") / key
    mark_used(folder)
    trim(folder.parent)
    with FileLock(folder.with_suffix(".lock")):
        for _ in range(2):  # A damaged entry fails in many ways, and can always be written again.
            try:
                return _prepare(video, str(folder))
            except Exception as error:
                cause = str(error).partition("\n")[0]
                shutil.rmtree(folder, ignore_errors=True)
    log.warning(f"The video could not be cached, and is streamed from memory ({cause}).")
    return tf.constant(video)


def _not_about_tfds_itself(record: logging.LogRecord) -> bool:
    """It warns of a deprecated call that its own code makes."""
    return "FeatureConnector.dtype" not in record.getMessage()


def stream(video: Video, windows: Windows, steps: range) -> "Batches":
    with contextlib.suppress(RuntimeError):  # The caller's own TensorFlow code has chosen its devices already.
        tf.config.set_visible_devices([], "GPU")
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.disable_progress_bar()
    logging.getLogger("absl").addFilter(_not_about_tfds_itself)
    with tf.device("CPU"):
        frames = tf.reshape(_prerendered(video), (-1, *video.shape[2:]))

        def listed() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for first in range(0, len(steps), STEPS_AT_ONCE):
                patches, rows = map(
                    np.stack, zip(*map(windows.batch, steps[first : first + STEPS_AT_ONCE]), strict=True)
                )
                yield patches, patches[..., None] * video.shape[1] + rows

        signature = tf.TensorSpec([None] * 3, tf.int64), tf.TensorSpec([None] * 4, tf.int64)
        indices = tf.data.Dataset.from_generator(listed, output_signature=signature).prefetch(1).unbatch()
        gather = tf.autograph.experimental.do_not_convert(lambda patches, rows: (patches, tf.gather(frames, rows)))
        return indices.map(gather).prefetch(2).as_numpy_iterator()
