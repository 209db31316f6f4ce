"""Settings of the whole process that make JAX faster. A command may choose these; importing the library must not."""

import logging
import os
import sys
from functools import cache

from data_pipeline.cache import MOST_BYTES, cache_folder, trim
from srvp_jax.config import Config
from srvp_jax.training.memory import keep_freed_memory

log = logging.getLogger(__name__)

SMALLEST_SPLIT = 2**13
"""In activations of a frame. A smaller model's devices would mostly wait for each other."""
FEWEST_CLIPS = 8
"""For each device, since each also transforms and updates every weight."""
FORECAST_DEVICES = 4
"""At most: each takes over a gigabyte, and the run may come from a larger machine."""


def split_cpu(config: Config, most: int = sys.maxsize) -> None:
    """Make each core a device. Cores that share every operation pass their data back and forth, at up to half speed.

    Call before JAX is imported. A number of devices that the user has set stands.
    """
    from joblib import cpu_count

    from data_pipeline.windows import stretch_length

    flags, batch = os.environ.get("XLA_FLAGS", ""), config.train.batch_size
    stretches = batch // stretch_length(batch, config.train.run_length)
    counts = [n for n in range(2, min(cpu_count(), batch // FEWEST_CLIPS, most) + 1) if stretches % n == 0]
    if counts and config.frame_activations >= SMALLEST_SPLIT and "device_count" not in flags:
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(counts[-1]))
        # XLA would abort when one device is 40 seconds late, as it may be on a busy machine.
        os.environ["XLA_FLAGS"] = f"--xla_cpu_collective_call_terminate_timeout_seconds=86400 {flags}"


@cache
def tune_process() -> None:
    """Call before JAX is imported."""
    keep_freed_memory()
    trim()
    folder = cache_folder()
    os.environ["SRVP_CACHE"] = str(folder.parent)  # Workers share it, even if it is a temporary one.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.3")
    if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder)) == str(folder):  # The user's own is left alone.
        os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(MOST_BYTES)  # JAX then follows each program with an -atime.
        # It never replaces one that a kill or a full disk cut short, but warns and compiles again for ever.
        for program in folder.glob("*-cache"):
            if not program.with_name(program.name.removesuffix("cache") + "atime").exists():
                program.unlink(missing_ok=True)


def speed_up(config: Config) -> None:
    """Set the process up as the commands do, for a model of this size. Call it before JAX is imported."""
    if "jax" in sys.modules:
        log.warning("JAX was imported before speed_up, so it keeps its own devices and cache. Call speed_up first.")
    tune_process()
    split_cpu(config)
