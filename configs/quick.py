"""The paper's method at a size for laptops.

python train.py --config configs/quick.py
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    # With some 2,000 days to learn from, a shallow, wide network at a low rate forecasts better than a deep one.
    return load_config("full").override(
        video={"size": 6},
        model={
            "widths": (32,),
            "depths": (1,),
            "state_size": 32,
            "noise_size": 32,
            "inference_width": 128,
            "dynamics_width": 128,
            "obs_scale": 0.08,
        },
        train={
            "steps": 2000,
            "batch_size": 32,
            "decoded_frames": None,
            "learning_rate": 5e-4,
            "warmup_share": 0.05,
            "log_every": 100,
            "checkpoint_every": 400,
        },
        forecast={"validation_samples": 32},
    )
