"""What saves work or memory changes no result: flat tiles, recomputing, and decoding a few frames."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.settings import TaskConfig
from srvp_jax.config import ModelConfig
from srvp_jax.model import networks, plain, winograd
from srvp_jax.model.backbones import Mlp, Vgg
from srvp_jax.model.layers import Mode
from srvp_jax.model.loss import clip_loss, draw_noise
from srvp_jax.model.platform import compiler_options
from srvp_jax.model.srvp import SRVP
from srvp_jax.model.tiles import shorten

SIZES = {"encoding_size": 6, "state_size": 4, "noise_size": 3, "inference_width": 8, "dynamics_width": 8}
CONFIG, TASK = ModelConfig(widths=(4, 5), depths=(2, 1), **SIZES), TaskConfig(context=2, horizon=2)
TILING = tuple(3 * np.arange(52) // 52), tuple(2 * np.arange(36) // 36)
FRAMES = np.random.default_rng(0).random((6, 3, 2, 1))[:, TILING[0]][:, :, TILING[1]]
CLIPS = jnp.arange(4)[:, None] + jnp.arange(3)


def results(tiling, mode):
    """A step's loss terms, its gradients and its running statistics, in float64."""

    def loss(params, statistics):
        model = nnx.merge(graph, params, statistics, copy=True)
        noise = draw_noise(model, jax.random.key(0), jnp.arange(3), 4, 4, float)
        terms, _, _ = clip_loss(model, jnp.asarray(FRAMES), CLIPS, noise, mode)
        return sum(terms), (terms, nnx.state(model, nnx.BatchStat))

    graph, *state = nnx.split(SRVP(Vgg(CONFIG, (52, 36, 1), tiling), TASK, nnx.Rngs(0)), nnx.Param, nnx.BatchStat)
    with jax.enable_x64(True):
        step = jax.jit(jax.grad(loss, has_aux=True), compiler_options=compiler_options())
        return jax.device_get(jax.tree.leaves(step(*jax.tree.map(lambda leaf: np.asarray(leaf, float), state))))


@pytest.fixture(scope="module")
def by_definition():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(networks, "platform_kernel", lambda: plain)
        return results(None, Mode(True))


@pytest.mark.parametrize("kernel", [winograd, plain], ids=["winograd", "plain"])
def test_flat_tiles_and_recomputing_change_nothing(monkeypatch, by_definition, kernel):
    assert all(stage.weights.max() > 1 for labels in TILING for stage in shorten(labels, CONFIG.depths).stages)
    monkeypatch.setattr(networks, "platform_kernel", lambda: kernel)
    for found, expected in zip(results(TILING, Mode(True, recompute=True)), by_definition, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 30)), min_size=1, max_size=5),
    st.lists(st.integers(1, 3), min_size=1, max_size=3),
)
def test_a_shortened_side_gives_the_whole_sides_means_and_outputs(stretches, depths):
    labels = np.repeat(*np.transpose(stretches))
    labels = np.pad(labels, (0, -len(labels) % 2 ** len(depths)))
    side, whole, short = shorten(labels, depths), np.cos(labels), np.cos(labels)
    for depth, stage in zip(depths, side.stages, strict=True):
        short = short[stage.inputs]
        for _ in range(depth):
            whole, short = (np.convolve(x, [0.3, -1, 2])[1:-1] for x in (whole, short))
            assert (stage.weights * short).mean() == pytest.approx(whole.mean())
        whole, short = whole.reshape(-1, 2).max(1), short[stage.pairs].reshape(-1, 2).max(1)
    np.testing.assert_allclose(short[side.outputs], whole)


def test_decoding_some_frames_gives_the_whole_loss_on_average():
    model = SRVP(Mlp(ModelConfig("mlp", (8,), **SIZES), (52, 36, 1)), TASK, nnx.Rngs(0))
    noise, frames = draw_noise(model, jax.random.key(0), jnp.arange(3), 4, 4, "float32"), jnp.float32(FRAMES)
    loss = jax.jit(lambda times: clip_loss(model, frames, CLIPS, noise._replace(decoded_frames=times), Mode())[0])
    some = [loss((np.array(pair)[:, None] + np.arange(3)) % 4) for pair in itertools.combinations(range(4), 2)]
    assert np.ptp([terms.nll for terms in some]) > 1
    np.testing.assert_allclose(np.mean(some, axis=0), loss(None), rtol=1e-5)


def test_decoded_frames_are_distinct_and_equally_likely():
    model = SRVP(Mlp(ModelConfig("mlp", (8,), **SIZES), (1, 1, 1)), TASK, nnx.Rngs(0))
    times = np.asarray(draw_noise(model, jax.random.key(0), jnp.arange(5000), 15, 3, "float32").decoded_frames)
    assert (np.diff(np.sort(times, axis=0), axis=0) > 0).all()
    np.testing.assert_allclose(np.bincount(times.ravel()), 1000, atol=110)  # Four standard deviations.


def test_an_untrained_model_already_passes_each_frame_on():
    """Otherwise training spends hundreds of steps on each clip's mean."""
    config = ModelConfig(widths=(16, 16), depths=(3, 3))
    model, rng = SRVP(Vgg(config, (4, 4, 1)), TaskConfig(), nnx.Rngs(0)), np.random.default_rng(0)

    def moved(a, b):
        return float(np.mean((a - b) ** 2)) ** 0.5

    encodings, others = np.tanh(rng.normal(size=(2, 6, 64, config.encoding_size)).astype(np.float32))
    posterior = jax.jit(lambda x: jax.tree.map(lambda z: z[-1], model.observe(x, 0.0, 0.0).posterior))
    own, earlier = (posterior(np.where((np.arange(6) == t)[:, None, None], others, encodings)) for t in (5, 4))
    z = posterior(encodings)
    assert moved(own.mean, z.mean) > 2 * max(np.median(z.std), moved(earlier.mean, z.mean))

    codes, others = rng.normal(size=(2, 64, config.code_size)).astype(np.float32)
    decode, is_state = (
        jax.jit(lambda x: model.decoder(x, Mode())),
        np.arange(config.code_size) >= config.inference_width,
    )
    state, content = (decode(np.where(part, others, codes)) for part in (is_state, ~is_state))
    assert moved(state, decode(codes)) > 2 * moved(content, decode(codes))
