"""The model that we recommend: a video of scaled daily returns and of their volatility.

python train.py --config configs/daily.py
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("quick").override(
        video={"encoding": "daily", "size": 6},
        model={"widths": (16,), "depths": (2,), "obs_scale": 0.05},
        forecast={"calibration": "full", "calibration_start": 2500, "calibration_memory": 2000, "width_trust": 0.25},
    )
