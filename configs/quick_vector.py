"""Vector: no image; MLPs encode and decode the grey levels. At the size of quick.py.

python train.py --config configs/quick_vector.py
"""

from srvp_jax.config import Config, load_config
from srvp_jax.variants import vector


def get_config() -> Config:
    return vector(load_config("quick"))
