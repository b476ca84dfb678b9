"""Print a benchmark's sections, and with --publish write them into benchmarks/reports.

A report's measured sections lie between markers. The text around them gives methods and causes.
"""

import argparse
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from jaxbnn.support.storage import write_atomically

REPORTS = Path(__file__).parent / "reports"


def add_publish_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--publish", action="store_true", help="replace these results in benchmarks/reports"
    )


def hardware(environment: dict[str, str]) -> str:
    """One line, from the answer of `jaxbnn.engine.environment.describe_environment`."""
    facts = "processor", "system", "JAX devices", "Python", "libraries"
    return "{}, {}; JAX devices: {}; Python {}, {}".format(*(environment[fact] for fact in facts))


def show(report: str, part: str, text: str, machines: Iterable[str], args: argparse.Namespace):
    """Figures that `text` links to lie in `args.out`."""
    text += "\n\n" + " ".join(f"*Measured on {own}.*" for own in dict.fromkeys(machines))
    print(f"{text}\n", flush=True)
    if not args.publish:
        return
    path, opening = REPORTS / f"{report}.md", f"<!-- measured: {part} -->\n"
    before, rest = path.read_text("utf-8").split(opening)
    after = rest[rest.index("<!-- end -->") :]
    for figure in re.findall(r"!\[.*\]\((.+)\)", text):
        shutil.copy(args.out / figure, REPORTS)
    write_atomically(path, f"{before}{opening}{text}\n{after}".encode())
