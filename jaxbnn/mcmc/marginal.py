"""The likelihood with normal output weights integrated out.

`gram` holds the inner products of the features and, in its last row and column, of y. Nearly
equal ramps differ in a few rows out of many, and float32 loses that difference: at 32768 rows
it can err by a unit of log-likelihood, or fail outright. Callers therefore work in float64.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxbnn.core.arrays import Scalar

Gram = Float[Array, "bordered bordered"]


class CorrelatedNormal(NamedTuple):
    """A prior on weights with mean 0, in which every marked pair has the same correlation.

    Its precision is diag(ridge) - outer(pull, pull) / spread. The second term is what remains of
    one standard normal variable that pulls on all marked weights.
    """

    log_scales: Array
    is_correlated: Array
    correlation: Array | float

    @property
    def odds(self) -> Array | float:
        return self.correlation / (1 - self.correlation)

    @property
    def log_ridge(self) -> Array:
        return -2 * self.log_scales - self.is_correlated * jnp.log1p(-self.correlation)

    @property
    def pull(self) -> Array:
        return self.is_correlated * jnp.sqrt(self.odds * jnp.exp(self.log_ridge))

    @property
    def spread(self) -> Array:
        return 1 + self.odds * self.is_correlated.sum()


def log_marginal(gram: Gram, prior: CorrelatedNormal, noise: Scalar, rows: ArrayLike) -> Array:
    """Log density of y when the weights follow `prior`; -inf if singular.

    A feature that is zero in every row has no effect, so empty slots need no care.
    """
    pivots = jnp.diagonal(_factor(gram, prior, noise))
    log_determinant = jnp.log(pivots[:-1]).sum()
    log_determinant -= 0.5 * (prior.log_ridge.sum() - jnp.log(prior.spread))
    value = -log_determinant - 0.5 * (pivots[-1] ** 2 - 1) - rows * jnp.log(noise)
    return jnp.where(jnp.isnan(value), -jnp.inf, value - 0.5 * rows * math.log(math.tau))


def covariance_root(gram: Gram, prior: CorrelatedNormal, noise: Scalar) -> Array:
    """R such that RᵀR is the weights' posterior covariance, given the common pull.

    Replacing one feature changes R by a matrix of rank one, which spares a step its factorisation.
    The covariance itself would do so too, but would square the rounding errors.
    """
    return whiten_afresh(gram, prior, noise, jnp.eye(len(gram) - 1)).T


def whiten_afresh(gram: Gram, prior: CorrelatedNormal, noise: Scalar, sides: Array) -> Array:
    """Rows times the transpose of a covariance root, by a solve that is stable at any noise."""
    factor = _cholesky(_with_ridge(gram[:-1, :-1] * (1 / noise**2), jnp.exp(prior.log_ridge)))
    return jax.scipy.linalg.solve_triangular(factor, sides.T, lower=True).T


class Vacancy(NamedTuple):
    """A covariance root whose `slot` is left out, by projecting `direction` out of its range."""

    root: Array
    slot: Array
    direction: Array

    @classmethod
    def of(cls, root: Array, slot: Array) -> Self:
        column = root[:, slot]
        return cls(root, slot, column * jax.lax.rsqrt(column @ column))

    def whiten(self, sides: Array) -> Array:
        whitened = sides @ self.root.T
        return whitened - jnp.outer(whitened @ self.direction, self.direction)

    def filled(self, whitened: Array, norm: Array, ridge: Array) -> Array:
        """The root with a feature in the slot. Its products and `norm` are over the noise²."""
        spread = jax.lax.rsqrt(jnp.maximum(norm - whitened @ whitened, 0) + ridge)
        row = spread * (jnp.arange(len(self.root)) == self.slot)
        row -= (spread * whitened + self.direction) @ self.root
        return self.root + jnp.outer(self.direction, row)


def log_gains(
    whiten: Callable[[Array], Array],
    with_y: Array,
    crossed: Float[Array, "candidates bordered"],
    norms: Float[Array, " candidates"],
    prior: CorrelatedNormal,
    log_scales: Float[Array, "candidates scales"],
    noise: Scalar,
) -> tuple[Float[Array, "candidates scales"], Array]:
    """What one more correlated weight would add to `log_marginal`; -inf if singular.

    `with_y` has the present features' products with y. Each row of `crossed` has a new feature's
    products with them and with y, and the same row of `log_scales` has the scales to try it at.
    Also returns those rows whitened, for `Vacancy.filled`.
    """
    precision = 1 / noise**2
    sides = jnp.vstack([-prior.pull, with_y * precision, crossed[:, :-1] * precision])
    solved = whiten(sides)
    # With the present weights integrated out, three remain: the common pull, y and the new one.
    with_pull, with_y = jnp.sum(solved * solved[:2, None], axis=-1)
    common, common_y = prior.spread - with_pull[0], -with_y[0]
    before = common_y**2 / common - jnp.log(common)

    new = CorrelatedNormal(log_scales, jnp.asarray(True), prior.correlation)
    ridge, common = jnp.exp(new.log_ridge), common + prior.odds
    own = (norms * precision - jnp.sum(solved[2:] ** 2, axis=1))[:, None] + ridge
    own_common = -new.pull - with_pull[2:, None]
    own_y = (crossed[:, -1] * precision - with_y[2:])[:, None] - own_common * common_y / common
    own -= own_common**2 / common
    after = common_y**2 / common + own_y**2 / own - jnp.log(common * own / ridge)
    return jnp.where(jnp.isnan(after - before), -jnp.inf, 0.5 * (after - before)), solved[2:]


def sample_weights(normals: Array, gram: Gram, prior: CorrelatedNormal, noise: Scalar) -> Array:
    """Draw the output weights from their conditional posterior."""
    factor = _factor(gram, prior, noise)
    whitened = factor[-1, :-1] + normals
    return jax.scipy.linalg.solve_triangular(factor[:-1, :-1], whitened, lower=True, trans=1)


class Apart(NamedTuple):
    """Further features with independent weights, which stay while the others come and go."""

    root: Array  # R such that noise² · RᵀR is their weights' covariance, given the others'.
    log_gain: Scalar  # What they add to `log_marginal`.

    @classmethod
    def of(cls, gram: Array, log_scales: Array, noise: Scalar) -> Self:
        """From their products with each other. Scales may differ by many orders of magnitude."""
        scales = jnp.exp(log_scales) / noise
        factor = _cholesky(_with_ridge(gram * jnp.outer(scales, scales), jnp.ones(())))
        root = jax.scipy.linalg.solve_triangular(factor, jnp.diag(scales), lower=True)
        return cls(root, -jnp.log(jnp.diagonal(factor)).sum())

    def whiten(self, overlaps: Array) -> Array:
        """Two such rows' product is what integrating these out takes from that of two features."""
        return overlaps @ self.root.T

    def sample(self, normals: Array, with_residual: Array, noise: Scalar) -> Array:
        """Their weights, given their products with what the others leave of y."""
        return (self.whiten(with_residual) + noise * normals) @ self.root


def _factor(gram: Gram, prior: CorrelatedNormal, noise: Scalar) -> Array:
    """Cholesky factor of the weights' precision, bordered by y. Its last pivot is the misfit."""
    # The 1 keeps a perfect fit positive definite.
    matrix = _with_ridge(gram * (1 / noise**2), jnp.append(jnp.exp(prior.log_ridge), 1))
    pull = jnp.append(prior.pull, 0)
    return _cholesky(matrix - jnp.outer(pull, pull / prior.spread))


def _with_ridge(matrix: Array, ridge: Array) -> Array:
    return matrix + jnp.where(jnp.eye(len(matrix), dtype=bool), ridge, 0)


def _cholesky(matrix: Array) -> Array:
    # The matrix is symmetric, and its transpose is already in LAPACK's order.
    return jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)
