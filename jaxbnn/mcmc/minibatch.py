"""Minibatches with one row from each of equal strata."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def stratified_rows(
    rng_key: Array, rows: int, batch_size: int, shape: tuple[int, ...] = ()
) -> Array:
    """Draw (*shape, batch_size) row numbers, each row equally often on average.

    Over sorted inputs, strata remove the smooth part of the residuals from the gradient noise.
    """
    # Row (stratum * rows + offset) // batch_size, arranged so that int32 does not overflow.
    first, remainder = np.divmod(np.arange(batch_size, dtype=np.int64) * rows, batch_size)
    offset = jax.random.randint(rng_key, (*shape, batch_size), 0, rows)
    return jnp.asarray(first) + (jnp.asarray(remainder) + offset) // batch_size
