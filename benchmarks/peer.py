"""Times a checkout of the official SRVP. It runs under the user's own Python with PyTorch, and imports none of ours."""

import math
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from rounds import serve


def prepare(job: dict[str, Any]) -> Callable[[], None]:
    sys.path.insert(0, job["reference"])
    from module.srvp import StochasticLatentResidualVideoPredictor
    from module.utils import make_normal_from_raw_params as gaussian

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    torch.set_num_threads(os.cpu_count() or 1)
    model = StochasticLatentResidualVideoPredictor(64, 1, 64, 128, 50, 50, False, 5, 256, 3, 512, 4, "vgg")
    model.init()
    model.to(device, memory_format=torch.channels_last)
    # The official encoder ends in a view that needs its usual layout, which costs nothing at one pixel.
    model.encoder.last_conv.register_forward_hook(lambda _module, _inputs, output: output.contiguous())
    if job["compile"]:
        for part in model.encoder, model.decoder, model.dynamics, model.p_z:
            part.compile()
    autocast = torch.autocast(device, torch.bfloat16, enabled=job["precision"] == "bfloat16")
    optimizer = torch.optim.Adam(model.parameters(), 3e-4, fused=True)
    clips = torch.rand(15, job["batch"], 1, 64, 64, device=device)

    def train() -> None:
        optimizer.zero_grad()
        with autocast:
            decoded, _, _, _, first, posterior, prior, residuals = model(clips, len(clips), dt=1)
        kl = torch.distributions.kl_divergence
        loss = (
            (0.5 * ((decoded.float() - clips) / 0.2) ** 2 + math.log(0.2)).sum()
            + kl(gaussian(first.float()), torch.distributions.Normal(0, 1)).sum()
            + kl(gaussian(posterior.float()), gaussian(prior.float())).sum()
            + residuals.float().norm(dim=2).sum()
        )
        (loss / job["batch"]).backward()
        optimizer.step()
        loss.item()

    @torch.inference_mode()
    def forecast() -> None:
        """The official test script's calls: a whole pass over the context for each sample, then the future."""
        model.eval()
        with autocast:
            for _ in range(job["samples"]):
                _, states, _, content, *_ = model(clips[:5], 5, dt=1)
                future = model.generate(states[-1], [], 11, dt=1)[0][1:].contiguous()
                model.decode(content, future, None).mean().item()

    return train if job["work"] == "train" else forecast


if __name__ == "__main__":
    serve(prepare)
