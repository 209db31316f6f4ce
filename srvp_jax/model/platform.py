"""Choices that depend on the kind of device."""

import sys
from pathlib import Path

import jax

from srvp_jax.config import Config

NARROWEST_HALF = 64
"""With fewer channels a CPU spends its time on Winograd's transforms, which bfloat16 does not speed up."""


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def takes_half(config: Config) -> bool:
    """Whether convolutions take bfloat16. GPUs before Ampere lack it, as do many CPUs."""
    if config.train.precision != "auto":
        return config.train.precision == "bfloat16"
    if on_cpu():
        units = sys.platform == "linux" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
        return units and min(config.model.widths) >= NARROWEST_HALF
    return float(getattr(jax.local_devices()[0], "compute_capability", 8)) >= 8


def compiler_options() -> dict[str, int | bool | str]:
    """Given with each program, so that a notebook gets them as a command does."""
    if not on_cpu():
        return {}
    return {
        "xla_cpu_prefer_vector_width": 512,  # The default leaves half of a wide vector unit idle.
        "xla_cpu_enable_concurrency_optimized_scheduler": False,  # It holds a quarter more memory.
        # jaxlib 0.10 drops optimisation barriers before it fuses, which makes Winograd's transforms six times slower.
        "xla_disable_hlo_passes": "cse_barrier_expander",
    }
