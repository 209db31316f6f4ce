"""The `srvp` command. Each subcommand is a module here with a `main(args)`, imported only when it is called."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from data_pipeline.errors import UserError
from srvp_jax.console import ConsoleHandler, send_messages
from srvp_jax.training.memory import if_out_of_memory, share_one_heap
from srvp_jax.training.signals import exit_on_signals

COMMANDS = {
    "demo": "train, evaluate and report on the sample, offline",
    "train": "train a video model",
    "evaluate": "score runs and baselines, and write a report",
    "forecast": "forecast the days after the last row",
    "study": "train every variant over several seeds, and test the paper's claims",
    "data": "print a source as it was read: a clean wide CSV",
    "diagnose": "stationarity, autocorrelation and components of each series",
}


def main(args: Sequence[str] | None = None) -> None:
    args = list(sys.argv[1:] if args is None else args)
    parser = argparse.ArgumentParser("srvp", description="Forecast time series by predicting their heatmap video.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    command = parser.parse_args(args[:1]).command
    share_one_heap()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Imports and JAX's tracing make millions of lasting objects. Searching them for garbage takes a sixth of a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    send_messages(ConsoleHandler(), logging.INFO)
    try:
        with exit_on_signals(), if_out_of_memory("Use fewer series, rows or samples, or a machine with more."):
            importlib.import_module(f"{__name__}.{command}").main(args[1:])
    except UserError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        sys.exit(f"error: {error}. Check that the folder can be written and has space; the same command then resumes.")
    except KeyboardInterrupt:
        sys.exit(130)
