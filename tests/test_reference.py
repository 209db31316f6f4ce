"""The model against one training step and one forecast of the official SRVP."""

from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

from data_pipeline.settings import TaskConfig
from srvp_jax.config import ModelConfig, load_config
from srvp_jax.model import networks, plain, winograd
from srvp_jax.model.backbones import Vgg
from srvp_jax.model.layers import Mode
from srvp_jax.model.loss import Noise, clip_loss
from srvp_jax.model.platform import compiler_options
from srvp_jax.model.srvp import SRVP

REFERENCE = dict(np.load(Path(__file__).parent / "data" / "srvp_step.npz"))
SIZES = {"encoding_size": 16, "state_size": 6, "noise_size": 5, "inference_width": 12, "dynamics_width": 20}
CONFIG = ModelConfig(widths=(4, 8, 16, 32), obs_scale=0.2, **SIZES)
RENAMED = {
    "encoder/kernel": "encoder/10/conv/kernel",
    "decoder/kernel": "decoder/0/conv/kernel",
    "decoder/last_kernel": "decoder/10/conv/kernel",
    "lstm/dense_i/kernel": "lstm/input_kernel",
    "lstm/dense_h/kernel": "lstm/hidden_kernel",
    "lstm/dense_h/bias": "lstm/bias",
}


def reference_name(path):
    match path:
        case part, "blocks", index, *rest:
            return "/".join([part, str(index + (part == "decoder")), *(["conv"] * (rest == ["kernel"])), *rest])
        case part, "norm", leaf:
            return f"{part}/{10 if part == 'encoder' else 0}/norm/{leaf}"
    name = "/".join(str(key) for key in path if key != "layers")
    return RENAMED.get(name, name)


def reference_model(dtype):
    model = SRVP(Vgg(CONFIG, (64, 64, 1)), TaskConfig(), nnx.Rngs(0))
    for group, kind in ("params", nnx.Param), ("running", nnx.BatchStat):
        for path, variable in nnx.to_flat_state(nnx.state(model, kind)):
            variable.set_value(jax.numpy.asarray(REFERENCE[f"{group}/{reference_name(path)}"], dtype))
    return model


def error(found, expected):
    return np.linalg.norm(np.asarray(found, float) - expected) / np.linalg.norm(expected)


def results(dtype, options):
    """A step's values, its gradients and a forecast, by their names in the reference file."""
    graph, *state = nnx.split(reference_model(dtype), nnx.Param, nnx.BatchStat)
    frames, clips = (REFERENCE["frames"][..., None] / 255).astype(dtype), REFERENCE["clips"].T

    def noise(group):
        return REFERENCE[f"{group}/noise_y"].astype(dtype), REFERENCE[f"{group}/noise_z"].astype(dtype).swapaxes(0, 1)

    def loss(params, statistics, frames):
        draws = Noise(*noise("train"), REFERENCE["train/content_frames"].T)
        outputs = clip_loss(nnx.merge(graph, params, statistics, copy=True), frames, clips, draws, Mode(True))
        return sum(outputs[0]), outputs

    def run(params, statistics, frames):
        grads, (terms, states, decoded) = jax.grad(loss, has_aux=True)(params, statistics, frames)
        model = nnx.merge(graph, params, statistics)
        encodings = model.encoder(frames, frames[:, 0, 0, 0], Mode())[clips[:5]]
        noise_y, noise_z = noise("forecast")
        seen = model.observe(encodings, noise_y, noise_z[:4]).states
        values = {f"train/{name}": term for name, term in terms._asdict().items()} | {
            "train/states": states.swapaxes(0, 1),
            "train/decoded": decoded[:, 0, ..., 0],
            "forecast/states": jax.numpy.concatenate([seen, model.imagine(seen[-1], noise_z[4:])]).swapaxes(0, 1),
            "forecast/decoded": model.predict(encodings, noise_y, noise_z, Mode())[:, 0, ..., 0],
        }
        return values, {f"grads/{reference_name(path)}": grad[...] for path, grad in nnx.to_flat_state(grads)}

    return jax.device_get(jax.jit(run, compiler_options=options)(*state, frames))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("kernel", [winograd, plain], ids=["winograd", "plain"])
def test_step_and_forecast_match_the_official_srvp(monkeypatch, kernel, dtype):
    monkeypatch.setattr(networks, "platform_kernel", lambda: kernel)
    with jax.enable_x64(dtype == "float64"):
        values, grads = results(dtype, compiler_options() if kernel is winograd else {})
    assert set(grads) == {name for name in REFERENCE if name.startswith("grads/")}
    for name, value in values.items():
        # Winograd's transforms round about twice as much as a direct sum does.
        rounds_more = kernel is winograd and dtype == "float32" and "decoded" in name
        assert error(value, REFERENCE[name]) < (2e-6 if rounds_more else 1e-6), name
    errors = {name: error(grad, REFERENCE[name]) for name, grad in grads.items()}
    # In float32, an activation within rounding of zero can take leaky ReLU's other slope, for a whole flat tile at
    # once. Which ones do depends on the compiler and the CPU, and has moved the layers before it by up to 5e-3.
    assert max(errors.values()) < (1e-6 if dtype == "float64" else 1e-2), errors
    assert errors["grads/decoder/10/conv/kernel"] < 2e-3  # No leaky ReLU follows the last layer.


def test_the_papers_model_has_its_parameter_count():
    config = load_config("full")
    model = SRVP(Vgg(config.model, (config.video.size, config.video.size, 1)), config.task, nnx.Rngs(0))
    assert sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param))) == 20_808_926
