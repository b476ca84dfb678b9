"""A table's columns, and how they become the network's inputs."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn import checks
from jaxbnn.tables import names
from jaxbnn.tables.columns import BY_KIND, Category, Column, Number, Unused
from jaxbnn.tables.messages import listed, quoted


@dataclass(frozen=True)
class Encoding:
    """Columns are matched by name if `is_named`; otherwise they are an array's, all numbers."""

    columns: tuple[Column, ...]
    is_named: bool = True
    target: str = "y"

    @classmethod
    def of_array(cls, width: int) -> Self:
        return cls(tuple(Number(f"x{position}") for position in range(width)), is_named=False)

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        parts = [dict(part) for part in description["columns"]]
        columns = tuple(BY_KIND[part.pop("kind")](**part) for part in parts)
        return cls(columns, description["is_named"], description["target"])

    def describe(self) -> dict[str, Any]:
        """The encoding as plain JSON values."""
        columns = [{"kind": column.kind, **asdict(column)} for column in self.columns]
        return {"columns": columns, "is_named": self.is_named, "target": self.target}

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if not isinstance(column, Unused)]

    @property
    def sources(self) -> NDArray:
        """For each input, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    def read(self, x: Any) -> tuple[NDArray, list[str]]:
        """The (rows, used columns) codes of a table or an array, and warnings."""
        if not self.is_named:
            return checks.input_matrix(x, len(self.columns)), []
        found = names.select(self._as_table(x), [column.name for column in self.used])
        codes = [column.read(cells) for column, cells in zip(self.used, found, strict=True)]
        notes = [c.surprise(*pair) for c, *pair in zip(self.used, found, codes, strict=True)]
        return np.column_stack(codes), [note for note in notes if note]

    def expand(self, codes: NDArray) -> NDArray:
        """The network's (rows, inputs), before standardising."""
        if not self.is_named:
            return codes
        return np.hstack([c.expand(part) for c, part in zip(self.used, codes.T, strict=True)])

    def restore(self, codes: NDArray) -> pd.DataFrame:
        """A table of the used columns that reads as these codes."""
        pairs = zip(self.used, codes.T, strict=True)
        return pd.DataFrame({column.name: column.restore(part) for column, part in pairs})

    def _as_table(self, x: Any) -> pd.DataFrame:
        labels = [column.name for column in self.columns]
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
            if are_codes and np.isnan(column.read(cells.dropna())).any():
                raise ValueError(
                    f"x has numbers for {quoted(column.name)}, which holds categories. "
                    "Pass a DataFrame with the categories' names."
                )
        return table
