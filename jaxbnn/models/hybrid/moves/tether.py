"""What lets float32 integrate weights out, however many rows and little noise there are.

Inner products lose their last digits, so they cannot tell how far the weights of nearly equal
features may move against each other. Before a step, each weight is therefore *observed* once, as
its present value plus normal noise, and the step is taken given that as one more row. This is a
Gibbs step on an auxiliary variable, so it is exact at any strength. A strength just above the
rounding error slows only the moves that could not be judged.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.rows import ROWS_AT_ONCE

# In roundings. The products of two complementary steps and the constant lose up to a third of it.
STRENGTH = ROWS_AT_ONCE / 16


def precision(norms: Array) -> Array:
    """Of the observations, for features whose squared norms are at most these."""
    return STRENGTH * jnp.finfo(jax.dtypes.canonicalize_dtype(float)).eps * norms
