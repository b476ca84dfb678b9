"""A table's columns, and how they become the network's inputs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.support import checks
from jaxbnn.tables import targets
from jaxbnn.tables.columns import BY_KIND, Category, Column, Date, Number, Unused
from jaxbnn.tables.frames import Table, native
from jaxbnn.tables.messages import listed, quoted
from jaxbnn.tables.style import Style
from jaxbnn.tables.targets import Labels, Target


@dataclass(frozen=True)
class Encoding:
    """Columns are matched by name if `is_named`; otherwise they are an array's, all numbers."""

    columns: tuple[Column, ...]
    is_named: bool = True
    target: Target = field(default_factory=lambda: Number("y"))
    missing: tuple[str, ...] = ()  # The marks that were declared to be gaps.

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        parts = [dict(part) for part in description["columns"]]
        columns = tuple(BY_KIND[part.pop("kind")](**part) for part in parts)
        target = (Labels if "classes" in description["target"] else Number)(**description["target"])
        return cls(columns, description["is_named"], target, tuple(description["missing"]))

    def describe(self) -> dict[str, Any]:
        """The encoding as plain JSON values."""
        columns = [{"kind": column.kind, **asdict(column)} for column in self.columns]
        return asdict(replace(self, columns=())) | {"columns": columns}

    def without_rare_values(self) -> Self:
        return replace(self, columns=tuple(own.without_rare_values() for own in self.columns))

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if not isinstance(column, Unused)]

    @property
    def sources(self) -> NDArray:
        """For each input, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @property
    def pooled(self) -> list[Category]:
        """The columns with too many levels for an indicator each."""
        return [own for own in self.columns if isinstance(own, Category) and own.is_pooled]

    def with_effects(self, sizes: Sequence[int]) -> Self:
        """With so many effects for each of those, unless there are no `sizes`."""
        pairs = zip(self.pooled, sizes, strict=bool(sizes))
        changed = {own.name: replace(own, effects=size) for own, size in pairs}
        return replace(self, columns=tuple(changed.get(own.name, own) for own in self.columns))

    def slots(self, codes: NDArray) -> dict[str, NDArray]:
        """For each column that has effects, the rows' places in the run of all effects."""
        xp, found, first = codes.__array_namespace__(), {}, 0
        for column, own in zip(self.used, codes.T, strict=True):
            if isinstance(column, Category) and column.effects:
                found[column.name] = first + xp.fmin(own, column.effects - 1).astype(int)
                first += column.effects
        return found

    def plus_effects(self, f: Any, effects: Any, codes: NDArray) -> Any:
        """(..., rows) values of f, with the rows' own of any (..., slots) effects."""
        return sum((effects[..., own] for own in self.slots(codes).values()), f)

    def merged_levels(self) -> list[str]:
        """Warnings."""
        return [
            f"Column {quoted(own.name)} has {own.count:,} categories. The commonest "
            f"{own.told_apart:,} are told apart, and the others count as one."
            for own in self.pooled
            if own.told_apart < own.count - 1
        ]

    def read(self, x: Any) -> tuple[NDArray, list[str]]:
        """The (rows, used columns) codes of a table or an array, and warnings."""
        table = self._as_table(native(x))
        found = table.select([column.name for column in self.used])
        codes = [c.read(cells, table.style) for c, cells in zip(self.used, found, strict=True)]
        notes = [c.surprises(*pair) for c, *pair in zip(self.used, found, codes, strict=True)]
        return np.column_stack(codes), [note for own in notes for note in own]

    def read_targets(self, y: Any, rows: int) -> NDArray[np.float64]:
        """A finite vector of new targets, or of their classes' codes."""
        return targets.read(self.target, native(y), rows, Style())[0]

    def expand(self, codes: NDArray) -> NDArray:
        """The network's (rows, inputs), before standardising."""
        parts = [c.expand(part) for c, part in zip(self.used, codes.T, strict=True)]
        return codes.__array_namespace__().hstack(parts)

    def unknown(self, codes: NDArray) -> NDArray[np.bool_]:
        """(rows, inputs): those of cells that need a column's `stand_ins`."""
        is_unknown = np.isnan(codes) & [bool(column.stand_ins) for column in self.used]
        return np.repeat(is_unknown, [column.width for column in self.used], axis=1)

    def restore(self, codes: NDArray) -> pd.DataFrame:
        """A table of the used columns that reads as these codes."""
        pairs = zip(self.used, codes.T, strict=True)
        return pd.DataFrame({column.name: column.restore(part) for column, part in pairs})

    def _as_table(self, x: Any) -> Table:
        table = (x if isinstance(x, Table) else Table.of(self._as_frame(x))).also_missing(
            self.missing
        )
        marks = {own.decimal for own in self.columns if isinstance(own, Number)} - {None}
        orders = {own.order for own in self.columns if isinstance(own, Date)} - {None}
        if len(marks) > 1 or len(orders) > 1:  # Then one column says nothing of another.
            return table._replace(style=Style(table.style.dialect))
        return table

    def _as_frame(self, x: Any) -> pd.DataFrame:
        labels = [column.name for column in self.columns]
        if not self.is_named:
            values = checks.input_matrix(x, len(labels), allows_gaps=True)
            return pd.DataFrame(values, columns=labels, copy=False)
        if isinstance(x, pd.Series):
            is_one_row = len(labels) > 1 or list(x.index) == labels
            return x.to_frame().T if is_one_row else x.to_frame(labels[0])
        if isinstance(x, pd.DataFrame):
            return x
        array = x if isinstance(x, np.ndarray) else np.asarray(x, object)
        array = array[:, None] if array.ndim == 1 and len(labels) == 1 else array
        if array.shape[1:] != (len(labels),):
            raise ValueError(
                f"x has shape {array.shape}. Pass a DataFrame, or an array of shape (rows, "
                f"{len(labels)}), even for a single row, with these columns in order: "
                f"{listed([quoted(label) for label in labels], 20)}."
            )
        table = pd.DataFrame(array, columns=labels).infer_objects()
        for column in self.used:
            cells = table[column.name]
            # They could be any coding of the categories.
            are_codes = isinstance(column, Category) and cells.dtype.kind in "iuf"
            if are_codes and np.isnan(column.read(cells.dropna(), Style())).any():
                raise ValueError(
                    f"x has numbers for {quoted(column.name)}, which holds categories. "
                    "Pass a DataFrame with the categories' names."
                )
        return table
