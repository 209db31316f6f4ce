"""Choices that depend on the kind of device."""

import sys
from pathlib import Path

import jax

from srvp_jax.config import Config

NARROWEST_HALF = 64
"""With fewer channels a CPU spends its time on Winograd's transforms, which bfloat16 does not speed up."""
AMD_WITH_HALF = "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12"
"""Instinct from the MI200 on, and Radeon from the RX 7000 on."""


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def takes_half(config: Config) -> bool:
    """Whether convolutions take bfloat16. GPUs before Ampere lack it, as do many CPUs."""
    if config.train.precision != "auto":
        return config.train.precision == "bfloat16"
    if on_cpu():
        units = sys.platform == "linux" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
        return units and min(config.model.widths) >= NARROWEST_HALF
    # NVIDIA's is a version such as 7.5, and AMD's a name such as gfx90a. TPUs have none.
    capability = getattr(jax.local_devices()[0], "compute_capability", "8.0")
    return capability.startswith(AMD_WITH_HALF) if capability.startswith("gfx") else float(capability) >= 8


def device_memory() -> int | None:
    """The bytes that JAX may use on each accelerator. None for a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def compiler_options() -> dict[str, int | bool | str]:
    """Given with each program, so that a notebook gets them as a command does."""
    if not on_cpu():
        return {}
    return {
        "xla_cpu_prefer_vector_width": 512,  # The default leaves half of a wide vector unit idle.
        # YNNPACK gets only lone products. Its sums are no faster, and have been silently wrong (jax-ml/jax 39103).
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    }
