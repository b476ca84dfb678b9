"""jaxbnn's speed beside its peers, on the same data and devices.

    pip install ".[benchmark]"
    python benchmarks/speed.py --parts gradients draws startup
    python benchmarks/speed.py --data DIR --bde-python PYTHON --baseline CHECKOUT

Each measurement runs in a process of its own, on whatever devices JAX finds, and is kept in --out,
so an interrupted run resumes. Run nothing else meanwhile, and pass --fresh after a change of code.
The Markdown goes to standard output, and figures to --out.
"""

import argparse
import shutil
import sys
from importlib import import_module
from pathlib import Path

from publishing import add_publish_option, show
from result_cache import add_cache_options, at_least
from speed_parts.harness import Bench, FailedMeasurement

PARTS = {
    "convergence": "agreement of the default chains on each regression table; needs --data",
    "gradients": "the cost of a gradient, beside BlackJAX",
    "answers": "test log-likelihood against seconds on three tables; needs --data",
    "jumps": "time to bartz's error on the four test functions",
    "draws": "effective draws a second on one small posterior, beside NUTS",
    "atom_moves": "effective draws a second under the atoms prior",
    "scale": "time and memory up to a million rows",
    "intervals": "time and memory of predictive intervals for a million rows",
    "startup": "compilations and the command line's delay",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:13}{text}" for name, text in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, metavar="PART", help="default: all")
    parser.add_argument("--repeats", type=at_least(1), default=3, help="seeds, for the spread")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the tables of tabular.py")
    parser.add_argument("--bde-python", help="the Python of an environment that has bde")
    parser.add_argument(
        "--baseline", type=Path, help="another checkout, for convergence, atom_moves, startup"
    )
    parser.add_argument(
        "--peer-seconds", type=at_least(1), default=600, help="stop a peer's fit after this long"
    )
    add_cache_options(parser, "results/speed")
    add_publish_option(parser)
    args = parser.parse_args()
    args.parts = args.parts or list(PARTS)
    if {"answers", "convergence"} & set(args.parts) and not args.data:
        parser.error("`answers` and `convergence` need --data; or choose others with --parts")
    if args.bde_python and not shutil.which(args.bde_python):
        parser.error(f"--bde-python {args.bde_python} is not a program")
    if args.baseline and not (args.baseline / "jaxbnn" / "__init__.py").is_file():
        parser.error(f"--baseline {args.baseline} is not a checkout of jaxbnn")
    return args


def main() -> None:
    args = parse_arguments()
    bench, failed = Bench(args), []
    for part in args.parts:
        try:
            text = import_module(f"speed_parts.{part}").report(bench)
            show("speed", part, text, [bench.environment], args)
        except FailedMeasurement as error:
            print(f"failed with {error}", file=sys.stderr)
            failed.append(part)
    if failed:
        sys.exit(f"These parts failed, and are missing above: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
