"""A checkpoint's `run.json`: which fit it holds, and with what each launch ran."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from jaxbnn.support import storage

FORMAT, FORMAT_VERSION = "jaxbnn run", 2
NAME = "run.json"


@dataclass
class RunRecord:
    identity: dict[str, Any]  # All that decides the stream of draws. Their number is no part.
    launches: list[dict[str, Any]] = field(default_factory=list)
    version: int = FORMAT_VERSION  # A fit begun under version 1 had other defaults, so it stays.

    def __post_init__(self) -> None:
        self.identity = json.loads(json.dumps(self.identity))  # As it would be read back.

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / NAME
        try:
            document = json.loads(path.read_bytes())
            is_ours, version = document["format"] == FORMAT, int(document["version"])
            if is_ours and version <= FORMAT_VERSION:
                record = cls(document["identity"], list(document["launches"]), version)
                is_ours = record.digest == document["digest"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, RecursionError):
            is_ours = False
        if not is_ours:
            raise storage.DamagedFileError(
                f"{path} is damaged, or is not jaxbnn's. Move it away to continue without it."
            )
        storage.check_version(path, version, FORMAT_VERSION)
        return record

    def write(self, folder: Path) -> None:
        document = {"format": FORMAT, "digest": self.digest}
        text = json.dumps(document | asdict(self), indent=2)
        storage.write_atomically(folder / NAME, text.encode())

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()

    def differences(self, identity: dict[str, Any], may_differ: list[str]) -> list[str]:
        """How the fit that is asked for departs from this one, in words."""
        asked = RunRecord(identity | {key: self.identity[key] for key in may_differ})
        return _differences(self.identity, asked.identity, "")


def _differences(stored: Any, asked: Any, name: str) -> list[str]:
    if stored == asked:
        return []
    if name == "data":
        return ["the data differ"]
    if not (isinstance(stored, dict) and isinstance(asked, dict)):
        return [f"{name} is {stored} there and {asked} here"]
    if stored.get("name") != asked.get("name"):
        return _differences(stored.get("name"), asked.get("name"), name)
    return [
        text
        for key in stored | asked
        for text in _differences(stored.get(key), asked.get(key), f"{name}.{key}".lstrip("."))
    ]
