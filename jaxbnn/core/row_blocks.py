"""Evaluate a chain and a block of rows at a time, so that any number shares one compilation."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray


def over_row_blocks(
    function: Callable[[Any, NDArray], ArrayLike], chains: Sequence, x: NDArray, size: int
) -> NDArray:
    """Join the (..., size) values of `function(chain, size rows of x)` to (chains, ..., rows)."""
    padded = np.pad(x, ((0, -len(x) % size if len(x) else size), (0, 0)))
    blocks = np.split(padded, len(padded) // size)
    parts = [[function(own, block) for block in blocks] for own in map(jax.device_put, chains)]
    return np.stack([np.concatenate(own, axis=-1) for own in parts])[..., : len(x)]
