"""The model of full.py, with a batch and a schedule for two CPU cores.

python train.py --config configs/full_cpu.py

docs/results.md has its time and its score.
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("full").override(
        train={
            "steps": 700,
            "batch_size": 16,
            "learning_rate": 5e-4,
            "warmup_share": 0.05,
            "checkpoint_every": 350,
        },
        forecast={"samples": 32},
    )
