"""One small JSON file for each result, so that a benchmark resumes where it stopped."""

import argparse
import hashlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jaxbnn

FORMAT_VERSION = 1

Values = dict[str, Any]


class ResultCache:
    """Results by name and `identity`, the JSON values that decide them.

    Our source code is no part of an identity, or rewording a comment would void hours of fits.
    Reusing a result that other code made gets a note instead.
    """

    def __init__(self, folder: Path, fresh: bool = False) -> None:
        self.folder, self.fresh = folder, fresh
        sources = sorted(Path(jaxbnn.__file__).parent.rglob("*.py"))
        self._source = digest(b"".join(path.read_bytes() for path in sources))
        self._has_noted = False

    def load(self, name: str, identity: Values) -> Values | None:
        path = self._path(name, identity)
        try:
            document = json.loads(path.read_bytes())
            if document["format"] != FORMAT_VERSION:
                sys.exit(f"{path} has format {document['format']}. Choose another --out.")
            result, source = document["result"], document["jaxbnn_source"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            print(f"Ignoring {path}, which is damaged.", file=sys.stderr)
            return None
        if "settings" in identity and source != self._source and not self._has_noted:
            self._has_noted = True
            print("jaxbnn's code has changed since some results. See --fresh.", file=sys.stderr)
        return result

    def load_or_compute(
        self, name: str, identity: Values, compute: Callable[[], Values], limit: float = 0
    ) -> Values:
        """A kept run that was stopped before `limit` seconds is tried again."""
        # Measurements import this module under a --baseline too, whose layout may differ.
        from jaxbnn.support.storage import write_atomically

        result = None if self.fresh else self.load(name, identity)
        if result is None or result.get("unfinished_after", limit) < limit:
            print(name, end=": ", file=sys.stderr, flush=True)
            result = compute()
            figures = {key: value for key, value in result.items() if isinstance(value, float)}
            print(*(f"{key} {value:.4g}" for key, value in figures.items()), file=sys.stderr)
            document = {"format": FORMAT_VERSION, "jaxbnn_source": self._source}
            document |= {"identity": identity, "result": result}
            write_atomically(self._path(name, identity), json.dumps(document).encode())
        return result

    def _path(self, name: str, identity: Values) -> Path:
        return self.folder / f"{name}-{digest(json.dumps(identity, sort_keys=True).encode())}.json"


def add_cache_options(parser: argparse.ArgumentParser, folder: str) -> None:
    parser.add_argument("--out", type=Path, default=Path(folder), help="where results are kept")
    parser.add_argument("--fresh", action="store_true", help="fit again, and replace kept results")


def at_least(low: int) -> Callable[[str], int]:
    """An argument type for argparse."""

    def count(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}, got {text}")
        return int(text)

    return count


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
