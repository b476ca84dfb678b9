"""A learned noise level: half-normal above a floor, and sampled by its logarithm."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# As a share of the targets' spread. Without a floor, noiseless data have no proper posterior.
NOISE_FLOOR = 1e-3


def noise_from_log(log_noise: ArrayLike, spread: Array) -> Array:
    return spread * (NOISE_FLOOR + jnp.exp(log_noise))


def log_from_noise(noise: ArrayLike, spread: Array) -> Array:
    """Invert `noise_from_log`, staying clear of the floor."""
    return jnp.log(jnp.maximum(jnp.divide(noise, spread) - NOISE_FLOOR, NOISE_FLOOR))


def log_noise_prior(log_noise: Array) -> Array:
    return log_noise - 0.5 * jnp.exp(2 * log_noise) + 0.5 * math.log(2 / math.pi)
