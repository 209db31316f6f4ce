"""Orbax checkpoints. They hold plain arrays by name, so any number and kind of devices can read them."""

from collections.abc import Sequence

import jax
import numpy as np
import orbax.checkpoint as ocp

from data_pipeline.errors import UserError
from srvp_jax.methods.video.folder import RunFolder
from srvp_jax.training.step import TrainState


def _checkpointer() -> ocp.Checkpointer:
    # Every host has the whole state, so one works alone.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    return ocp.Checkpointer(ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _names(state: TrainState) -> list[str]:
    paths = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in jax.tree.leaves_with_path(state))
    return [path.removesuffix(".value") for path in paths]


def save(folder: RunFolder, step: int, states: Sequence[TrainState]) -> None:
    """Each array has the models along its first axis."""
    arrays = map(np.stack, zip(*map(jax.tree.leaves, states), strict=True))
    path = folder.checkpoints.resolve() / str(step)
    try:
        _checkpointer().save(path, dict(zip(_names(states[0]), arrays, strict=True)))
    except (OSError, ValueError) as error:
        folder.remove_leftovers()
        cause = str(error).partition(" [")[0].rpartition(": ")[2]
        raise UserError(
            f"{path} could not be written ({cause}). Free some space, and run the command again."
        ) from error


def restore(folder: RunFolder, step: int, like: Sequence[TrainState]) -> list[TrainState]:
    path = folder.checkpoints.resolve() / str(step)
    try:
        stored = _checkpointer().restore(path)
        arrays = [stored[name] for name in _names(like[0])]
        if [array.shape for array in arrays] != [(len(like), *leaf.shape) for leaf in jax.tree.leaves(like[0])]:
            raise ValueError("its arrays do not fit the model in run.json")
    except Exception as error:  # Orbax raises a bare Exception for an unreadable array.
        cause = str(error).partition("\n")[0][:200]
        raise UserError(
            f"The checkpoint {path} is damaged ({cause}). Move it away to use the run's other ones."
        ) from error
    return [jax.tree.unflatten(jax.tree.structure(like[0]), leaves) for leaves in zip(*arrays, strict=True)]
