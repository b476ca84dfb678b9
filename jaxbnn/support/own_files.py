"""The files that a command wrote in a folder, which are the only ones that it may replace."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from jaxbnn.support import storage

FORMAT, FORMAT_VERSION = "jaxbnn files", 1
LIST_NAME = ".jaxbnn-files.json"


class OwnFiles:
    """They are known by their content, so one that has been edited is the user's.

    Release 0.1.0 kept no list, and `predates_list` tells its files from others.
    """

    def __init__(self, folder: Path, predates_list: Callable[[Path], bool]) -> None:
        self.folder, self._predates_list = folder, predates_list

    def is_foreign(self, name: str) -> bool:
        path = self.folder / name
        if not path.is_file():
            return path.exists()
        digest, listed = _digest(path), self._listed()  # In this order, as another may be writing.
        return digest not in listed[name] if name in listed else not self._predates_list(path)

    def check(self, name: str, remedy: str = "Move it away, or give another --out.") -> None:
        if self.is_foreign(name):
            raise ValueError(
                f"{self.folder / name} is not jaxbnn's own, or has been edited, so it is not "
                f"replaced. {remedy}"
            )

    def write(self, name: str, content: bytes, mode_from: Path | None = None) -> None:
        """Replace a file that has passed `check`. The list is true wherever a kill may come."""
        path, listed = self.folder / name, self._listed()
        digest = hashlib.sha256(content).hexdigest()
        listed[name] = [digest, *([_digest(path)] if path.is_file() else [])]
        self._write_list(listed)
        storage.write_atomically(path, content, mode_from)
        self._write_list(listed | {name: [digest]})

    def _write_list(self, listed: dict[str, list[str]]) -> None:
        document = {"format": FORMAT, "version": FORMAT_VERSION, "sha256": listed}
        storage.write_atomically(self.folder / LIST_NAME, json.dumps(document, indent=2).encode())

    def _listed(self) -> dict[str, list[str]]:
        path = self.folder / LIST_NAME
        try:
            document = json.loads(path.read_bytes())
            version, listed = int(document["version"]), dict(document["sha256"])
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError):
            raise storage.DamagedFileError(f"{path} is damaged. Delete it to continue.") from None
        storage.check_version(path, version, FORMAT_VERSION)
        return listed


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
