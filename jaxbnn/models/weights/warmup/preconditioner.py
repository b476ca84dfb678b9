"""A diagonal preconditioner from the likelihood's Gauss-Newton curvature."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core import rows as blocks
from jaxbnn.core.custom_network import AnyNetwork, CustomNetwork
from jaxbnn.core.network import Network, affine, matmul
from jaxbnn.models.weights.state import Data, Model

MEASURED_ROWS = 4096  # For a dense network. A steep ramp may rest on any one row.
# A dead unit has no curvature until it wakes, so it borrows this share of its layer's mean.
POOLING = 0.1
GRADIENT_ENTRIES_AT_ONCE = 2**20  # A custom network's gradients are held a row each.


class Curvature(NamedTuple):
    """Per-weight sums over all rows, at unit noise, so that they outlive a change of noise."""

    diagonal: Array  # Of the Gauss-Newton matrix.
    reserve: Array  # For rows that a weight does not reach yet, but soon may.
    gradient_variance: Array  # Of the minibatch estimate, over the noise variance.


def measure_curvature(model: Model, position: Array, data: Data, batch_size: int) -> Curvature:
    """Measure all three with one pass backwards through the network."""
    network, theta = model.network, model.theta(position)
    if not model.prior.has_few_paths(network):
        data = data.take(slice(None, None, math.ceil(model.rows / MEASURED_ROWS)))
    if isinstance(network, CustomNetwork):
        diagonal, variance = _row_by_row_means(network, theta, data)
        reserve = _pooled(network, diagonal)  # One typical row, with no layers to look through.
    else:
        sums = blocks.sum_rows(partial(_sums, network, theta), data.x, data.y)
        diagonal, variance, squares = jax.tree.map(lambda total: total / len(data.y), sums)
        reserve = _one_open_row(network, theta, squares)
    diagonal *= model.rows
    if not model.prior.has_few_paths(network):
        reserve += POOLING * _pooled(network, diagonal)
    variance *= model.rows * _sampling_variance(model.rows, batch_size)
    return Curvature(diagonal, reserve, variance / model.noise(position, data) ** 2)


def position_scale(model: Model, precision: Array, variance: Array) -> Array:
    """Each coordinate's conditional posterior standard deviation, given its prior `variance`."""
    return model.join(jax.lax.rsqrt(precision + 1 / variance), (2 * model.rows + 2) ** -0.5)


def _sums(
    network: Network, theta: Array, is_real: Array, x: Array, y: Array
) -> tuple[Array, Array, list[Array]]:
    """Sums over rows of f's squared gradient, of that times r², and of squared activations."""
    layers, activations = network.unflatten(theta), network.activations(theta, x)
    outputs = affine(layers[-1], activations[-1])[0]
    # The derivatives of f by each layer's (units, rows) inputs, from the last layer down.
    slopes = [jnp.where(outputs == network.clipped(outputs), is_real, 0)[None]]
    for (weights, _), source in zip(layers[:0:-1], activations[:0:-1], strict=True):
        slopes.insert(0, jnp.where(source > 0, matmul(weights.T, slopes[0]), 0))
    squares = [source**2 for source in activations]

    def total(row_weights: Array | float) -> Array:
        weighted = (slope**2 * row_weights for slope in slopes)
        return network.flatten(
            (matmul(each, square.T), each.sum(axis=1))
            for each, square in zip(weighted, squares, strict=True)
        )

    roughness = _roughness(y - network.clipped(outputs))
    return total(1.0), total(roughness), [matmul(square, is_real) for square in squares]


def _row_by_row_means(network: CustomNetwork, theta: Array, data: Data) -> tuple[Array, Array]:
    """Means over rows of f's squared gradient and of that times r², for any function."""
    rows = len(data.y)
    count = math.ceil(rows / max(1, GRADIENT_ENTRIES_AT_ONCE // network.size))
    padding = (0, -rows % count), (0, 0)
    roughness = _roughness(data.y - network.apply(theta, data.x))
    weights = jnp.pad(jnp.column_stack([jnp.ones(rows), roughness]) / rows, padding)
    x = jnp.pad(data.x, padding, mode="edge")  # The function may be undefined at zero.
    gradient = jax.grad(lambda theta, row: network.apply(theta, row[None])[0])

    def add(total: Array, block: list[Array]) -> tuple[Array, None]:
        return total + matmul(block[0].T, jax.vmap(gradient, (None, 0))(theta, block[1]) ** 2), None

    stacked = [part.reshape(count, -1, part.shape[1]) for part in (weights, x)]
    diagonal, variance = jax.lax.scan(add, jnp.zeros((2, network.size)), stacked)[0]
    return diagonal, variance


def _roughness(residuals: Array) -> Array:
    """Squared residuals, less the part that neighbours share, which strata cancel."""
    return jnp.diff(residuals, prepend=residuals[1:2].sum()) ** 2 / 2


def _pooled(network: AnyNetwork, values: Array) -> Array:
    """Each weight's value replaced by the mean over its matrix or vector."""
    parts = network.unflatten(values)
    return network.flatten(jax.tree.map(lambda part: jnp.full_like(part, part.mean()), parts))


def _one_open_row(network: Network, theta: Array, mean_squares: list[Array]) -> Array:
    """The curvature that one typical row would give if no ReLU blocked it.

    A steep ramp between two inputs has none of its own, and would otherwise step over them.
    """
    layers, reach = [], jnp.ones(1)
    for (weights, _), source in zip(
        network.unflatten(theta)[::-1], mean_squares[::-1], strict=True
    ):
        layers.append((reach[:, None] * source, reach))
        reach = matmul(reach, weights**2)
    return network.flatten(layers[::-1])


def _sampling_variance(rows: int, batch_size: int) -> float:
    """The variance of the weight that a stratified minibatch gives to one row."""
    stratum = rows / batch_size
    shared_rows = 1 / (3 * stratum) if rows % batch_size else 0  # Those that straddle two strata.
    return stratum - 1 + shared_rows
