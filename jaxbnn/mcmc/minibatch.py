"""Minibatches with one row from each of equal strata."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from jaxbnn.core.arrays import Key
from jaxbnn.core.data import Data


def stratified_rows(
    rng_key: Key, rows: int, batch_size: int, shape: tuple[int, ...] = ()
) -> Int[Array, "*shape batch"]:
    """Draw (*shape, batch_size) row numbers, each row equally often on average.

    Over sorted inputs, strata remove the smooth part of the residuals from the gradient noise.
    """
    # Row (stratum * rows + offset) // batch_size, arranged so that int32 does not overflow.
    first, remainder = np.divmod(np.arange(batch_size, dtype=np.int64) * rows, batch_size)
    offset = jax.random.randint(rng_key, (*shape, batch_size), 0, rows)
    return jnp.asarray(first) + (jnp.asarray(remainder) + offset) // batch_size


def minibatch(rng_key: Key, data: Data, batch_size: int) -> Data:
    """All rows, if they are no more than `batch_size`."""
    rows = len(data.y)
    return data if rows <= batch_size else data.take(stratified_rows(rng_key, rows, batch_size))
