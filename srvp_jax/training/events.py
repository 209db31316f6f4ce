"""The metrics as TensorBoard reads them."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from srvp_jax.training.folder import TrainingFolder


@contextmanager
def logging_to(folder: TrainingFolder) -> Iterator[Callable[[dict[str, float]], None]]:
    """A function that adds a line to metrics.jsonl and to TensorBoard's events.

    The events start as a copy of the lines so far, so after a resume they have no step twice, and lack none.
    """
    (logs := folder.path / "tensorboard").mkdir(exist_ok=True)
    for path in logs.glob("events.out.tfevents.*.srvp"):
        path.unlink()

    def write(lines: list[dict[str, float]]) -> None:
        for line in lines:
            for name in line.keys() - {"step"}:
                writer.write_event(Event(wall_time=time.time(), step=line["step"], summary=scalar(name, line[name])))
        writer.flush()

    def log(line: dict[str, float]) -> None:
        folder.log(line)
        write([line])

    # Not SummaryWriter: a full disk would end its thread, and training would wait for that for ever.
    with closing(EventsWriter(str(logs / "events"), ".srvp")) as writer:
        write(folder.metrics())
        yield log
