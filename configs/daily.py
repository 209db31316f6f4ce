"""The model that we recommend: a video of scaled daily returns and of their volatility.

python train.py --config configs/daily.py
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("quick").override(
        video={"encoding": "daily"},
        model={"obs_scale": 0.1},
        forecast={"bias_trust": 0.5, "calibration_start": 2500, "calibration_memory": 2000, "width_trust": 0.25},
    )
