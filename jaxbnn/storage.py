"""Versioned files of arrays and JSON. Reading one never runs code."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` whole, or leave it as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(
    path: Path, kind: str, version: int, arrays: dict[str, NDArray], details: dict[str, Any]
) -> None:
    metadata = {"format": kind, "version": str(version), "details": json.dumps(details)}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(contiguous, metadata))


def read(path: Path, kind: str, newest: int) -> tuple[dict[str, NDArray], dict[str, Any]]:
    """Return the arrays and details of a file of this `kind`, up to version `newest`."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the path of a {kind} file.")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != kind:
                raise ValueError(f"{path} is not a {kind} file.")
            if not metadata["version"].isdecimal():
                raise KeyError("version")
            if int(metadata["version"]) > newest:
                raise ValueError(
                    f"{path} has format version {metadata['version']}, and this jaxbnn reads up "
                    f"to {newest}. Upgrade jaxbnn."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return arrays, json.loads(metadata["details"])
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged, or is not a {kind} file ({error}).") from None
