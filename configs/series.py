"""For series that are not prices, such as hourly loads or monthly sales.

python train.py --config configs/series.py --data FILE
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("quick").override(
        task={"target": "level", "horizon": 24}, layout={"grid": ()}, video={"encoding": "seasonal"}
    )
