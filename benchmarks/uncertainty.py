"""Whether the default fit's error bars hold, beside a Gaussian process, bartz and CatBoost.

    pip install ".[benchmark]"
    python benchmarks/uncertainty.py --data DIR --release CHECKOUT [--publish]

DIR is that of tabular.py, and may hold more tables in suite/regression, each with its target last.
CHECKOUT is a folder with the source of jaxbnn 0.1.0. A rerun computes only what is missing.
"""

import argparse
from importlib import import_module
from pathlib import Path

from publishing import add_publish_option, hardware, show
from result_cache import add_cache_options, at_least
from uncertainty_parts.bench import Bench
from uncertainty_parts.methods import METHODS

from jaxbnn.engine.environment import describe_environment

NEEDS = {"voids": [], "columns": [], "noise": [], "tables": ["data"], "cost": ["data", "release"]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=NEEDS, default=list(NEEDS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--tables", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--release", type=Path, metavar="CHECKOUT")
    parser.add_argument("--seeds", type=at_least(1), help="use at most this many for each case")
    parser.add_argument("--first-seed", type=at_least(0), default=0, help="for other functions")
    add_cache_options(parser, "results/uncertainty")
    add_publish_option(parser)
    args = parser.parse_args()
    for part in args.parts:
        if missing := [f"--{name}" for name in NEEDS[part] if getattr(args, name) is None]:
            parser.error(f"the part {part} needs {' and '.join(missing)}")
    for part in args.parts:
        text = import_module(f"uncertainty_parts.{part}").run(Bench(args))
        show("uncertainty", part, text, [hardware(describe_environment())], args)


if __name__ == "__main__":
    main()
