"""The files of a posterior and of its training rows, and the upgrade of older ones."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.custom_network import CustomNetwork, record_network
from jaxbnn.core.network import Network
from jaxbnn.support import storage
from jaxbnn.tables import dates
from jaxbnn.tables.columns import Column, Date, Number, Quantity, span_of
from jaxbnn.tables.encoding import Encoding

FORMAT, FORMAT_VERSION = "jaxbnn posterior", 3
ROWS_FORMAT, ROWS_VERSION = "jaxbnn training rows", 1
POSTERIOR_NAME, ROWS_NAME = "posterior.safetensors", "training-rows.safetensors"  # In a folder.


class Contents(NamedTuple):
    """What a posterior's file holds, in the newest version."""

    arrays: dict[str, NDArray]
    details: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a file, or from the folder of `jaxbnn fit` with the rows that lie there."""
        is_folder = (path / POSTERIOR_NAME).is_file()
        file = path / POSTERIOR_NAME if is_folder else path
        arrays, details = storage.read(file, FORMAT, FORMAT_VERSION)
        if is_folder and (path / ROWS_NAME).exists():
            rows, about = storage.read(path / ROWS_NAME, ROWS_FORMAT, ROWS_VERSION)
            if about["posterior"] == storage.header(file).get("checksum"):
                arrays, details = arrays | rows, details | {"encoding": about["encoding"]}
        return cls(arrays, details).upgraded(int(storage.header(file)["version"]))

    def upgraded(self, version: int) -> Self:
        if version == FORMAT_VERSION:
            return self
        encoding = _upgraded_encoding(self.arrays, self.details)
        marks = {"draws.theta": "weights", "draws.low": "atoms", "draws.dense_theta": "hybrid"}
        added = {
            "model": next((marks[name] for name in self.arrays if name in marks), None),
            "encoding": encoding.describe(),
            "settings": self.details["settings"] | {"likelihood": {"name": "normal"}},
        }
        return self._replace(details=self.details | added)

    def group(self, prefix: str) -> dict[str, NDArray]:
        pairs = self.arrays.items()
        return {name.removeprefix(prefix): own for name, own in pairs if name.startswith(prefix)}

    def without_rows(self) -> Self:
        arrays = {
            name: own for name, own in self.arrays.items() if not name.startswith("training.")
        }
        encoding = Encoding.from_description(self.details["encoding"]).without_rare_values()
        # In version 2, `source` holds the file's name, its titles and warnings that quote cells.
        settings = {key: own for key, own in self.details["settings"].items() if key != "source"}
        return type(self)(
            arrays, self.details | {"encoding": encoding.describe(), "settings": settings}
        )

    def to_bytes(self) -> bytes:
        return storage.to_bytes(FORMAT, FORMAT_VERSION, *self)

    def rows_to_bytes(self) -> bytes:
        """What `without_rows` leaves out, tied to that posterior by its checksum."""
        rows = {f"training.{name}": own for name, own in self.group("training.").items()}
        about = {"posterior": storage.checksum(*self.without_rows())}
        return storage.to_bytes(
            ROWS_FORMAT, ROWS_VERSION, rows, about | {"encoding": self.details["encoding"]}
        )


def contents_of_old_pickle(state: dict[str, Any]) -> tuple[Contents, CustomNetwork | None]:
    """Release 0.1.0 pickled a posterior's attributes, whose names are those of version 2."""
    arrays = {
        f"{part}.{name}": own
        for part in ("draws", "start", "scaling")
        for name, own in vars(state[f"_{part}"]).items()
        if isinstance(own, np.ndarray) and (name != "theta" or hasattr(state["_draws"], "network"))
    } | {"noise": state["noise"]}
    if state["_training"] is not None:
        arrays["training.codes"], arrays["training.y"] = state["_training"][:2]
    # A model without a network of its own reads only the number of inputs from this one.
    inputs = len(arrays["scaling.x_centre"])
    network = getattr(state["_draws"], "network", Network(inputs))
    details = {
        "network": record_network(
            network, arrays.get("draws.theta", np.empty((1, 1)))[0, 0], inputs
        ),
        "encoding": state["encoding"].describe(),
        "summary": vars(state["_summary"]),
        "settings": state["settings"],
    }
    return Contents(arrays, details).upgraded(2), network if isinstance(
        network, CustomNetwork
    ) else None


def _upgraded_encoding(arrays: dict[str, NDArray], details: dict[str, Any]) -> Encoding:
    """Version 1 has no encoding. Version 2 has no spans or notations, but has the rows."""
    if "encoding" not in details:
        means = enumerate(arrays["scaling.x_centre"].tolist())
        return Encoding(tuple(Number(f"x{i}", fill=mean) for i, mean in means), is_named=False)
    stored = details["encoding"]
    encoding = Encoding.from_description(
        stored | {"target": {"name": stored["target"]}, "missing": []}
    )
    if "training.codes" not in arrays:  # Version 1, saved again.
        return _upgraded_encoding(arrays, {})
    order = details["settings"].get("source", {}).get("dates")
    codes = dict(zip((own.name for own in encoding.used), arrays["training.codes"].T, strict=True))

    def upgraded(column: Column) -> Column:
        if not isinstance(column, Quantity):
            return column
        known = codes[column.name][~np.isnan(codes[column.name])]
        if isinstance(column, Date):
            first_year = dates.first_year_about(dates.from_seconds(known))
            column = replace(column, order=column.order or order, first_year=first_year)
        return replace(column, span=span_of(known)) if encoding.is_named else column.fitted(known)

    return replace(encoding, columns=tuple(map(upgraded, encoding.columns)))
