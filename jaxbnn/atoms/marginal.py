"""The likelihood with normal output weights integrated out.

`gram` holds the inner products of the features and, in its last row and column, of y. Nearly
equal ramps differ in a few rows out of many, and float32 loses that difference: at 32768 rows
it can err by a unit of log-likelihood, or fail outright. Callers therefore work in float64.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def log_marginal(gram: Array, log_scales: Array, noise: Array, rows: ArrayLike) -> Array:
    """Log density of y when weight k is Normal(0, exp(log_scales[k])²); -inf if singular.

    A feature that is zero in every row has no effect, so empty slots need no care.
    """
    pivots = jnp.diagonal(_factor(gram, log_scales, noise))
    log_determinant = jnp.sum(jnp.log(pivots[:-1]) + log_scales)
    value = -log_determinant - 0.5 * (pivots[-1] ** 2 - 1) - rows * jnp.log(noise)
    return jnp.where(jnp.isnan(value), -jnp.inf, value - 0.5 * rows * math.log(math.tau))


def sample_weights(rng_key: Array, gram: Array, log_scales: Array, noise: Array) -> Array:
    """Draw the output weights from their conditional posterior."""
    factor = _factor(gram, log_scales, noise)
    whitened = factor[-1, :-1] + jax.random.normal(rng_key, log_scales.shape, gram.dtype)
    return jax.scipy.linalg.solve_triangular(factor[:-1, :-1], whitened, lower=True, trans=1)


def _factor(gram: Array, log_scales: Array, noise: Array) -> Array:
    """Cholesky factor of the weights' precision, bordered by y. Its last pivot is the misfit."""
    ridge = jnp.append(jnp.exp(-2 * log_scales), 1)  # The 1 keeps a perfect fit positive definite.
    matrix = gram * (1 / noise**2) + jnp.where(jnp.eye(len(gram), dtype=bool), ridge, 0)
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
