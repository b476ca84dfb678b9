"""The target's column, of numbers or of classes, and the rows' weights."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.support import checks
from jaxbnn.tables import numbers, suspects
from jaxbnn.tables.columns import Number, span_of
from jaxbnn.tables.messages import first_cell, listed, quoted, rows_of
from jaxbnn.tables.names import Lookup, folded
from jaxbnn.tables.recognition import merge_spellings
from jaxbnn.tables.style import Style
from jaxbnn.tables.text import TRUTH_VALUES, as_text, is_filled, spelling

MOST_CLASSES = 64  # Each takes as long as a whole fit of two.
AS_CLASSES = "pass likelihood='classes', or on the command line --likelihood classes."
USUAL_WEIGHTS = 0.1, 10  # Their mean.


@dataclass(frozen=True)
class Labels:
    """Classes, all texts, all numbers or both truth values. A row's code is its class's place."""

    name: str
    classes: Sequence[Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))  # JSON gives a list.

    def read(self, cells: pd.Series, style: Style) -> NDArray:
        """NaN for a gap."""
        if type(self.classes[0]) in (int, float):
            values = pd.Series(Number(self.name).read(cells, style))
            is_gap, found = values.isna(), values.map({k: at for at, k in enumerate(self.classes)})
        else:
            text, lookup = as_text(cells), Lookup(map(spelling, self.classes), folded)
            found = text.map({own: lookup.find(own) for own in text.unique()})
            is_gap = ~is_filled(text)
        codes = found.to_numpy(float)
        if (is_unknown := np.isnan(codes) & ~is_gap.to_numpy()).any():
            raise ValueError(
                f"{first_cell(cells[is_unknown])}, a class that no training row has. Leave such "
                f"rows out, or fit again with some. The classes: {self.listed}."
            )
        return codes

    def parse(self, cells: pd.Series, style: Style) -> tuple[NDArray, Self]:
        return self.read(cells, style), self

    def restore(self, codes: NDArray) -> NDArray:
        return np.array(self.classes)[codes.astype(int)]

    @property
    def listed(self) -> str:
        return listed([quoted(own) for own in self.classes], 10)


Target = Number | Labels


def as_cells(y: Any, index: pd.Index) -> pd.Series:
    """A target for each of these rows. One that is no series must be labels, or finite."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(y, pd.Categorical | pd.Index):
        y = pd.Series(y, index if len(y) == len(index) else None)
    if not isinstance(y, pd.Series):
        with suppress(ValueError):  # A ragged list gets its message below.
            array = np.asarray(y)
            if array.dtype.kind in "bOUT" and array.ndim and array.size == len(array):
                array = np.asarray(y, object).ravel()  # NumPy would spell a gap "nan".
                y = pd.Series(array, index if len(array) == len(index) else None).infer_objects()
    if not isinstance(y, pd.Series):
        y = pd.Series(checks.target_vector(y, len(index)), index)
    checks.target_vector(np.zeros(len(y)), len(index))
    return y.rename("y" if y.name is None else y.name)


def recognise(cells: pd.Series, style: Style, as_classes: bool | None) -> tuple[Target, list[str]]:
    """What these training cells hold, and warnings. `as_classes` is None unless the user chose."""
    number = Number(str(cells.name))
    if as_classes is False or not (as_classes or holds_classes(cells, style)):
        return number, []
    notes: list[str] = []
    if isinstance(cells.dtype, pd.CategoricalDtype):
        found = cells.cat.remove_unused_categories().cat.categories.tolist()
        classes = [own for own in found if spelling(own)]
    elif pd.api.types.infer_dtype(cells) == "boolean":
        classes = sorted(set(map(bool, cells.dropna())))
    elif _is_numbers(cells, style):
        values = np.unique(number.read(cells, style))
        classes = [int(own) if own % 1 == 0 else float(own) for own in values[~np.isnan(values)]]
    else:
        classes, notes = _texts(as_text(cells))
    if not ({type(own) for own in classes} <= {int, float} or set(map(type, classes)) == {bool}):
        classes = list(map(spelling, classes))
        if twins := [own for own, count in Counter(classes).items() if count > 1]:
            raise ValueError(f"Several classes are spelt {quoted(twins[0])}. Merge or rename them.")
    labels = Labels(number.name, classes)
    if not 2 <= len(classes) <= MOST_CLASSES:
        held = f"only one class, {labels.listed}" if classes else "no values"
        held = f"{len(classes):,} classes" if len(classes) > 1 else held
        raise ValueError(
            f"The target {quoted(number.name)} has {held}, and a fit takes 2 to {MOST_CLASSES}."
        )
    return labels, notes


