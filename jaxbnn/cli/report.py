"""``jaxbnn report``: one HTML page on a fit."""

import argparse
from pathlib import Path

from jaxbnn.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_folder_argument(parser)
    parser.add_argument(
        "--test", type=Path, metavar="FILE", help="rows that the fit has not seen, to judge it on"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help=f"the page (default: DIR/{common.REPORT_NAME})"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace whatever has the page's name"
    )
    common.add_file_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from jaxbnn.cli.fit_folder import own_files

    posterior = common.load_posterior(args.folder)
    files = own_files(args.folder) if args.out is None and args.folder.is_dir() else None
    path = args.out or (args.folder / common.REPORT_NAME if files else Path(f"{args.folder}.html"))
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give a file's name as --out.")
    replaces, remedy = path.exists(), "Give another --out, or pass --overwrite."
    if replaces and not args.overwrite:
        if not files:
            raise ValueError(f"{path} exists. {remedy}")
        files.check(path.name, remedy)
    if not (args.test or posterior.has_training_rows):
        raise ValueError(
            f"{args.folder} holds no training rows. Give rows to judge it on with --test, or give "
            "the whole folder of jaxbnn fit, or save the posterior with training_data=True."
        )

    from jaxbnn.report.page import render_page
    from jaxbnn.support.storage import write_atomically
    from jaxbnn.tables.reading import read_test_file

    test = None
    if args.test:
        test, notes = read_test_file(args.test, posterior.encoding, common.dialect(args))
        common.warn(notes)
    common.tell("Drawing the report.")
    with common.plain_warnings():
        page = render_page(posterior, test).encode()
    if files:
        files.write(path.name, page)
    else:
        write_atomically(path, page)
    if replaces:
        common.tell("Replaced the earlier report.")
    print(f"Report: {path.resolve()}")
    return 0
