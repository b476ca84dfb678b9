"""A horseshoe weight given the global scale: Normal(0, s²), with s half-Cauchy below the slab's."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

# The density has a pole at zero. Smaller weights count as this large, whose square fits in float32.
SMALLEST_WEIGHT = 1e-15
SERIES_END, SERIES_TERMS, FRACTION_TERMS = 1.5, 14, 20  # For a relative error below 1e-8.
LOG_LARGEST_DISTANCE = 40.0  # From here on exp(z) E1(z) is 1 / z.


def local_scale(share_above: ArrayLike, global_scale: ArrayLike, slab_scale: ArrayLike) -> Array:
    """The local scale that this share of the prior exceeds: from the top, the tail is precise."""
    angle = jnp.arctan2(global_scale, slab_scale)
    angle += share_above * jnp.arctan2(slab_scale, global_scale)
    return jnp.divide(global_scale, jnp.tan(angle))


def share_above(scale: Array, global_scale: ArrayLike, slab_scale: ArrayLike) -> Array:
    """Invert `local_scale`."""
    angle = jnp.arctan2(global_scale, scale) - jnp.arctan2(global_scale, slab_scale)
    return angle / jnp.arctan2(slab_scale, global_scale)


def size(theta: Array) -> Array:
    return jnp.maximum(jnp.abs(theta), SMALLEST_WEIGHT)


def log_distance(theta: Array, log_global_scale: ArrayLike, slab_scale: float) -> Array:
    """log z, where z = θ² (1/τ² + 1/c²) / 2 for the global scale τ and the slab's scale c."""
    log_precision = jnp.logaddexp(-2 * log_global_scale, -2 * math.log(slab_scale))
    return 2 * jnp.log(size(theta)) + log_precision - math.log(2)


def log_density(theta: Array, log_global_scale: ArrayLike, slab_scale: float) -> Array:
    """Each weight's log density, with its local scale integrated out.

    The density is exp(-θ² / 2c²) exp(z) E1(z) / (√(8π) τ arctan(c / τ)).
    """
    global_scale = jnp.exp(log_global_scale)
    log_mass = jnp.log(
        math.sqrt(8 * math.pi) * global_scale * jnp.arctan2(slab_scale, global_scale)
    )
    peak = _log_scaled_exp1(log_distance(theta, log_global_scale, slab_scale))
    return peak - 0.5 * (theta / slab_scale) ** 2 - log_mass


def _log_scaled_exp1(log_z: Array) -> Array:
    """log(exp(z) E1(z)). JAX's own E1 loops until it converges, and underflows from z = 85."""
    is_small = log_z < math.log(SERIES_END)
    log_small = jnp.where(is_small, log_z, 0)
    small, series = jnp.exp(log_small), jnp.zeros_like(log_z)
    for k in range(SERIES_TERMS, 0, -1):
        series = small * (1 / (k * math.factorial(k)) - series)
    log_large = jnp.where(log_z < LOG_LARGEST_DISTANCE, log_z, LOG_LARGEST_DISTANCE)
    fraction = large = jnp.exp(jnp.where(is_small, 0, log_large))
    for k in range(FRACTION_TERMS, 0, -1):
        fraction = large + (2 * k - 1) - k**2 / fraction
    near = small + jnp.log(series - log_small - np.euler_gamma)
    return jnp.where(is_small, near, log_large - log_z - jnp.log(fraction))
