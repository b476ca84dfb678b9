"""The files of one run of chains: its two newest states, and its draws, each written once."""

import re
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.engine.trace import Trace, joined
from jaxbnn.support import storage
from jaxbnn.support.storage import DamagedFileError

FORMAT, FORMAT_VERSION = "jaxbnn checkpoint", 2
NAMES = re.compile(r"((?:start|chains)[0-9]*)-(state|draws)-([0-9]+)\.safetensors")


class Snapshots:
    """State n comes after state n - 1, and counts the files of draws that belong to it.

    Version 1 has the same names, and some arrays more.
    """

    def __init__(self, folder: Path, part: str, run: str) -> None:
        self._folder, self._part, self._run = folder, part, run
        self._number = self._draw_files = self._pieces = 0
        self._is_tidy = False
        self.steps = 0  # In the newest sound state.

    def load(self, forms: tuple) -> tuple[Any, Trace] | None:
        """The newest sound states and their trace. `forms` are those of `Chains.forms`."""
        numbers, damage = self._numbers("state"), []
        for number in reversed(numbers):
            try:
                saved = self._load(number, forms)
                break
            except DamagedFileError as error:
                damage.append(str(error))
        else:
            if numbers not in ([], [1]):  # Before the first state comes the beginning.
                raise DamagedFileError(
                    f"{damage[0]} No earlier state is sound. Restore the file, or delete "
                    f"{self._folder} to start again."
                )
            saved = None
        if damage:
            where = "the checkpoint before it" if saved else "the beginning"
            warnings.warn(f"{damage[0]} Continuing from {where}.", RuntimeWarning, stacklevel=2)
        return saved

    def save(self, states: Any, trace: Trace) -> None:
        if not self._is_tidy:
            self._tidy()
        draw_files = self._draw_files
        if new := trace.kept[self._pieces :]:
            self._write("draws", draw_files := draw_files + 1, {"draws": joined(new)})
        trees = {"state": states, "start": trace.start}
        self._write("state", self._number + 1, trees, steps=trace.steps, draw_files=draw_files)
        self._reached(self._number + 1, draw_files, trace)
        self._path("state", self._number - 2).unlink(missing_ok=True)

    def _load(self, number: int, forms: tuple) -> tuple[Any, Trace]:
        states, start, records = forms
        trees, details = self._read("state", number, {"state": states, "start": start})
        kept = [
            self._read("draws", own + 1, {"draws": records})[0]["draws"]
            for own in range(details["draw_files"])
        ]
        trace = Trace(trees["start"], details["steps"], kept)
        self._reached(number, len(kept), trace)
        return trees["state"], trace

    def _reached(self, number: int, draw_files: int, trace: Trace) -> None:
        self._number, self._draw_files = number, draw_files
        self._pieces, self.steps = len(trace.kept), trace.steps

    def _tidy(self) -> None:
        """A newer state that was passed over must not come to count the draws written next."""
        for number in self._numbers("state"):
            if not self._number - 1 <= number <= self._number:
                self._path("state", number).unlink()
        for number in self._numbers("draws"):
            if number > self._draw_files:
                self._path("draws", number).unlink()
        self._is_tidy = True

    def _write(self, kind: str, number: int, trees: dict[str, Any], **details: int) -> None:
        path = self._path(kind, number)
        arrays = dict(zip(_names(trees), jax.tree.leaves(trees), strict=True))
        owner = {"run": self._run, "name": path.name}
        storage.write(path, FORMAT, FORMAT_VERSION, arrays, owner | details)

    def _read(self, kind: str, number: int, forms: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        path = self._path(kind, number)
        if not path.exists():
            raise DamagedFileError(f"{path} is missing.")
        arrays, details = storage.read(path, FORMAT, FORMAT_VERSION)
        if (details.get("run"), details.get("name")) != (self._run, path.name):
            raise ValueError(f"{path} comes from another fit or place. Move it out of the folder.")

        def stored(name: str, form: Any) -> NDArray:
            array = arrays.get(name)
            if array is None or (array.dtype.kind, array.ndim) != (form.dtype.kind, form.ndim):
                raise ValueError(
                    f"{path} lacks this sampler's {name}. Resume with the versions that "
                    "run.json names."
                )
            return array.astype(np.promote_types(array.dtype, form.dtype))  # JAX narrows a state.

        leaves, structure = jax.tree.flatten(forms)
        return jax.tree.unflatten(structure, map(stored, _names(forms), leaves)), details

    def _numbers(self, kind: str) -> list[int]:
        found = (NAMES.fullmatch(path.name) for path in files(self._folder))
        return sorted(int(own[3]) for own in found if own and own.group(1, 2) == (self._part, kind))

    def _path(self, kind: str, number: int) -> Path:
        return self._folder / f"{self._part}-{kind}-{number}.safetensors"


def files(folder: Path) -> list[Path]:
    """Those of all parts, the states before the draws."""
    named = [path for path in folder.glob("*.safetensors") if NAMES.fullmatch(path.name)]
    return sorted(named, key=lambda path: "-draws-" in path.name)


def _names(tree: Any, *path: str) -> list[str]:
    """Each leaf's. The trees of libraries, which have no `stored_as`, go by their own keys."""
    children = jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree)
    if children and not children[0][0]:
        return [".".join(path)]
    keys = [jax.tree_util.keystr(key, simple=True) for key, _ in children]
    pairs = zip(getattr(tree, "stored_as", keys), children, strict=True)
    return [name for key, (_, child) in pairs for name in _names(child, *path, key)]
