"""``jaxbnn fit``: from a file to a folder with the posterior."""

import argparse
import os
import shlex
import sys
import warnings
from pathlib import Path

from jaxbnn.cli import common

FIT_OPTIONS = ("prior", "sampler", "noise", "chains", "draws", "warmup", "seed")
NO_USABLE_CHAIN = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a CSV, TSV or Parquet file with a header")
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="folder for the fit")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier fit in DIR")
    for name, meaning in [
        ("ignore", "columns to leave out"),
        ("categorical", "columns to read as categories, exactly as spelt"),
    ]:
        parser.add_argument(
            f"--{name}", nargs="+", action="extend", default=[], metavar="COLUMN", help=meaning
        )
    group = parser.add_argument_group("the model")
    group.add_argument("--prior", metavar="NAME", help="such as atoms or mixture (default: auto)")
    group.add_argument("--sampler", metavar="NAME", help="such as sghmc or nuts (default: auto)")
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
    common.add_file_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from jaxbnn.tables.reading import read_training_file

    _check_folder(args.out, args.overwrite)
    x, y, date_order, notes = read_training_file(
        args.data, args.target, common.dialect(args), args.ignore, args.categorical
    )
    common.tell(f"Fitting {y.name!r} from {x.shape[1]:,} column(s) and {len(x):,} row(s).")
    common.warn(notes)

    from jaxbnn import SamplingError, SamplingWarning, fit

    common.enable_compilation_cache()
    options = {name: value for name in FIT_OPTIONS if (value := getattr(args, name)) is not None}
    try:
        with common.plain_warnings() as more_notes:
            # A terminal is about to show them in the summary.
            warnings.simplefilter("ignore" if sys.stdout.isatty() else "always", SamplingWarning)
            posterior = fit(x, y, **options)
    except SamplingError as error:
        common.tell(f"jaxbnn fit: error: {error}")
        return NO_USABLE_CHAIN
    source = {"file": args.data.name, "dates": date_order, "notes": notes + more_notes}
    posterior.settings["source"] = source

    _check_folder(args.out, args.overwrite)  # Another fit may have ended meanwhile.
    posterior.save(args.out / common.POSTERIOR_NAME)
    (args.out / common.REPORT_NAME).unlink(missing_ok=True)  # It describes the replaced fit.
    folder = shlex.quote(str(args.out))
    print(posterior.summary())
    print(f"\nSaved in {folder}. Next:")
    print(f"  jaxbnn report {folder}\n  jaxbnn predict {folder} NEW.csv")
    return 0


def _check_folder(folder: Path, overwrite: bool) -> None:
    """Fail before the fit's time is spent."""
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ValueError(f"{existing} is not a folder that can be written to. Give another --out.")
    for name in (common.POSTERIOR_NAME, common.REPORT_NAME):
        if (folder / name).exists() and not overwrite:
            raise ValueError(
                f"{folder} already holds {name}. Give another --out, or pass --overwrite."
            )
