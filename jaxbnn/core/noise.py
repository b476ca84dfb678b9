"""The Gaussian likelihood, and the prior of a learned noise level."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# As a share of the targets' spread. Without a floor, noiseless data have no proper posterior.
NOISE_FLOOR = 1e-3


def log_likelihood(squared_error: Array, rows: int, noise: ArrayLike) -> Array:
    """Log density of `rows` observations whose squared residuals sum to `squared_error`."""
    return -0.5 * squared_error / jnp.square(noise) - rows * jnp.log(math.sqrt(math.tau) * noise)


def noise_from_log(log_noise: ArrayLike, spread: Array) -> Array:
    """The noise level that the unconstrained parameter `log_noise` stands for."""
    return spread * (NOISE_FLOOR + jnp.exp(log_noise))


def log_from_noise(noise: ArrayLike, spread: Array) -> Array:
    """Invert `noise_from_log`, staying clear of the floor."""
    return jnp.log(jnp.maximum(jnp.divide(noise, spread) - NOISE_FLOOR, NOISE_FLOOR))


def log_noise_prior(log_noise: Array) -> Array:
    """Log density of `log_noise` when its exponential is standard half-normal."""
    return log_noise - 0.5 * jnp.exp(2 * log_noise) + 0.5 * math.log(2 / math.pi)


def log_noise_prior_grad(log_noise: Array) -> Array:
    return 1 - jnp.exp(2 * log_noise)
