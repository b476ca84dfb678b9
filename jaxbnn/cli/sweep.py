"""``jaxbnn sweep``: run the rate protocol and print the exponents."""

import argparse
import dataclasses
import sys
from pathlib import Path

from jaxbnn.cli.common import INTERRUPTED, enable_compilation_cache
from jaxbnn.study.plan import DEFAULT, QUICK, Plan

SOME_FITS_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--quick", action="store_true", help="a short trial run; other options override its values"
    )
    parser.add_argument(
        "--functions",
        nargs="+",
        metavar="NAME",
        help=_help("true functions: built-in names, or module:callable for your own", "functions"),
    )
    parser.add_argument("--priors", nargs="+", metavar="NAME", help=_help("priors", "priors"))
    parser.add_argument(
        "--samplers",
        nargs="+",
        metavar="NAME",
        help=_help("samplers, each run with every prior", "samplers"),
    )
    parser.add_argument(
        "--n", dest="sizes", nargs="+", type=int, metavar="N", help=_help("sample sizes", "sizes")
    )
    for name, meaning in [
        ("seeds", "data sets for each function and size"),
        ("chains", "chains in each fit"),
        ("draws", "draws kept from each chain"),
        ("warmup", "warm-up steps"),
    ]:
        parser.add_argument(f"--{name}", type=int, metavar="K", help=_help(meaning, name))
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="folder for the results (default: results/sweep; with --quick: results/quick)",
    )


def run(args: argparse.Namespace) -> int:
    plan = plan_from_arguments(args)
    folder = args.out or Path("results", "quick" if args.quick else "sweep")
    try:
        from jaxbnn.study.sweep import REPORT_NAME, run_sweep
        from jaxbnn.study.tables import exponents_as_text

        enable_compilation_cache()
        outcome = run_sweep(plan, folder)
    except KeyboardInterrupt:
        print(
            f"Interrupted. Finished cells are kept in {folder}; run the same command to continue.",
            file=sys.stderr,
        )
        return INTERRUPTED

    print(exponents_as_text(outcome))
    if outcome.failures:
        print("\nFailed, and left out of the exponents; the next run tries them again:")
        for cell, reason in outcome.failures:
            print(f"  {cell}: {reason}")
    print(f"\nReport: {(folder / REPORT_NAME).resolve()}")
    return SOME_FITS_FAILED if outcome.failures else 0


def plan_from_arguments(args: argparse.Namespace) -> Plan:
    options = {field.name: getattr(args, field.name) for field in dataclasses.fields(Plan)}
    given = {name: value for name, value in options.items() if value is not None}
    return dataclasses.replace(QUICK if args.quick else DEFAULT, **given)


def _help(meaning: str, field: str) -> str:
    def show(plan: Plan) -> str:
        value = getattr(plan, field)
        if value is None:
            return "the sampler's own"
        return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    default, quick = show(DEFAULT), show(QUICK)
    if quick == default:
        return f"{meaning} (default: {default})"
    return f"{meaning} (default: {default}; with --quick: {quick})"
