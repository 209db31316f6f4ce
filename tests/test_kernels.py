"""Both convolution kernels against the definition: activate, resample, convolve."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from srvp_jax.model import plain, winograd
from srvp_jax.model.platform import compiler_options


def by_definition(x, scale, shift, kernel, weights, resample):
    x = jax.nn.leaky_relu(x * scale + shift, 0.2)
    if resample == "pool":
        x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    if resample == "up":
        x = x.repeat(2, 1).repeat(2, 2)
    y = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return y, jnp.stack([weights @ y.mean((1, 2)), weights @ (y**2).mean((1, 2))])


@pytest.mark.parametrize("module", [plain, winograd])
@settings(max_examples=8)
@given(
    frames=st.integers(1, 100),
    sides=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    channels=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    resample=st.sampled_from([None, "pool", "up"]),
)
@example(frames=90, sides=(16, 24), channels=(4, 5), resample=None)  # several groups, each in several bands
@example(frames=90, sides=(8, 13), channels=(5, 1), resample="up")
@example(frames=240, sides=(8, 8), channels=(4, 4), resample="up")
@example(frames=640, sides=(4, 4), channels=(4, 4), resample=None)  # several groups in each band
@example(frames=3, sides=(3, 5), channels=(6, 2), resample=None)
@example(frames=3, sides=(3, 5), channels=(2, 6), resample="pool")
def test_values_and_gradients(module, frames, sides, channels, resample):
    rng = np.random.default_rng(0)
    sides = [side * (2 if resample == "pool" else 1) for side in sides]
    shapes = (frames, *sides, channels[0]), channels[:1], channels[:1], (3, 3, *channels)
    inputs, weights = [rng.normal(size=shape) for shape in shapes], rng.random(frames)

    def ours(x, scale, shift, kernel, weights, resample):
        features = plain.Features(module.pack(x), scale, shift)
        features = plain.max_pool(features, module.AXES) if resample == "pool" else features
        y, moments = module.convolve(features, kernel, weights[:, None, None], resample == "up")
        return module.unpack(y, frames), moments

    def results(function):
        outputs, back = jax.vjp(lambda *inputs: function(*inputs, weights, resample), *map(jnp.asarray, inputs))
        return outputs, back(tuple(np.random.default_rng(1).normal(size=output.shape) for output in outputs))

    with jax.enable_x64(True):
        found, expected = jax.device_get(jax.jit(lambda: (results(ours), results(by_definition)))())
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("module", "errors"), [(plain, [0.006] * 5), (winograd, [0.03] + [0.1] * 4)])
@pytest.mark.parametrize(("outputs", "resample"), [(16, None), (16, "up"), (1, None)])
def test_bfloat16_stays_near_the_definition(module, errors, outputs, resample):
    """White noise is the worst case for Winograd, whose transforms magnify rounding."""
    rng = np.random.default_rng(0)
    x, scale, shift, kernel = (
        rng.normal(size=shape).astype(np.float32) for shape in [(20, 8, 8, 16), 16, 16, (3, 3, 16, outputs)]
    )
    x, weights = x.astype(jnp.bfloat16), np.full(20, 1 / 20, np.float32)

    def ours(x, *others):
        features = plain.Features(module.pack(x), *others[:2])
        y, moments = module.convolve(features, others[2], weights[:, None, None], resample == "up")
        assert moments.dtype == jnp.float32 and (y.dtype == jnp.bfloat16 or outputs == 1)
        return module.unpack(y, 20).astype(np.float32)

    def defined(x, *others):
        return by_definition(x.astype(np.float32), *others, weights, resample)[0]

    def results(function):
        y, back = jax.vjp(function, x, scale, shift, kernel)
        return y, *back(np.random.default_rng(1).normal(size=y.shape).astype(np.float32))

    found, expected = jax.jit(lambda: (results(ours), results(defined)))()
    for one, other, error in zip(found, expected, errors, strict=True):
        one, other = np.asarray(one, float), np.asarray(other, float)
        assert np.linalg.norm(one - other) < error * np.linalg.norm(other)


def test_only_a_reversed_kernel_meets_a_dilated_input():
    """The one form that XLA's GPU backend runs without multiplying the zeros in between."""

    def loss(x, kernel):
        return plain.convolve(plain.Features(x, jnp.ones(3), jnp.ones(3)), kernel, jnp.ones((2, 1, 1)), True)[1].sum()

    program = jax.jit(jax.grad(loss, (0, 1))).lower(jnp.ones((2, 4, 4, 3)), jnp.ones((3, 3, 3, 5))).as_text()
    kernels = re.findall(r"convolution\(\S+, (%\w+)\).*lhs_dilate = \[2, 2\]", program)
    assert len(kernels) == 1 and f"{kernels[0]} = stablehlo.reverse" in program


def test_our_compiler_options_avoid_jaxlibs_wrong_sums():
    """YNNPACK's have given 1,071,645,696 for the last (jax-ml/jax 39103)."""
    x, matrix = jnp.arange(32769.0)[:, None] * jnp.eye(3)[0], jnp.eye(3)
    squares = jax.jit(jax.vmap(lambda row: ((matrix @ row) ** 2).sum()), compiler_options=compiler_options())
    np.testing.assert_allclose(squares(x), np.arange(32769.0) ** 2, rtol=1e-6)


def test_the_compiler_keeps_optimisation_barriers():
    """Without them, Winograd's transforms are six times slower."""
    both = jax.jit(lambda x: jnp.sin(jax.lax.optimization_barrier(jnp.cos(x))), compiler_options=compiler_options())
    computations = both.lower(jnp.ones(100)).compile().as_text().split("\n\n")
    assert not any(" sine(" in text and " cosine(" in text for text in computations)
