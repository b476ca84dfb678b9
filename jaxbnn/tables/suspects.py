"""Numbers that are not the measurements they seem: rounding errors, and marks for gaps."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables.messages import listed, quoted, rows_of

ROUNDING_STEPS = {np.float32: 4, np.float64: 4096}  # Long sums are taken in float64.
MOST_MARKS = 3  # At either end, as in 97, 98 and 99.
NEIGHBOURS = 20


def without_rounding(values: NDArray) -> NDArray:
    """The values, made equal if they differ only by rounding. Standardising would inflate that."""
    known = values[~np.isnan(values)]
    if not len(known) or known.min() == known.max():
        return values
    size, half_range = abs(known).max(), known.max() / 2 - known.min() / 2
    with np.errstate(over="ignore"):
        dtype = np.float32 if (known.astype(np.float32) == known).all() else np.float64
    tolerance = ROUNDING_STEPS[dtype] * float(np.finfo(dtype).eps)
    are_exact = size < 2**53 and (known % 1 == 0).all()
    # What is left of 0.1 + 0.2 - 0.3 has a few bits. A small measurement has all 53.
    bits = ROUNDING_STEPS[np.float64]
    are_residue = size < bits * np.finfo(float).eps and not (np.frexp(known)[0] * bits % 1).any()
    with np.errstate(over="ignore"):  # As when a table of float32 is joined to one of float64.
        single = np.float32(known[0])
    are_twins = not are_exact and np.isin(known, [float(single), float(str(single))]).all()
    if are_residue or are_twins or (2 * half_range <= tolerance * size and not are_exact):
        return np.where(np.isnan(values), np.nan, np.quantile(known, 0.5, method="lower"))
    return values


def gap_marks(cells: pd.Series, values: NDArray) -> list[str]:
    """A warning about the likes of -200 and 9999, which many instruments write for a gap."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    marks = _apart(distinct, counts) + _apart(distinct[::-1], counts[::-1])
    if not marks:
        return []
    texts = [f"{mark:.7g}" for mark in marks]
    rows = rows_of(cells[np.isin(values, marks)])
    return [
        f"Column {quoted(cells.name)} has {listed(texts)} in {rows}, far from all its other "
        "values, and is fitted as it stands. If that marks a gap, replace it with NaN, or on the "
        f"command line pass --missing {' '.join(texts)}"
    ]


def _apart(ordered: NDArray, counts: NDArray) -> list[float]:
    """The first few values, if they look like marks and lie further off than the next ones span."""
    for end in range(min(MOST_MARKS, len(ordered) - 2), 0, -1):
        marks, rest = ordered[:end], ordered[end:]
        gap, near = abs(rest[0] / 2 - marks[-1] / 2), abs(rest[:NEIGHBOURS][-1] / 2 - rest[0] / 2)
        is_sign = (marks < 0) & (rest.min() >= 0) & (len(rest) > 2)
        is_nines = [bool(re.fullmatch(r"-?9[9.]*[789]", f"{mark:.7g}")) for mark in marks]
        is_far = (counts[:end] > 1) & (gap > rest.max() / 2 - rest.min() / 2)
        # A few values are a setting's levels, and a zero means none of something.
        is_far &= (len(rest) > NEIGHBOURS / 2) & (marks != 0)
        if gap > near and (is_sign | is_nines | is_far).all():
            return marks.tolist()
    return []
