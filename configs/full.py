"""The paper's Video-Full, at the paper's size. It needs a GPU.

python train.py --config configs/full.py
"""

from srvp_jax.config import Config


def get_config() -> Config:
    # Config's defaults are the paper's, so that `--help` shows them beside their meaning.
    return Config().override(
        layout={"grid": ("DAL,SPY,VNQ", "TSLA,DIA,GLD", "USO,TLT,AGG")},
        train={"decoded_frames": 6, "kl_warmup_share": 0.3},
    )
