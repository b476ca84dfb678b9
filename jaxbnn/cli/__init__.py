"""The ``jaxbnn`` command.

Each subcommand is a module with ``add_arguments(parser)`` and ``run(args) -> status``. None
imports JAX before ``run``, so that help appears at once.
"""

import argparse
import os
import re
import signal
import sys
from collections.abc import Sequence

from jaxbnn import __version__
from jaxbnn.cli import fit, predict, report, sweep, theory
from jaxbnn.cli.common import ROW_NUMBERS
from jaxbnn.support.stopping import Stopped, signals_raise_stopped

COMMANDS = {
    "fit": (fit, "Fit a column of a CSV, Excel or Parquet file from its other columns."),
    "predict": (predict, "Print a prediction and its interval for each row of a file, as CSV."),
    "report": (report, "Write an HTML report on a fit: accuracy, calibration, effects, chains."),
    "sweep": (sweep, "Measure how fast the posterior's error falls with the sample size."),
    "theory": (theory, "Print the paper's network sizes, priors and rates for one sample size."),
}
USER_ERROR = 2
PIPE_CLOSED = 141  # 128 + SIGPIPE.


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jaxbnn", description="Sample Bayesian ReLU networks and study their convergence."
    )
    parser.add_argument("--version", action="version", version=f"jaxbnn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, (module, purpose) in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=purpose, description=purpose))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    args = build_parser().parse_args(argv)
    module, _ = COMMANDS[args.command]
    try:
        with signals_raise_stopped():
            return module.run(args)
    except KeyboardInterrupt as interrupt:
        stop = interrupt if isinstance(interrupt, Stopped) else Stopped(signal.SIGINT)
        print(f"{stop}. {getattr(module, 'ON_STOPPING', '')}".rstrip(), file=sys.stderr)
        return stop.status
    except BrokenPipeError:  # As under `| head`. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ValueError, OSError, MemoryError) as error:
        one_line = " ".join(str(error).split()) or "Out of memory."
        if re.search(r" in rows? \d", one_line):
            one_line += f" ({ROW_NUMBERS})"
        print(f"jaxbnn {args.command}: error: {one_line}", file=sys.stderr)
        return USER_ERROR
