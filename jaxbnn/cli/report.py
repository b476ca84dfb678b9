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
    parser.add_argument("--overwrite", action="store_true", help="replace the file given as --out")
    common.add_file_arguments(parser)


def run(args: argparse.Namespace) -> int:
    posterior = common.load_posterior(args.folder)
    is_ours = args.out is None and args.folder.is_dir()
    default = args.folder / common.REPORT_NAME if is_ours else Path(f"{args.folder}.html")
    path = args.out or default
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give a file's name as --out.")
    replaces = path.exists()
    if replaces and not (is_ours or args.overwrite):
        raise ValueError(f"{path} exists. Give another --out, or pass --overwrite.")

    from jaxbnn.report.page import render_page
    from jaxbnn.storage import write_atomically
    from jaxbnn.tables.reading import read_new_file

    test = None
    if args.test:
        dialect = common.dialect(args, posterior)
        test, _, notes = read_new_file(args.test, posterior.encoding, dialect, with_target=True)
        common.warn(notes)
    common.tell("Drawing the report.")
    with common.plain_warnings():
        write_atomically(path, render_page(posterior, test).encode())
    if replaces:
        common.tell("Replaced the earlier report.")
    print(f"Report: {path.resolve()}")
    return 0