def holds_classes(cells: pd.Series, style: Style) -> bool:
    """Numbers never do unasked, not even with a stray text among them."""
    if isinstance(cells.dtype, pd.CategoricalDtype) or pd.api.types.infer_dtype(cells) == "boolean":
        return True
    if cells.dtype.kind != "O" or _is_numbers(cells, style):
        return False
    text = as_text(cells)
    return not numbers.resembles_number(text[is_filled(text)]).mean() >= 0.5


def read(target: Target, y: Any, rows: int, style: Style) -> tuple[NDArray, Target]:
    """A finite vector, and the column as it was written. A series may hold its numbers as text."""
    if isinstance(target, Labels) and not isinstance(y, pd.Series):
        y = as_cells(y, pd.RangeIndex(rows))
    if isinstance(y, pd.Series):
        cells = y.rename(target.name if y.name is None else y.name)
        y, target = parse(target, cells, style)
        if np.isnan(y).any():
            raise ValueError(
                f"The target {quoted(cells.name)} has no value (NaN) in "
                f"{rows_of(cells[np.isnan(y)])}. Drop those rows or fill the values in."
            )
    return checks.target_vector(y, rows), target


def parse(target: Target, cells: pd.Series, style: Style) -> tuple[NDArray, Target]:
    try:
        return target.parse(cells, style)
    except ValueError as error:
        if isinstance(target, Labels) or cells.nunique() > MOST_CLASSES:
            raise
        raise ValueError(f"{error} If the target holds classes, {AS_CLASSES}") from None


def read_training(
    cells: pd.Series, style: Style, as_classes: bool | None
) -> tuple[Target, NDArray, list[str]]:
    target, notes = recognise(cells, style, as_classes)
    y, target = read(target, cells, len(cells), style)
    if isinstance(target, Labels):
        return target, y, notes
    y = suspects.without_rounding(y)
    if as_classes is None and len(np.unique(y)) == 2 < len(y) / 4:
        notes.append(
            f"The target {quoted(cells.name)} has only two values, and is fitted as numbers with "
            f"noise. For probabilities, {AS_CLASSES}"
        )
    return replace(target, span=span_of(y)), y, notes + suspects.gap_marks(cells, y)


def read_weights(weights: Any, rows: int, style: Style) -> tuple[NDArray, list[str]]:
    """How often each row counts, and warnings."""
    weights = weights if isinstance(weights, pd.Series) else np.asarray(weights)
    if np.ndim(weights) != 1 or len(weights) != rows:
        raise ValueError(
            f"sample_weight has shape {np.shape(weights)}, and there are {rows} rows. Give one "
            "weight for each row."
        )
    cells = pd.Series(weights)
    cells = cells.rename("sample_weight" if cells.name is None else cells.name)
    values = Number(str(cells.name)).read(cells, style)
    if (is_bad := ~(values >= 0)).any():
        raise ValueError(
            f"{first_cell(cells[is_bad])}. A weight says how often its row counts, so give each "
            "row one that is not negative."
        )
    if not values.any():
        raise ValueError("Every weight is zero, which leaves no row to fit.")
    mean = values[values > 0].mean()
    note = (
        f"The weights average {mean:.3g}, so each row counts as that many observations. If they "
        "only say how rows compare, as a survey's do, divide them by their mean."
    )
    return values, [note] * (not USUAL_WEIGHTS[0] <= mean <= USUAL_WEIGHTS[1])


def _is_numbers(cells: pd.Series, style: Style) -> bool:
    with suppress(ValueError):
        Number(str(cells.name)).read(cells, style)
        return True
    return False


def _texts(text: pd.Series) -> tuple[list[str], list[str]]:
    """Among truth values "NA" is a gap. Among other texts it may be North America."""
    text, notes = merge_spellings(text[text != ""])
    is_mark = ~is_filled(text)
    if text[~is_mark].str.lower().isin(TRUTH_VALUES).all() and text[~is_mark].nunique() > 1:
        text = text[~is_mark]
    elif marks := [own for own in text[is_mark].unique() if own.lower() != "none"]:
        notes.append(
            f"The target {quoted(text.name)} has {listed([quoted(own) for own in marks])}, which "
            "counts as a class. If that marks a gap, leave those rows out, or on the command line "
            "name it after --missing."
        )
    return sorted(text.unique(), key=lambda own: (folded(own), own)), notes
