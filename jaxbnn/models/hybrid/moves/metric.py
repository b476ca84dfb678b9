"""A preconditioner for the hybrid's dense part that also undoes correlations within a layer.

Units overlap heavily, so after scaling each weight the stiffest direction is still hundreds of
times as stiff as a typical one. Mixing each layer's momenta by the inverse root of the correlation
of its inputs removes most of that, for two small matrix products a layer.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Rows, Scalar, Theta, stored_as
from jaxbnn.core.augmentation import Augmented, RowForm
from jaxbnn.core.network import matmul
from jaxbnn.models.hybrid.dense import Dense

POOLING = 0.1  # A dead unit borrows this share of its layer's mean curvature.
DAMPING = 0.05  # Correlations change as the weights move, so no direction is taken for flat.
POWER_ITERATIONS = 2  # A sweep. The direction carries over.


class Sensitivity(NamedTuple):
    """On a sample of rows, each weight's Fisher score is its layer's slope times its source."""

    slopes: list[Array]  # (units out, rows)
    sources: list[Array]  # (units in, rows)

    @classmethod
    def of(
        cls,
        dense: Dense,
        theta: Theta,
        inputs: Array,
        offsets: Rows,
        rows: RowForm,
        noise: Scalar,
        weight: Scalar,
    ) -> Self:
        """`offsets` are the rest of f, and `weight` scales the sampled rows up to all rows."""
        layers = dense.unflatten(theta)
        sources = dense.activations(layers, inputs)
        values, tilts = dense.outputs(layers, sources[-1])
        f, for_tilt = values + offsets, jnp.zeros_like(values)
        root_precision = jnp.sqrt(rows.curvatures(f, noise * jnp.exp(tilts)))
        if dense.largest_tilt:
            assert isinstance(rows, Augmented)
            counts = jnp.sqrt(rows.weights * (rows.precisions > 0))
            for_tilt = jnp.hypot(counts, root_precision * (rows.targets - f))
            # Alternating signs cancel the products of the two outputs' scores.
            for_tilt *= (1 - 2 * (jnp.arange(len(f)) % 2)) * (1 - (tilts / dense.largest_tilt) ** 2)
        slopes = [jnp.stack([root_precision, for_tilt]) * jnp.sqrt(weight)]
        for layer, source in zip(layers[:0:-1], sources[:0:-1], strict=True):
            is_open = (source > 0) & ~dense.is_constant[:, None]
            slopes.insert(0, jnp.where(is_open, matmul(layer.T, slopes[0]), 0))
        return cls(slopes, sources)


@stored_as("diagonal overlaps")
class Curvature(NamedTuple):
    diagonal: Theta
    overlaps: list[Array]  # Among each layer's inputs.

    @classmethod
    def of(cls, dense: Dense, sensitivity: Sensitivity) -> Self:
        diagonals, overlaps = [], []
        for slope, source in zip(*sensitivity, strict=True):
            diagonal = matmul(slope**2, source.T**2)
            diagonals.append(diagonal + POOLING * diagonal.mean())
            overlaps.append(matmul(source * jnp.sum(slope**2, axis=0), source.T))
        return cls(dense.flatten(diagonals), overlaps)


def metric(dense: Dense, curvature: Curvature, prior_scales: Theta) -> tuple[Theta, list[Array]]:
    """Each weight's conditional standard deviation, 0 if idle, and each layer's mixing matrix."""
    scale = prior_scales * jax.lax.rsqrt(1 + curvature.diagonal * prior_scales**2)
    roots = []
    # Only the likelihood's share of a weight's precision is correlated with its neighbours'.
    shares = dense.unflatten(scale * jnp.sqrt(curvature.diagonal))
    for share, overlap in zip(shares, curvature.overlaps, strict=True):
        norms = jax.lax.rsqrt(jnp.diagonal(overlap) + 1e-20)
        together = matmul((share * norms).T, share * norms) / len(share) * overlap
        identity = jnp.eye(len(overlap), dtype=overlap.dtype)
        factor = jnp.linalg.cholesky(jnp.where(identity, 1 + DAMPING, together))
        roots.append(jax.scipy.linalg.solve_triangular(factor, identity, lower=True))
    return scale, roots


def stiffest(
    dense: Dense, sensitivity: Sensitivity, scale: Theta, roots: list[Array], direction: Theta
) -> tuple[Theta, Scalar]:
    """Improve a guess at the preconditioned likelihood's top eigenvector; give its eigenvalue."""
    pairs = list(zip(*sensitivity, strict=True))

    def mix(vector: Array, matrices: list[Array]) -> Array:
        return dense.flatten(list(map(matmul, dense.unflatten(vector), matrices)))

    def iterate(direction: Array, _: None) -> tuple[Array, Array]:
        changes = dense.unflatten(scale * mix(direction, roots))
        scores = sum(
            jnp.sum(slope * matmul(change, source), axis=0)
            for change, (slope, source) in zip(changes, pairs, strict=True)
        )
        image = dense.flatten([matmul(slope * scores, source.T) for slope, source in pairs])
        image = mix(scale * image, [root.T for root in roots])
        length = jnp.linalg.norm(image)
        return jnp.where(length > 0, image / length, direction), length

    direction, lengths = jax.lax.scan(iterate, direction, length=POWER_ITERATIONS)
    return direction, lengths[-1]
