"""The nearest point of the paper's Theta(L, W, S, B)."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbnn.models.weights import wiring


def project(theta: Array, nonzeros: int, bound: float, metric: ArrayLike = 1.0) -> Array:
    """Minimise sum(metric * (point - theta)²) over points with at most `nonzeros`, all in bound."""
    clipped = within(theta, bound)
    saved = metric * clipped * (2 * theta - clipped)  # By keeping a weight instead of zeroing it.
    return jnp.where(wiring.largest(saved, nonzeros), clipped, 0)


def within(theta: Array, bound: float) -> Array:
    """Clip to [-bound, bound], even where the nearest float to `bound` lies outside."""
    limit = np.asarray(bound, theta.dtype)
    if float(limit) > bound:
        limit = np.nextafter(limit, np.zeros_like(limit))
    return jnp.clip(theta, -limit, limit)
