"""The files of one run of chains: its two newest states, and its draws, each written once."""

import re
import warnings
from pathlib import Path
from typing import Any

import jax
from numpy.typing import NDArray

from jaxbnn.engine.trail import Trail, joined
from jaxbnn.support import storage
from jaxbnn.support.storage import DamagedFileError

FORMAT, FORMAT_VERSION = "jaxbnn checkpoint", 1
NAMES = re.compile(r"(start|chains)-(state|draws)-([0-9]+)\.safetensors")


class Snapshots:
    """State n comes after state n - 1, and counts the files of draws that belong to it.

    Arrays are named by their paths in the program's trees, so those names are part of the format.
    """

    def __init__(self, folder: Path, part: str, run: str) -> None:
        self._folder, self._part, self._run = folder, part, run
        self._number = self._draw_files = self._pieces = 0
        self._is_tidy = False
        self.steps = 0  # In the newest sound state.

    def load(self, forms: tuple) -> tuple[Any, Trail] | None:
        """The newest sound states and their trail. `forms` are those of `Chains.forms`."""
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

    def save(self, states: Any, trail: Trail) -> None:
        if not self._is_tidy:
            self._tidy()
        draw_files = self._draw_files
        if new := trail.kept[self._pieces :]:
            self._write("draws", draw_files := draw_files + 1, {"draws": joined(new)})
        trees = {"state": states, "start": trail.start}
        self._write("state", self._number + 1, trees, steps=trail.steps, draw_files=draw_files)
        self._reached(self._number + 1, draw_files, trail)
        self._path("state", self._number - 2).unlink(missing_ok=True)

    def _load(self, number: int, forms: tuple) -> tuple[Any, Trail]:
        states, start, records = forms
        trees, details = self._read("state", number, {"state": states, "start": start})
        kept = [
            self._read("draws", own + 1, {"draws": records})[0]["draws"]
            for own in range(details["draw_files"])
        ]
        trail = Trail(trees["start"], details["steps"], kept)
        self._reached(number, len(kept), trail)
        return trees["state"], trail

    def _reached(self, number: int, draw_files: int, trail: Trail) -> None:
        self._number, self._draw_files = number, draw_files
        self._pieces, self.steps = len(trail.kept), trail.steps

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
        arrays = {_name(key): leaf for key, leaf in jax.tree.leaves_with_path(trees)}
        owner = {"run": self._run, "name": path.name}
        storage.write(path, FORMAT, FORMAT_VERSION, arrays, owner | details)

    def _read(self, kind: str, number: int, forms: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        path = self._path(kind, number)
        if not path.exists():
            raise DamagedFileError(f"{path} is missing.")
        arrays, details = storage.read(path, FORMAT, FORMAT_VERSION)
        if (details.get("run"), details.get("name")) != (self._run, path.name):
            raise ValueError(f"{path} comes from another fit or place. Move it out of the folder.")

        def stored(key: Any, form: Any) -> NDArray:
            array = arrays.get(_name(key))
            if array is None or (array.dtype, array.ndim) != (form.dtype, form.ndim):
                raise ValueError(
                    f"{path} lacks this sampler's {_name(key)}. Resume with the versions that "
                    "run.json names."
                )
            return array

        return jax.tree.map_with_path(stored, forms), details

    def _numbers(self, kind: str) -> list[int]:
        found = (NAMES.fullmatch(path.name) for path in files(self._folder))
        return sorted(int(own[3]) for own in found if own and own.group(1, 2) == (self._part, kind))

    def _path(self, kind: str, number: int) -> Path:
        return self._folder / f"{self._part}-{kind}-{number}.safetensors"


def files(folder: Path) -> list[Path]:
    """Those of all parts, the states before the draws."""
    named = [path for path in folder.glob("*.safetensors") if NAMES.fullmatch(path.name)]
    return sorted(named, key=lambda path: "-draws-" in path.name)


def _name(key: Any) -> str:
    return jax.tree_util.keystr(key, simple=True, separator=".")
