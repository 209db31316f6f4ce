"""One float64 step on the devices that this process is given. It saves the metrics and the new state."""

import sys
from functools import partial

import jax
import numpy as np
from flax import nnx

from srvp_jax.config import load_config
from srvp_jax.model.backbones import Vgg
from srvp_jax.model.layers import Mode
from srvp_jax.model.loss import Clips, Elbo
from srvp_jax.model.srvp import SRVP
from srvp_jax.training.devices import Devices, join_hosts
from srvp_jax.training.step import AXIS, device_step, hyper_at, initial_state, sharded

form, out = sys.argv[1:]
jax.config.update("jax_enable_x64", True)
if form == "hosts":
    join_hosts()
config = load_config("smoke")
model = SRVP(Vgg(config.model, (6, 6, 1)), config.task, nnx.Rngs(0))
state = jax.tree.map(lambda leaf: leaf.astype(float) if leaf.ndim else leaf, initial_state(model))
rng = np.random.default_rng(0)
batch = Clips(rng.integers(0, 256, (8, 16, 6, 6, 1), np.uint8), rng.random((8, 16, 6, 6, 1)) < 0.9)
step, hyper = partial(device_step, nnx.graphdef(model), Elbo(15, 4), Mode()), hyper_at(config.train, 0)

if form == "pmap":
    shares = jax.tree.map(lambda leaf: leaf.reshape(jax.device_count(), -1, *leaf.shape[1:]), batch)
    state, metrics = jax.pmap(step, AXIS, in_axes=(None, 0, None), out_axes=None)(state, shares, hyper)
else:
    devices = Devices.for_batch(16)
    share = jax.tree.map(lambda leaf: leaf[devices.share(8)], batch)
    state, metrics = sharded(step, devices.mesh)(devices.replicate(state), devices.split(share), hyper)

# After one step, Adam's mean is a tenth of the gradient.
leaves = jax.device_get(jax.tree.leaves((metrics, state.adam.mu, state.statistics)))
if jax.process_index() == 0:
    np.savez(out, *leaves, devices=jax.device_count())
