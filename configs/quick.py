"""The paper's method at a size for laptops.

python train.py --config configs/quick.py
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("full").override(
        video={"size": 12},
        model={
            "widths": (8, 16),
            "depths": (1, 2),
            "encoding_size": 32,
            "state_size": 24,
            "noise_size": 12,
            "inference_width": 64,
            "dynamics_width": 128,
            "obs_scale": 0.1,
        },
        train={"steps": 1500, "batch_size": 64, "run_length": 8, "log_every": 100, "checkpoint_every": 300},
    )
