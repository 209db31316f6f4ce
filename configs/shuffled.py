"""Video-Shuffled: correlated series are far apart. At the paper's size.

python train.py --config configs/shuffled.py
"""

from srvp_jax.config import Config, load_config
from srvp_jax.variants import shuffled


def get_config() -> Config:
    return shuffled(load_config("full"))
