"""For prices: the `volatility` baseline, with a small network that corrects its width. See docs/network.md.

python train.py --config configs/daily.py --data prices.csv
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("series").override(
        task={"target": "change", "horizon": 10},
        layout={"patch": 3, "split_patch": None},
        video={"encoding": "returns"},
        model={"widths": (32,), "state_size": 32, "dynamics_width": 32, "encoding_size": 8, "members": 3},
        train={"steps": 300, "learning_rate": 1e-3, "weight_decay": 1.0, "checkpoint_every": 100},
        # The volatility model already has the shape of its past errors, so new ones count for little.
        forecast={"calibration_prior": 200, "calibration_memory": 2000},
    )
