"""The ``jaxbnn`` command.

Each subcommand is a module with ``add_arguments(parser)`` and ``run(args) -> status``. None
imports JAX before ``run``, so that help appears at once.
"""

import argparse
import sys
from collections.abc import Sequence

from jaxbnn import __version__
from jaxbnn.cli import sweep, theory

COMMANDS = {
    "sweep": (sweep, "Measure how fast the posterior's error falls with the sample size."),
    "theory": (theory, "Print the paper's network sizes, priors and rates for one sample size."),
}
USER_ERROR = 2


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
        return module.run(args)
    except (ValueError, OSError) as error:
        one_line = " ".join(str(error).split())
        print(f"jaxbnn {args.command}: error: {one_line}", file=sys.stderr)
        return USER_ERROR
