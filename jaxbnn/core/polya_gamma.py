"""Pólya-Gamma variables (Polson, Scott and Windle, 2013), at a cost that is the same for all.

PG(b, c) is the sum over k of Gamma(b) / (2π²(k - ½)² + c² / 2). Two terms are drawn as they are.
An inverse Gaussian with the same mean and variance stands for the rest, which holds a five
hundredth of the variance at c = 0 and tends to that very distribution as c grows.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxbnn.core.arrays import Rows
from jaxbnn.core.variates import gamma, normal

TERMS, TRIES = 2, 4
VARIATES = 3 + TERMS * (1 + 3 * TRIES)  # Uniform numbers a row.


def polya_gamma(uniforms: Float[Array, "variates rows"], shapes: Rows, tilts: Rows) -> Rows:
    """For positive `shapes`."""
    tilts = jnp.maximum(jnp.abs(tilts), 1e-3)
    sizes, total = _sizes(tilts), jnp.zeros_like(tilts)
    for size, own in zip(sizes, jnp.split(uniforms[3:VARIATES], TERMS), strict=True):
        larger = gamma(own[1:].reshape(3, TRIES, -1), shapes + 1)
        total += size * larger * jnp.exp(jnp.log(own[0]) / shapes)
    mean = jnp.tanh(tilts / 2) / (2 * tilts) - sum(sizes)
    return total + shapes * mean * _inverse_gaussian(
        uniforms[:3], _rest_variance(tilts) / (shapes * mean**2)
    )


def _sizes(tilts: Rows) -> list[Rows]:
    return [1 / (2 * (np.pi * (k + 0.5)) ** 2 + tilts**2 / 2) for k in range(TERMS)]


def _rest_variance(tilts: Rows) -> Rows:
    tilts = jnp.maximum(tilts, 1)  # Below this it is level, and float32 would lose it.
    steepness = jnp.tanh(tilts / 2)
    whole = (2 * steepness - tilts * (1 - steepness**2)) / (4 * tilts**3)
    return whole - sum(size**2 for size in _sizes(tilts))


def _inverse_gaussian(uniforms: Float[Array, "3 rows"], variances: Rows) -> Rows:
    """With mean 1, by the method of Michael, Schucany and Haas."""
    half = variances * normal(uniforms[0], uniforms[1]) ** 2 / 2
    larger = 1 + half + jnp.sqrt(half) * jnp.sqrt(half + 2)
    return jnp.where(uniforms[2] * (1 + larger) < 1, larger, 1 / larger)
