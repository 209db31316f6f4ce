"""Ctrl-C and SIGTERM: a command leaves within seconds, unless it is in the middle of saving its work."""

import atexit
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE = 4.0
"""The seconds that a command gets to clean up."""


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collects the signals, so that the work inside can be saved first. They take effect at its end."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for first in received[:1]:
        signal.raise_signal(first)


def _unwind(number: int, _: object) -> None:
    """As an exception, so that workers are waited for while they save, and scratch files go."""
    sys.exit(128 + number)


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """For a command. Python runs a handler only between calls into libraries, so a thread listens too."""
    listening, told = socket.socketpair()
    told.setblocking(False)
    heard: list[int] = []

    def leave() -> None:
        for number in heard:
            os._exit(128 + number)

    def listen() -> None:
        with listening:  # Open to the end, since every later signal is written to it too.
            while not heard and (number := listening.recv(1)):
                heard.extend({signal.SIGINT, signal.SIGTERM} & set(number))
            while heard:
                time.sleep(GRACE)
                if signal.getsignal(signal.SIGTERM) is _unwind:  # Not under `stop_requests`.
                    leave()

    atexit.register(leave)  # It runs after the libraries' own, and before XLA would wait for its last call.
    signal.signal(signal.SIGTERM, _unwind)
    previous = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=listen, daemon=True).start()
    with told:
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
