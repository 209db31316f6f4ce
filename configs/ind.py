"""Video-Ind: a model for each series, on frames of a single tile. At the paper's size.

python train.py --config configs/ind.py
"""

from srvp_jax.config import Config, load_config
from srvp_jax.variants import independent


def get_config() -> Config:
    return independent(load_config("full"))
