"""Versioned files of arrays and JSON, and locks. Reading a file never runs code."""

import json
import os
import stat
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open


class DamagedFileError(ValueError):
    """A file does not hold what was saved there."""


class BusyError(ValueError):
    """Another live process is writing there."""


def write_atomically(path: Path, content: bytes, mode_from: Path | None = None) -> None:
    """Replace `path` whole, or leave it as it was. A link stays a link.

    The file keeps its mode, owner and group. A new one takes those of `mode_from`, if that exists.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device. Give the path of a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    model = next((own.stat() for own in (target, mode_from) if own and own.exists()), None)
    try:
        partial.touch(0o600 if model else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            if model:
                _take_permissions(partial, model)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Those that a kill in the middle of a write left behind."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        path.unlink(missing_ok=True)


def write(
    path: Path, kind: str, version: int, arrays: dict[str, NDArray], details: dict[str, Any]
) -> None:
    write_atomically(path, to_bytes(kind, version, arrays, details))


def to_bytes(kind: str, version: int, arrays: dict[str, NDArray], details: dict[str, Any]) -> bytes:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"format": kind, "version": str(version), "details": json.dumps(details)}
    return safetensors.numpy.save(contiguous, metadata | {"checksum": checksum(arrays, details)})


def read(path: Path, kind: str, newest: int) -> tuple[dict[str, NDArray], dict[str, Any]]:
    """Return the arrays and details of a file of this `kind`, up to version `newest`."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the path of a {kind} file.")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != kind:
                raise DamagedFileError(f"{path} is not a {kind} file.")
            if not metadata["version"].isdecimal():
                raise KeyError("version")
            check_version(path, int(metadata["version"]), newest)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        details = json.loads(metadata["details"])
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise DamagedFileError(f"{path} is damaged, or is not a {kind} file ({error}).") from None
    if "checksum" in metadata and metadata["checksum"] != checksum(arrays, details):
        raise DamagedFileError(f"{path} is damaged: it does not match its checksum.")
    return arrays, details


def header(path: Path) -> dict[str, str]:
    """A file's metadata, without reading its arrays. Empty if it has no sound header."""
    with suppress(SafetensorError, OSError), safe_open(path, framework="numpy") as file:
        return file.metadata() or {}
    return {}


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(
            f"{path} has format version {version}, and this jaxbnn reads up to {newest}. "
            "Upgrade jaxbnn."
        )


@contextmanager
def locked(path: Path, if_busy: str | None = None) -> Iterator[None]:
    """Hold a lock that ends with this process. Refuse with `if_busy`, or else wait for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(path).acquire(blocking=if_busy is None)
    except filelock.Timeout:
        raise BusyError(if_busy) from None
    with held:
        yield


def checksum(arrays: dict[str, NDArray], details: dict[str, Any]) -> str:
    total = zlib.crc32(json.dumps(details).encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(np.ravel(array).view(np.uint8).data, total)
    return f"{total:08x}"


def _take_permissions(path: Path, model: os.stat_result) -> None:
    mode, own = stat.S_IMODE(model.st_mode), path.stat()
    if own.st_gid != model.st_gid:
        try:
            os.chown(path, -1, model.st_gid)
        except OSError:  # What one group was granted must not pass to another.
            mode &= ~stat.S_IRWXG
    if own.st_uid != model.st_uid:
        with suppress(OSError):  # Only root may.
            os.chown(path, model.st_uid, -1)
    with suppress(PermissionError):  # Some mounted file systems have no modes.
        path.chmod(mode)
