"""A few seconds of training on the sample. It shows that everything runs, and learns next to nothing.

python train.py --config configs/smoke.py
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("quick").override(
        data={"source": "sample"},
        video={"size": 6},
        model={"widths": (4,), "depths": (2,), "inference_width": 16, "dynamics_width": 16},
        train={"steps": 20, "batch_size": 16, "log_every": 5, "checkpoint_every": 10},
        forecast={"samples": 16},
    )
