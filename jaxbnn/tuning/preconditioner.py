"""A diagonal preconditioner from the likelihood's Gauss-Newton curvature."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.model import Data, Model
from jaxbnn.network import Network, matmul

MEASURED_ROWS = 4096  # For a dense network. A steep ramp may rest on any one row.
# A dead unit has no curvature until it wakes, so it borrows this share of its layer's mean.
POOLING = 0.1


class Curvature(NamedTuple):
    """Per-weight sums over all rows, at unit noise, so that they outlive a change of noise."""

    diagonal: Array  # Of the Gauss-Newton matrix.
    reserve: Array  # For rows that a weight does not reach yet, but soon may.
    gradient_variance: Array  # Of the minibatch estimate, over the noise variance.


def measure_curvature(model: Model, position: Array, data: Data, batch_size: int) -> Curvature:
    """Measure all three with one pass backwards through the network."""
    network, theta = model.network, model.theta(position)
    if not model.prior.is_sparse:
        data = data.take(slice(None, None, math.ceil(model.rows / MEASURED_ROWS)))
    activations = network.activations(theta, data.x)
    outputs = network.apply(theta, data.x)
    slopes = _output_slopes(network, theta, activations, outputs)

    def total(row_weights: Array) -> Array:
        squares = (slope**2 * row_weights * (model.rows / len(data.y)) for slope in slopes)
        return network.flatten(
            (matmul(square, source.T**2), square.sum(axis=1))
            for square, source in zip(squares, activations, strict=True)
        )

    diagonal = total(jnp.ones(()))
    reserve = _one_open_row(network, theta, activations)
    if not model.prior.is_sparse:
        layers = network.unflatten(diagonal)
        reserve += POOLING * network.flatten(
            jax.tree.map(lambda part: jnp.full_like(part, part.mean()), layers)
        )
    # Strata cancel the part of a residual that its neighbours share.
    residuals = (data.y - outputs) / model.noise(position, data)
    roughness = jnp.diff(residuals, append=residuals[-2:-1] if len(residuals) > 1 else 0.0) ** 2 / 2
    return Curvature(
        diagonal, reserve, _sampling_variance(model.rows, batch_size) * total(roughness)
    )


def position_scale(model: Model, precision: Array, in_slab: Array) -> Array:
    """Each coordinate's conditional posterior standard deviation; 0 for an exact zero."""
    variance = model.prior.components(in_slab).variance(in_slab)
    return model.join(jax.lax.rsqrt(precision + 1 / variance), (2 * model.rows + 2) ** -0.5)


def _output_slopes(
    network: Network, theta: Array, activations: list[Array], outputs: Array
) -> list[Array]:
    """For each layer, the (units, rows) derivatives of f by the units' inputs."""
    slopes = [jnp.where(jnp.abs(outputs) < (network.clip or jnp.inf), 1.0, 0.0)[None]]
    layers = zip(network.unflatten(theta)[:0:-1], activations[:0:-1], strict=True)
    for (weights, _), source in layers:
        slopes.append(jnp.where(source > 0, matmul(weights.T, slopes[-1]), 0))
    return slopes[::-1]


def _one_open_row(network: Network, theta: Array, activations: list[Array]) -> Array:
    """The curvature that one typical row would give if no ReLU blocked it.

    A steep ramp between two inputs has none of its own, and would otherwise step over them.
    """
    layers, reach = [], jnp.ones(1)
    for (weights, _), source in zip(network.unflatten(theta)[::-1], activations[::-1], strict=True):
        layers.append((reach[:, None] * jnp.mean(source**2, axis=1), reach))
        reach = matmul(reach, weights**2)
    return network.flatten(layers[::-1])


def _sampling_variance(rows: int, batch_size: int) -> float:
    """The variance of the weight that a stratified minibatch gives to one row."""
    stratum = rows / batch_size
    shared_rows = 1 / (3 * stratum) if rows % batch_size else 0  # Those that straddle two strata.
    return stratum - 1 + shared_rows
