"""Kill training with SIGKILL again and again, every second time in a checkpoint, and compare with an unbroken run.

python benchmarks/kills.py
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import tyro

from srvp_jax.methods.video.folder import RunFolder
from srvp_jax.methods.video.run import Run


def start(folder: RunFolder, steps: int) -> subprocess.Popen:
    command = [sys.executable, str(Path(__file__).parent.parent / "train.py"), "--workdir", str(folder.path)]
    command += ["--config", "smoke", "--data.loader", "memory", "--train.steps", str(steps)]
    return subprocess.Popen([*command, "--train.checkpoint_every", "40"], stderr=subprocess.DEVNULL)


def outcome(folder: RunFolder, steps: int) -> list:
    states = Run(folder.path, steps).states
    return [jax.tree.leaves(states), [line | {"clips_per_second": 0} for line in folder.metrics()], folder.steps()]


def main(kills: int = 20) -> None:
    rng, steps, unfinished = random.Random(0), 120 * kills, 0
    with tempfile.TemporaryDirectory() as scratch:
        whole, broken = RunFolder(Path(scratch, "whole")), RunFolder(Path(scratch, "broken"))
        assert start(whole, steps).wait() == 0
        for kill in range(kills):
            process, before = start(broken, steps), broken.steps()[-1:]
            while broken.steps()[-1:] == before or (kill % 2 and not any(broken.checkpoints.glob("*.*"))):
                assert process.poll() is None, "The run did not resume."
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.03 if kill % 2 else 0.4))
            process.kill()
            process.wait()
            unfinished += any(broken.checkpoints.glob("*.*"))
        assert start(broken, steps).wait() == 0
        np.testing.assert_equal(outcome(broken, steps), outcome(whole, steps))
    print(f"After {kills} kills, {unfinished} of them in a checkpoint, weights and metrics equal the unbroken run's.")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
