"""A few seconds of training on the sample. It shows that everything runs, and learns next to nothing.

python train.py --config configs/smoke.py
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    sizes = {"encoding_size": 16, "state_size": 8, "noise_size": 8, "inference_width": 16, "dynamics_width": 16}
    return load_config("quick").override(
        data={"source": "sample"},
        model={"widths": (4,), **sizes},
        train={"steps": 20, "batch_size": 16, "log_every": 5, "checkpoint_every": 10},
        forecast={"samples": 16, "validation_samples": 16},
    )
