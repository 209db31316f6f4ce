"""The training loop: steps, logs, checkpoints and their validation."""

import datetime
import logging
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import jax
import numpy as np

from data_pipeline.errors import UserError
from srvp_jax.config import Config
from srvp_jax.console import progress_bar, working
from srvp_jax.model.platform import on_cpu, takes_half
from srvp_jax.training import checkpoints
from srvp_jax.training.devices import Devices
from srvp_jax.training.folder import TrainingFolder
from srvp_jax.training.memory import if_out_of_memory
from srvp_jax.training.signals import stop_requests
from srvp_jax.training.step import Metrics, TrainState
from srvp_jax.training.stepper import Stepper

log = logging.getLogger(__name__)

SLOW_STEP = 0.5
"""In seconds. A CPU that needs longer is training a model that was meant for a GPU."""
LONG_STEP = 3.0
"""In seconds. A stop does not wait for a step that takes longer."""
TIMED_STEP = 3
"""The first two steps also fault their memory in."""
HOSTS_CONFER_EVERY = 10
"""In steps: asking whether any host has been stopped makes all of them wait."""


@dataclass
class Loop:
    folder: TrainingFolder
    log: Callable[[dict[str, float]], None]
    """Adds a line to the folder's metrics, on the host that keeps it."""
    config: Config
    devices: Devices
    stepper: Callable[[list[TrainState], int], Stepper]
    """Given the states, and the number of steps finished."""
    validation_loss: Callable[[list[TrainState]], float]
    validation_terms: dict[str, float]
    """What is logged beside that loss. Only losses on the same terms can be compared."""
    states: list[TrainState]
    step: int
    """The number of steps finished."""
    taken: int = 0
    """Of those, the ones that this process took."""
    seconds: list[float] = field(default_factory=list)
    """What each step since the last line of metrics took."""
    long_steps: bool = False

    def run(self) -> None:
        with self.devices.together():
            for step in self._unscored() if self.devices.leads else ():
                self._validate(step, checkpoints.restore(self.folder, step, self.states))
            if self.devices.leads and self.step:
                checkpoints.prune(self.folder, self.config.train.steps)
        if self.step < self.config.train.steps:
            self._train()

    def _due(self, step: int, every: int) -> bool:
        return step % every == 0 or step == self.config.train.steps

    def _unscored(self) -> list[int]:
        """The checkpoints that missed their validation, or had it on other terms than the coming ones will."""
        config, lines = self.config.train, self.folder.validations()
        if config.steps in lines:
            return []
        return [
            step
            for step in self.folder.steps()
            if (step in lines and not self.validation_terms.items() <= lines[step].items())
            or (step not in lines and step == self.step and self._due(step, config.checkpoint_every))
        ]

    def _train(self) -> None:
        config = self.config.train
        in_a_step = "Lower --train.batch_size, or use a smaller config."
        with working("compiling"), if_out_of_memory(in_a_step):
            stepper = self.stepper(self.states, self.step)
            self.states = stepper.states
        with progress_bar() as progress:
            bar = progress.add_task("training", total=config.steps, completed=self.step)
            while self.step < config.steps:
                with stop_requests() as stop:  # Only here is there work that a signal would lose.
                    before = self.step
                    with if_out_of_memory(in_a_step):
                        loss = self._advance(stepper, stop, lambda **news: progress.update(bar, **news))
                    with self.devices.together():
                        if self.devices.leads and self.step > before:
                            checkpoints.save(self.folder, self.step, self._finite(self.states))
                    if self.devices.anyone(bool(stop)):
                        log.info(f"Stopped at step {self.step}. The same command resumes.")
                        stop.append(signal.SIGINT)
                if stop:  # The caller's own handler has let the process live.
                    return
                with self.devices.together():
                    if self.devices.leads:
                        self._validate(self.step, jax.device_get(self.states), f"loss {loss:,.5g}, ")
                        checkpoints.prune(self.folder, config.steps)

    def _advance(self, stepper: Stepper, stop: list[int], show: Callable[..., None]) -> float | None:
        """Take steps up to the next checkpoint or a stop, and give the last one's loss."""
        config = self.config.train
        previous: list[Metrics] = []
        while True:
            started = time.perf_counter()
            metrics = self._watched(stepper, stop) if self.long_steps or self.taken < TIMED_STEP else stepper()
            if not metrics:
                return None
            self.step, self.taken = self.step + 1, self.taken + 1
            # Waiting for the step before keeps the device busy, and the host at most one step ahead.
            jax.block_until_ready(previous)
            previous = metrics
            show(completed=self.step)

            logs, saves = self._due(self.step, config.log_every), self._due(self.step, config.checkpoint_every)
            confers = jax.process_count() == 1 or self.step % HOSTS_CONFER_EVERY == 0
            stops = confers and self.devices.anyone(bool(stop))
            if logs or saves or stops:
                line = jax.tree.map(lambda *networks: float(np.mean(networks)), *self._finite(metrics))
            self.seconds.append(time.perf_counter() - started)
            self.long_steps = self.seconds[-1] > LONG_STEP
            if on_cpu() and self.taken == TIMED_STEP:
                self._warn_if_slow(self.seconds[-1])
            if logs:
                rate = config.batch_size * len(self.states) / float(np.mean(self.seconds))
                self.log({"step": self.step, **line, "clips_per_second": rate})
                show(description=f"training, loss {line['loss']:,.5g}")
                self.seconds.clear()
            if saves or stops:
                return line["loss"]

    def _watched(self, stepper: Stepper, stop: list[int]) -> list[Metrics]:
        """A whole step, or none if a stop cannot wait for it. A step overwrites the states, so they are copied."""
        if jax.process_count() > 1:
            return jax.block_until_ready(stepper())
        before, thread = jax.tree.map(np.array, self.states), ThreadPoolExecutor(1)
        step = thread.submit(lambda: jax.block_until_ready(stepper()))
        thread.shutdown(wait=False)
        while not wait([step], LONG_STEP).done:
            if stop:
                self.states = before
                return []
        return step.result()

    def _warn_if_slow(self, seconds: float) -> None:
        steps = self.config.train.steps
        units = "" if takes_half(self.config) else ", in float32, which is the default without bfloat16 units"
        if seconds > SLOW_STEP * len(self.states):
            whole, thousand = (datetime.timedelta(seconds=round(seconds * n)) for n in (steps, 1000))
            log.warning(
                f"No GPU is in use. On this CPU the whole run of {steps:,} steps takes about {whole} (h:mm:ss), at "
                f"{thousand} for each thousand{units}. configs/full_cpu.py has a schedule for two cores, and "
                "configs/quick.py is the same method at a size for laptops."
            )

    def _finite[T](self, tree: T) -> T:
        """On the host. Weights that have stopped being finite stay so, so no step goes unnoticed."""
        tree = jax.device_get(tree)
        if all(np.isfinite(array).all() for array in jax.tree.leaves(tree)):
            return tree
        steps = self.folder.steps()
        kept = f"The last good checkpoint, of step {steps[-1]}, is kept." if steps else "No checkpoint was saved."
        raise UserError(f"The loss stopped being finite by step {self.step}. {kept} Try a lower --train.learning_rate.")

    def _validate(self, step: int, states: list[TrainState], news: str = "") -> None:
        advice = "needs as much whatever the batch size. Free some, or use a larger device: the same command resumes."
        with if_out_of_memory(f"The checkpoint of step {step:,} is saved, and its validation {advice}"):
            score = self.validation_loss(states)
        if not np.isfinite(score) and step not in self.folder.validations():  # One that has scored before is kept.
            checkpoints.remove(self.folder, step)
        self.log({"step": step, "validation_ql": self._finite(score)} | self.validation_terms)
        log.info(f"step {step:,} of {self.config.train.steps:,}: {news}validation QL {score:.4f}")
