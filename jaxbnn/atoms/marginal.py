"""The likelihood with normal output weights integrated out.

`gram` holds the inner products of the features and, in its last row and column, of y. Nearly
equal ramps differ in a few rows out of many, and float32 loses that difference: at 32768 rows
it can err by a unit of log-likelihood, or fail outright. Callers therefore work in float64.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


class Normal(NamedTuple):
    """A prior on weights, with mean 0 and precision diag(ridge) - outer(coupling, coupling)."""

    ridge: Array
    coupling: Array
    log_determinant: Array  # Of the precision.

    @classmethod
    def of(cls, log_scales: Array, is_correlated: Array, correlation: Array | float) -> Self:
        """Weight k has scale exp(log_scales[k]), and every marked pair has `correlation`."""
        log_own = log_scales + 0.5 * is_correlated * jnp.log1p(-correlation)
        odds = correlation / (1 - correlation)
        spread = 1 + odds * is_correlated.sum()
        inverse = jnp.exp(-log_own)
        coupling = is_correlated * inverse * jnp.sqrt(odds / spread)
        return cls(inverse**2, coupling, -2 * log_own.sum() - jnp.log(spread))


def log_marginal(gram: Array, prior: Normal, noise: Array, rows: ArrayLike) -> Array:
    """Log density of y when the weights follow `prior`; -inf if singular.

    A feature that is zero in every row has no effect, so empty slots need no care.
    """
    pivots = jnp.diagonal(_factor(gram, prior, noise))
    log_determinant = jnp.log(pivots[:-1]).sum() - 0.5 * prior.log_determinant
    value = -log_determinant - 0.5 * (pivots[-1] ** 2 - 1) - rows * jnp.log(noise)
    return jnp.where(jnp.isnan(value), -jnp.inf, value - 0.5 * rows * math.log(math.tau))


def sample_weights(rng_key: Array, gram: Array, prior: Normal, noise: Array) -> Array:
    """Draw the output weights from their conditional posterior."""
    factor = _factor(gram, prior, noise)
    whitened = factor[-1, :-1] + jax.random.normal(rng_key, prior.ridge.shape, gram.dtype)
    return jax.scipy.linalg.solve_triangular(factor[:-1, :-1], whitened, lower=True, trans=1)


def without_orthogonal(
    gram: Array, overlaps: Array, norms: Array, log_scales: Array, noise: Array
) -> tuple[Array, Array]:
    """Integrate out further features that are orthogonal to each other.

    `overlaps` has their products with each row of `gram`, and `norms` with themselves. Returns the
    matrix that stands in for `gram`, and what to add to its `log_marginal`.
    """
    ridge = noise**2 * jnp.exp(-2 * log_scales)
    reduced = gram - (overlaps / (norms + ridge)) @ overlaps.T
    return reduced, -0.5 * jnp.log1p(norms / ridge).sum()


def sample_orthogonal(
    rng_key: Array, with_residual: Array, norms: Array, log_scales: Array, noise: Array
) -> Array:
    """Draw those features' weights, given their products with what the others leave of y."""
    total = norms + noise**2 * jnp.exp(-2 * log_scales)
    normal = jax.random.normal(rng_key, norms.shape, norms.dtype)
    return with_residual / total + noise * normal / jnp.sqrt(total)


def _factor(gram: Array, prior: Normal, noise: Array) -> Array:
    """Cholesky factor of the weights' precision, bordered by y. Its last pivot is the misfit."""
    ridge = jnp.append(prior.ridge, 1)  # The 1 keeps a perfect fit positive definite.
    matrix = gram * (1 / noise**2) + jnp.where(jnp.eye(len(gram), dtype=bool), ridge, 0)
    coupling = jnp.append(prior.coupling, 0)
    matrix -= jnp.outer(coupling, coupling)
    # The matrix is symmetric, and its transpose is already in LAPACK's order.
    return jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)
