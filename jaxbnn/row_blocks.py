"""Evaluate draws on blocks of rows of one size, so that any number shares one compilation."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray


def over_row_blocks(function: Callable[[NDArray], ArrayLike], x: NDArray, size: int) -> NDArray:
    """Join a function from (size, columns) inputs to (draws, size) values along the rows."""
    padded = np.pad(x, ((0, -len(x) % size if len(x) else size), (0, 0)))
    blocks = [np.asarray(function(block)) for block in np.split(padded, len(padded) // size)]
    return np.concatenate(blocks, axis=1)[:, : len(x)]
