"""What several commands share: file options, the results folder and messages."""

import argparse
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

if TYPE_CHECKING:
    from jaxbnn.posterior import Posterior
    from jaxbnn.tables.reading import Dialect

POSTERIOR_NAME, REPORT_NAME = "posterior.safetensors", "report.html"
ROW_NUMBERS = "Rows are counted from 1 below the header, without blank ones."
INTERRUPTED = 130  # The shell's convention: 128 + SIGINT.


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file", "Needed only if a message asks for them.")
    group.add_argument("--separator", type=_separator, metavar="CHAR", help="such as ';' or tab")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    group.add_argument(
        "--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024"
    )
    group.add_argument(
        "--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)"
    )


def add_folder_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="the --out of jaxbnn fit, or a saved posterior"
    )


def dialect(args: argparse.Namespace, posterior: "Posterior | None" = None) -> "Dialect":
    """New rows keep the training file's order of day and month, unless they show another."""
    from jaxbnn.tables.reading import Dialect

    source = posterior.settings.get("source", {}) if posterior else {}
    return Dialect(args.separator, args.encoding, args.decimal, args.dates or source.get("dates"))


def load_posterior(folder: Path) -> "Posterior":
    path = folder / POSTERIOR_NAME if folder.is_dir() else folder
    if not path.is_file():
        raise ValueError(f"There is no fit in {folder}. Give the --out folder of jaxbnn fit.")
    from jaxbnn.posterior import load

    enable_compilation_cache()
    return load(path)


def tell(text: str) -> None:
    print(text, file=sys.stderr)


def warn(notes: Iterable[str]) -> None:
    for text in notes:
        tell(f"Warning: {text}")


@contextmanager
def plain_warnings() -> Iterator[list[str]]:
    """Show each warning once, as a line with no source code. Yield those about the data."""
    from jaxbnn.tables.messages import DataWarning

    about_data: list[str] = []
    shown: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *_: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            warn([str(message)])
            if category is DataWarning:
                about_data.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield about_data


def enable_compilation_cache() -> None:
    """Keep compiled samplers between runs, unless the user has set up JAX's cache themselves."""
    import jax

    configured = jax.config.values
    if configured["jax_compilation_cache_dir"] or not configured["jax_enable_compilation_cache"]:
        return
    # The cache only saves time, so a read-only home folder must not stop the command.
    with suppress(OSError):
        folder = platformdirs.user_cache_path("jaxbnn", ensure_exists=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
    if len(character) != 1:
        raise argparse.ArgumentTypeError(f"give one character, tab or space, not {text!r}")
    return character
