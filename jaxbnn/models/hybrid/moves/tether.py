"""What lets float32 integrate weights out, however many rows and little noise there are.

Inner products lose their last digits, so they cannot tell how far the weights of nearly equal
features may move against each other. Before a step, each weight is therefore *observed* once, as
its present value plus normal noise, and the step is taken given that as one more row. This is a
Gibbs step on an auxiliary variable, so it is exact at any strength. A strength just above the
rounding error slows only the moves that could not be judged.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.rows import ROWS_AT_ONCE

STRENGTH = ROWS_AT_ONCE / 4  # In roundings: twice the most that three steps' products have lost.
MANY = 64  # Beyond this many features, their unrelated errors add up to more than that.


def precision(norms: Array, features: int = 0) -> Array:
    """Of the observations, for features whose squared norms are at most these."""
    roundings = STRENGTH * math.sqrt(max(features / MANY, 1))
    return roundings * jnp.finfo(jax.dtypes.canonicalize_dtype(float)).eps * norms
