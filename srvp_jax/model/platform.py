"""Choices that depend on the kind of device."""

import jax


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def takes_half(precision: str) -> bool:
    """Whether convolutions take bfloat16. On a CPU, Winograd in float32 is faster; GPUs before Ampere lack it."""
    if precision != "auto":
        return precision == "bfloat16"
    return not on_cpu() and float(getattr(jax.local_devices()[0], "compute_capability", 8)) >= 8


def compiler_options() -> dict[str, int | bool]:
    """XLA's defaults for a CPU leave half of a wide vector unit idle, and hold a quarter more memory."""
    return (
        {"xla_cpu_prefer_vector_width": 512, "xla_cpu_enable_concurrency_optimized_scheduler": False}
        if on_cpu()
        else {}
    )
