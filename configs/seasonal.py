"""SRVP on series that are not prices: frames show the departure from recent seasons. series.py forecasts better.

python train.py --config configs/seasonal.py --data FILE
"""

from srvp_jax.config import Config, load_config


def get_config() -> Config:
    return load_config("quick").override(
        task={"target": "level", "horizon": 24}, layout={"grid": ()}, video={"encoding": "seasonal"}
    )
