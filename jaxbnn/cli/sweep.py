"""``jaxbnn sweep``: run the rate protocol and print the exponents."""

import argparse
import dataclasses
import re
from pathlib import Path

from jaxbnn.cli.common import add_time_argument
from jaxbnn.study.plan import DEFAULT, QUICK, WHOLE, Plan, Shard
from jaxbnn.support.checks import whole_number

SOME_FITS_FAILED = 1
MOST_WORKERS = 1000  # SLURM's default limit on an array.
ON_STOPPING = "Finished cells are kept, and running ones saved; run the same command to continue."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--quick", action="store_true", help="a short trial run; other options override its values"
    )
    for name, meaning in [
        (
            "functions",
            "true functions: built-in names, random ones such as dense_s0.5, sparse_s1, "
            "anisotropic_s1x2_d10, additive_s1_d5, ridge_s1_d5 and composite_s1.5x1_d5, "
            "any of these after chance_ for a class's probability, or module:callable for your own",
        ),
        ("priors", "priors"),
        ("samplers", "samplers, each run with every prior"),
    ]:
        parser.add_argument(f"--{name}", nargs="+", metavar="NAME", help=_help(meaning, name))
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
        "--paper-sizes",
        nargs=2,
        type=float,
        metavar=("S", "P"),
        help="use the paper's network and prior for this Besov space; a draw takes 20 MB or more",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="folder for the results (default: results/sweep; with --quick: results/quick)",
    )
    add_time_argument(parser)
    group = parser.add_argument_group("many jobs", "All must see the same --out.")
    group.add_argument(
        "--executor",
        type=str.lower,
        choices=["serial", "local", "slurm"],
        default="serial",
        help="run the cells in this process, in worker processes, or as a SLURM job array",
    )
    group.add_argument(
        "--workers",
        type=int,
        metavar="K",
        help="the executor's jobs (default: up to 4 a GPU, or 2 to 8 on a CPU; on SLURM, 16)",
    )
    group.add_argument(
        "--slurm",
        nargs="+",
        action="extend",
        type=_sbatch_option,
        default=[],
        metavar="NAME=VALUE",
        help="options of sbatch, such as partition=gpu gpus=1 time=2:00:00",
    )
    group.add_argument(
        "--shard",
        type=_shard,
        default=WHOLE,
        metavar="I/K",
        help="run only the I-th of K shares, counted from 0 or from 1. The last to end reports",
    )


def run(args: argparse.Namespace) -> int:
    plan = plan_from_arguments(args)
    folder = args.out or Path("results", "quick" if args.quick else "sweep")
    _check_jobs(args)

    from jaxbnn.study.cells import share
    from jaxbnn.study.sweep import REPORT_NAME, run_sweep
    from jaxbnn.study.tables import exponents_as_text

    if args.executor == "serial":
        outcome = run_sweep(plan, folder, args.shard, args.deadline)
    else:
        from jaxbnn.study.jobs import run_jobs

        slurm = dict(args.slurm) if args.executor == "slurm" else None
        outcome = run_jobs(plan, folder, args.workers, slurm, args.deadline)

    if outcome.missing:
        print(f"{outcome.missing} cell(s) of other shards are still to come.")
    else:
        print(exponents_as_text(outcome))
    if outcome.failures:
        print("\nFailed, and left out of the exponents; the next run tries them again:")
        for cell, reason in outcome.failures:
            print(f"  {cell}: {reason}")
    if not outcome.missing:
        print(f"\nReport: {(folder / REPORT_NAME).resolve()}")
    own = set(map(str, share(outcome.cells, args.shard)))
    return SOME_FITS_FAILED if any(str(cell) in own for cell, _ in outcome.failures) else 0


def plan_from_arguments(args: argparse.Namespace) -> Plan:
    options = {field.name: getattr(args, field.name) for field in dataclasses.fields(Plan)}
    given = {name: value for name, value in options.items() if value is not None}
    return dataclasses.replace(QUICK if args.quick else DEFAULT, **given)


def _check_jobs(args: argparse.Namespace) -> None:
    if args.workers is not None:
        whole_number("--workers", args.workers, 1, MOST_WORKERS)
        if args.executor == "serial":
            raise ValueError("--workers needs --executor local or slurm.")
    if args.slurm and args.executor != "slurm":
        raise ValueError("--slurm needs --executor slurm.")
    if args.shard != WHOLE and args.executor != "serial":
        raise ValueError("An executor makes its own shards. Give --shard or --executor, not both.")


def _shard(text: str) -> Shard:
    found = re.fullmatch(r"\s*([0-9]+)\s*/\s*([0-9]+)\s*", text)
    if not found or not max(int(found[1]), 1) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"give I/K with I up to K, such as 0/4, not {text!r}")
    return Shard(int(found[1]) % int(found[2]), int(found[2]))


def _sbatch_option(text: str) -> tuple[str, str | bool]:
    # A line break would end the #SBATCH comment, and the rest would be run.
    found = re.fullmatch(r"([a-z][a-z_-]*)(?:=(.+))?", text)
    if not found or not text.isprintable():
        raise argparse.ArgumentTypeError(f"give NAME=VALUE, such as partition=gpu, not {text!r}")
    return found[1], found[2] or True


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
