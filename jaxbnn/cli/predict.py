"""``jaxbnn predict``: one line of CSV for each row of a file."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from jaxbnn.cli import common

if TYPE_CHECKING:
    import pandas as pd

    from jaxbnn.posterior.posterior import Posterior
    from jaxbnn.tables.frames import Table

FORMULA_STARTS = ("=", "+", "-", "@")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_folder_argument(parser)
    parser.add_argument(
        "data", type=Path, help="new rows, with the training file's column names, or -"
    )
    parser.add_argument(
        "--level", type=float, default=0.9, help="the interval's probability (default: 0.9)"
    )
    parser.add_argument(
        "--of",
        choices=["y", "f"],
        default="y",
        help="an interval for a new observation y (default), or for its mean f. Classes get "
        "intervals only for f, their probabilities",
    )
    parser.add_argument(
        "--keep",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns to copy to the output, such as an identifier",
    )
    common.add_file_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import pandas as pd

    from jaxbnn.tables.names import select
    from jaxbnn.tables.reading import read_new_file
    from jaxbnn.tables.targets import Labels

    posterior = common.load_posterior(args.folder)
    x, notes = read_new_file(args.data, posterior.encoding, common.dialect(args))
    kept = [_without_formulas(column) for column in select(x.cells, args.keep)]
    common.tell(f"Predicting {len(x.cells):,} row(s).")
    common.warn(notes)
    if posterior.summary().warnings:
        common.warn([f"From the fit: {' '.join(posterior.summary().warnings)}"])
    with common.plain_warnings():
        is_classes = isinstance(posterior.encoding.target, Labels)
        found = (_classes if is_classes else _numbers)(posterior, x, args).set_axis(x.cells.index)
    pd.concat([*kept, found], axis=1).to_csv(sys.stdout, index=False, lineterminator="\n")
    sys.stdout.flush()
    return 0


def _numbers(posterior: "Posterior", x: "Table", args: argparse.Namespace) -> "pd.DataFrame":
    import pandas as pd

    low, high = posterior.interval(x, args.level, args.of)
    if posterior.likelihood.is_discrete and args.of == "y":
        low, high = low.astype(int), high.astype(int)
    return pd.DataFrame({"mean": posterior.predict(x), "low": low, "high": high})


def _classes(posterior: "Posterior", x: "Table", args: argparse.Namespace) -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    classes, parts = posterior.classes, {"p": posterior.predict_proba(x)}
    if args.of == "f":
        low, high = posterior.interval(x, args.level)
        if low.ndim == 1:
            low, high = np.column_stack([1 - high, low]), np.column_stack([1 - low, high])
        parts |= {"low": low, "high": high}
    likeliest = _without_formulas(pd.Series(classes[parts["p"].argmax(axis=1)], name="label"))
    columns = {f"{k}({own})": parts[k][:, at] for k in parts for at, own in enumerate(classes)}
    return pd.DataFrame({"label": likeliest} | columns)


def _without_formulas(cells: "pd.Series") -> "pd.Series":
    """A leading apostrophe keeps a spreadsheet from running a text."""
    from jaxbnn.tables.numbers import Written
    from jaxbnn.tables.text import as_text

    text, name = as_text(cells), str(cells.name)
    safe = text.mask(text.str.startswith(FORMULA_STARTS) & ~Written(text).is_plain, "'" + text)
    return safe.rename(f"'{name}" if name.startswith(FORMULA_STARTS) else name)
