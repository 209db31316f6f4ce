"""For series that are not prices, such as hourly loads or monthly sales. docs/network.md describes the network.

python train.py --config configs/series.py --data FILE
"""

from srvp_jax.config import Config


def get_config() -> Config:
    return Config().override(
        task={"target": "level", "horizon": 24},
        layout={"patch": 4, "split_patch": 2},
        video={"encoding": "profiles"},
        model={
            "objective": "pinball",
            "network": "pixel",
            "widths": (192,),
            "state_size": 96,
            "dynamics_width": 192,
            "encoding_size": 24,
            "members": 4,
        },
        train={
            "steps": 1500,
            "batch_size": 512,
            "learning_rate": 6e-3,
            "weight_decay": 0.7,
            "warmup_share": 0.03,
            "log_every": 100,
            "checkpoint_every": 1500,
        },
        forecast={
            "calibration_start": 1000,
            "calibration_memory": 1000,
            "calibration_stride": 11,
            "calibration_prior": 40,
        },
    )
