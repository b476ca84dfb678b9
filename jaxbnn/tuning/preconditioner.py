"""A diagonal preconditioner from the likelihood's Gauss-Newton curvature."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.kernels.minibatch import stratified_rows
from jaxbnn.model import Data, Model

MEASURED_ROWS = 4096
ROWS_AT_ONCE = 128  # Each needs a whole gradient in memory.
# A dead unit has no curvature until it wakes, so it borrows this share of its layer's mean.
POOLING = 0.1


class Curvature(NamedTuple):
    """Per-weight sums over all rows, at unit noise, so that they outlive a change of noise."""

    diagonal: Array  # Of the Gauss-Newton matrix.
    gradient_variance: Array  # Of the minibatch estimate, over the noise variance.


def measure_curvature(
    rng_key: Array, model: Model, position: Array, data: Data, batch_size: int
) -> Curvature:
    """Estimate both sums from a few rows of each minibatch stratum."""
    theta = model.theta(position)
    if batch_size < model.rows:
        repeats = max(2, min(MEASURED_ROWS, 2 * model.rows) // batch_size)
        strata = stratified_rows(rng_key, model.rows, batch_size, (repeats,)).T
    else:
        repeats, strata = 1, jnp.arange(model.rows)[:, None]
    group = max(1, ROWS_AT_ONCE // repeats)
    padding = -batch_size % group
    groups = jnp.pad(strata, ((0, padding), (0, 0))).reshape(-1, group, repeats)
    is_real = (jnp.arange(batch_size + padding) < batch_size).reshape(-1, group, 1)
    output_and_grad = jax.value_and_grad(lambda theta, x: model.network.apply(theta, x[None])[0])

    def add_group(total: Curvature, item: tuple[Array, Array]) -> tuple[Curvature, None]:
        rows, counts = item
        outputs, jacobian = jax.vmap(output_and_grad, (None, 0))(theta, data.x[rows.ravel()])
        jacobian = jacobian.reshape(group, repeats, -1) * counts[..., None]
        gradients = jacobian * (data.y[rows] - outputs.reshape(rows.shape))[..., None]
        variance = jnp.var(gradients, axis=1, ddof=1 if repeats > 1 else 0).sum(0)
        diagonal = jnp.mean(jacobian**2, axis=1).sum(0)
        return Curvature(total.diagonal + diagonal, total.gradient_variance + variance), None

    zeros = jnp.zeros_like(theta)
    total, _ = jax.lax.scan(add_group, Curvature(zeros, zeros), (groups, is_real))
    weight = model.rows / batch_size
    return Curvature(
        weight * total.diagonal,
        weight**2 * total.gradient_variance / model.noise(position, data) ** 2,
    )


def likelihood_precision(model: Model, curvature: Curvature, noise: Array) -> Array:
    """How tightly the data hold each weight, given the others."""
    layers = model.network.unflatten(curvature.diagonal / noise**2)
    return model.network.flatten(jax.tree.map(lambda part: part + POOLING * part.mean(), layers))


def position_scale(model: Model, precision: Array, in_slab: Array) -> Array:
    """Each coordinate's conditional posterior standard deviation."""
    theta_scale = jax.lax.rsqrt(precision + 1 / model.prior.variance(in_slab))
    return model.join(theta_scale, (2 * model.rows + 2) ** -0.5)
