"""Orbax checkpoints. They hold plain arrays by name, so any number and kind of devices can read them."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from data_pipeline.errors import UserError
from srvp_jax.training.folder import TrainingFolder
from srvp_jax.training.step import TrainState


def _handler() -> tuple[ocp.StandardCheckpointHandler, ocp.options.MultiprocessingOptions]:
    """Every host has the whole state, so one works alone."""
    alone = ocp.options.MultiprocessingOptions(primary_host=jax.process_index(), active_processes={jax.process_index()})
    return ocp.StandardCheckpointHandler(multiprocessing_options=alone), alone


def _manager(folder: TrainingFolder) -> ocp.CheckpointManager:
    handler, alone = _handler()
    # A checkpoint is moved aside before it is deleted, so that a crash leaves none half there.
    options = ocp.CheckpointManagerOptions(
        enable_async_checkpointing=False, todelete_subdir=".pruned", multiprocessing_options=alone
    )
    return ocp.CheckpointManager(folder.checkpoints.resolve(), options=options, item_handlers=handler)


def _names(state: TrainState) -> list[str]:
    paths = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in jax.tree.leaves_with_path(state))
    return [path.removesuffix(".value") for path in paths]


def arrays_of(states: Sequence[TrainState]) -> dict[str, np.ndarray]:
    """Each has the networks along its first axis."""
    return dict(zip(_names(states[0]), map(np.stack, zip(*map(jax.tree.leaves, states), strict=True)), strict=True))


def save(folder: TrainingFolder, step: int, states: Sequence[TrainState]) -> None:
    try:
        with _manager(folder) as manager:
            manager.save(step, arrays_of(states), force=True)
    except (OSError, ValueError) as error:
        folder.remove_leftovers()
        path, cause = folder.checkpoints / str(step), str(error).partition(" [")[0].rpartition(": ")[2]
        raise UserError(f"{path} could not be written ({cause}). Free some space, and run it again.") from error


def restore(folder: TrainingFolder, step: int, like: Sequence[TrainState]) -> list[TrainState]:
    path, (handler, alone) = folder.checkpoints.resolve() / str(step), _handler()
    try:
        # Format 1 has no inner folder, so the manager cannot read it.
        stored = ocp.Checkpointer(handler, multiprocessing_options=alone).restore(next(path.glob("default"), path))
        arrays = [stored[name] for name in _names(like[0])]
        if [array.shape for array in arrays] != [(len(like), *leaf.shape) for leaf in jax.tree.leaves(like[0])]:
            raise ValueError("its arrays do not fit the model in run.json")
    except Exception as error:  # Orbax raises a bare Exception for an unreadable array.
        cause = str(error).partition("\n")[0][:200]
        raise UserError(f"The checkpoint {path} is damaged ({cause}). Move it away to use the others.") from error
    return [jax.tree.unflatten(jax.tree.structure(like[0]), leaves) for leaves in zip(*arrays, strict=True)]


def remove(folder: TrainingFolder, step: int) -> None:
    with _manager(folder) as manager:
        manager.delete(step)
    folder.remove_leftovers()


def prune(folder: TrainingFolder, total_steps: int) -> None:
    """Keep the latest checkpoint, the best, and the one nearest to each fifth of the run.

    Orbax's policies decide as a checkpoint is saved, which here is before its validation.
    """
    steps = folder.steps()
    spread = {min(steps, key=lambda step: abs(5 * step - fifth * total_steps)) for fifth in range(1, 6)}
    for step in set(steps) - spread - {steps[-1], folder.best_step()}:
        path, latest = (folder.checkpoints / str(number) for number in (step, steps[-1]))
        # A link, or a folder that holds other names than the latest checkpoint, is not all ours.
        if path.is_dir() and not path.is_symlink() and _contents(path) <= _contents(latest):
            remove(folder, step)


def _contents(checkpoint: Path) -> set[str]:
    return {path.name for pattern in ("*", "default/*") for path in checkpoint.glob(pattern)}
