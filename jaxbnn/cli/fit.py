"""``jaxbnn fit``: from a file to a folder with the posterior."""

import argparse
import shlex
import sys
import warnings
from pathlib import Path

from jaxbnn.cli import common, distributed

FIT_OPTIONS = (
    "prior",
    "sampler",
    "likelihood",
    "noise",
    "chains",
    "draws",
    "warmup",
    "mc_error",
    "seed",
    "split",
)
NO_USABLE_CHAIN = 1
ON_STOPPING = "Run the same command to continue."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, help="a CSV, Excel or Parquet file, or - for standard input"
    )
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="folder for the fit")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace a different fit in DIR, once this one has ended",
    )
    parser.add_argument(
        "--weight", metavar="COLUMN", help="how often each row counts: 2 is twice, and 0 not at all"
    )
    common.add_time_argument(parser)
    for name, meaning in [
        ("ignore", "columns to leave out"),
        ("categorical", "columns to read as categories, exactly as spelt"),
    ]:
        parser.add_argument(
            f"--{name}", nargs="+", action="extend", default=[], metavar="COLUMN", help=meaning
        )
    group = parser.add_argument_group("the model")
    group.add_argument("--prior", metavar="NAME", help="such as atoms or mixture (default: auto)")
    group.add_argument("--sampler", metavar="NAME", help="such as nuts, svi or map (default: auto)")
    group.add_argument(
        "--likelihood", metavar="NAME", help="robust, normal, classes or count (default: auto)"
    )
    group.add_argument(
        "--noise", type=float, metavar="SD", help="the noise's standard deviation, if known"
    )
    for name, meaning in [
        ("chains", "independently started chains"),
        ("draws", "draws kept from each chain"),
        ("warmup", "steps before the first draw"),
        ("seed", "the same seed gives the same fit (default: 0)"),
    ]:
        group.add_argument(f"--{name}", type=int, metavar="K", help=meaning)
    group.add_argument(
        "--mc-error",
        type=float,
        metavar="E",
        help="sample until the mean is this sure, in posterior standard deviations",
    )
    group.add_argument(
        "--start", type=Path, metavar="FIT", help="continue from this fit of fewer rows"
    )
    distributed.add_arguments(parser)
    common.add_file_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from jaxbnn.cli import fit_folder
    from jaxbnn.tables.reading import read_training_file

    fit_folder.check(args.out, args.overwrite)
    distributed.check(args)
    as_classes = True if (args.likelihood or "").strip().lower() == "classes" else None
    x, y, notes = read_training_file(
        args.data, args.target, common.dialect(args), args.ignore, args.categorical, as_classes
    )
    weights = None
    if args.weight:
        (weights,) = x.select([args.weight])
        x = x._replace(cells=x.cells.drop(columns=weights.name))
    common.tell(f"Fitting {y.name!r} from {x.cells.shape[1]:,} column(s) and {len(y):,} row(s).")
    common.warn(notes)

    from jaxbnn import SamplingError, SamplingWarning, fit, load
    from jaxbnn.engine import processes
    from jaxbnn.engine.checkpoint import Checkpoint, OtherFitError

    distributed.join(args)
    options = {name: value for name in FIT_OPTIONS if (value := getattr(args, name)) is not None}
    if args.start:
        options["start"] = load(args.start)
    checkpoint = Checkpoint(
        args.out / fit_folder.CHECKPOINT_NAME, deadline=args.deadline, replaces=args.overwrite
    )
    try:
        with common.plain_warnings():
            # A terminal is about to show them in the summary.
            warnings.simplefilter("ignore" if sys.stdout.isatty() else "always", SamplingWarning)
            posterior = fit(
                x, y, sample_weight=weights, **options, progress=True, checkpoint=checkpoint
            )
    except OtherFitError as error:
        raise ValueError(f"{str(error).removesuffix('.')}, or pass --overwrite.") from None
    except SamplingError as error:
        common.tell(f"jaxbnn fit: error: {error}")
        return NO_USABLE_CHAIN
    if processes.is_lead():
        with checkpoint.locked():
            fit_folder.save(posterior, args.out, args.overwrite)
            checkpoint.settle()
        quoted = shlex.quote(str(args.out))
        print(posterior.summary())
        print(f"\nSaved in {quoted}. Next:")
        print(f"  jaxbnn report {quoted}\n  jaxbnn predict {quoted} NEW.csv")
    return 0
