"""Video-DeepInsight: a pixel for each series, placed by t-SNE. At the size of quick.py.

python train.py --config configs/quick_deepinsight.py
"""

from srvp_jax.config import Config, load_config
from srvp_jax.variants import deepinsight


def get_config() -> Config:
    return deepinsight(load_config("quick"))
