"""The paper's Video-Full, at the paper's size. It needs a GPU.

python train.py --config configs/full.py
"""

from srvp_jax.config import Config


def get_config() -> Config:
    # What the paper fixes is in Config's defaults, so that `--help` shows it beside its meaning.
    return Config().override(
        layout={"grid": ("DAL,SPY,VNQ", "TSLA,DIA,GLD", "USO,TLT,AGG")},
        model={"obs_scale": 0.4},
        train={"decoded_frames": 6, "kl_warmup_share": 0.3},
    )
