"""SRVP for prices, on a video of scaled daily returns and of their volatility.

python train.py --config configs/daily_srvp.py
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("quick").override(
        video={"encoding": "daily"},
        # With a larger obs_scale the model takes the returns for pixel noise, and its paths all move as one.
        model={"obs_scale": 0.015},
        train={"learning_rate": 1.5e-3},
        forecast={"calibration_start": 2500, "calibration_memory": 2000, "width_trust": 0.1, "bias_trust": 0.75},
    )
