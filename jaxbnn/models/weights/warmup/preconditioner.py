"""A diagonal preconditioner from the Gauss-Newton curvature, and what limits a step under it."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key, Rows, Theta, stored_as
from jaxbnn.core.custom_network import AnyNetwork, CustomNetwork
from jaxbnn.core.data import Data
from jaxbnn.core.likelihood import Observed
from jaxbnn.core.network import Network, affine, matmul
from jaxbnn.core.rows import sum_rows
from jaxbnn.mcmc.sghmc import LEAST_CURVATURE_A_UNIT
from jaxbnn.models.weights.state import WeightDensity

MEASURED_ROWS = 4096  # For a dense network. A steep ramp may rest on any one row.
# A dead unit has no curvature until it wakes, so it borrows this share of its layer's mean.
POOLING = 0.1
POWER_ITERATIONS = 8
GRADIENT_ENTRIES_AT_ONCE = 2**20  # A custom network's gradients are held a row each.


@stored_as("diagonal reserve gradient_variance")
class Curvature(NamedTuple):
    """Per-weight sums over all rows, at unit noise, so that they outlive a change of noise."""

    diagonal: Array  # Of the Gauss-Newton matrix.
    reserve: Array  # For rows that a weight does not reach yet, but soon may.
    gradient_variance: Array  # Of the minibatch estimate, over the noise variance.

    def precision(self, noise: Array) -> Array:
        """What the data add to each weight's conditional precision."""
        return (self.diagonal + self.reserve) / noise**2


def measure_curvature(
    density: WeightDensity, position: Array, data: Data, batch_size: int
) -> Curvature:
    """Measure all three with one pass backwards through the network."""
    network, theta = density.network, density.theta(position)
    if not density.prior.has_few_paths(network):
        data = data.take(slice(None, None, math.ceil(density.rows / MEASURED_ROWS)))
    observed = density.observed(position, data)
    weights = jnp.broadcast_to(observed.weights, data.y.shape)
    columns = data.x, data.y, weights, observed.curvature * observed.noise**2
    if isinstance(network, CustomNetwork):
        at_once = max(1, GRADIENT_ENTRIES_AT_ONCE // network.size)
        total = partial(_row_by_row_sums, network, theta, observed)
        diagonal, variance = sum_rows(total, *columns, axis=0, at_once=at_once) / len(data.y)
        reserve = _pooled(network, diagonal)  # One typical row, with no layers to look through.
    else:
        sums = sum_rows(partial(_sums, network, theta, observed), *columns, axis=0)
        diagonal, variance, squares = jax.tree.map(lambda total: total / len(data.y), sums)
        reserve = _one_open_row(network, theta, squares) * columns[-1].mean()
    diagonal *= density.rows
    if not density.prior.has_few_paths(network):
        reserve += POOLING * _pooled(network, diagonal)
    variance *= density.rows * _sampling_variance(density.rows, batch_size)
    return Curvature(diagonal, reserve, variance / observed.noise**2)


def position_scale(density: WeightDensity, precision: Array, variance: Array) -> Array:
    """Each coordinate's conditional posterior standard deviation, given its prior `variance`."""
    for_extras = (2 * density.rows * density.weight + 2) ** -0.5
    return density.join(jax.lax.rsqrt(precision + 1 / variance), for_extras)


def largest_curvature(
    rng_key: Key, density: WeightDensity, position: Array, scale: Array, batch: Data
) -> Array:
    """The top eigenvalue of the preconditioned Gauss-Newton matrix, plus 1 for the prior.

    Units overlap heavily, so this is often a hundred times the diagonal.
    """
    theta, theta_scale = density.theta(position), density.theta(scale)
    _, forward = jax.linearize(lambda theta: density.network.apply(theta, batch.x), theta)
    backward = jax.linear_transpose(forward, theta)
    weights = density.observed(position, batch).curvature * (density.rows / len(batch.y))

    def iterate(direction: Array, _: None) -> tuple[Array, Array]:
        image = theta_scale * backward(weights * forward(theta_scale * direction))[0]
        length = jnp.linalg.norm(image)
        return image / (length + 1e-30), length

    start = jax.random.normal(rng_key, theta.shape)
    measured = jax.lax.scan(iterate, start, length=POWER_ITERATIONS)[1][-1]
    return jnp.maximum(measured, LEAST_CURVATURE_A_UNIT * _waking_units(density)) + 1


def gradient_noise(curvature: Curvature, theta_scale: Array) -> Array:
    """The minibatch gradient's variance over the curvature: about rows / batch size."""
    weights = theta_scale**2
    return jnp.sum(weights * curvature.gradient_variance) / (
        jnp.sum(weights * curvature.diagonal) + 1e-30
    )


def _sums(
    network: Network,
    theta: Theta,
    observed: Observed,
    is_real: Array,
    x: Array,
    y: Rows,
    weights: Rows,
    curvature: Rows,
) -> tuple[Array, Array, list[Array]]:
    """Sums over rows of f's squared gradient, of that times r², and of squared activations."""
    layers, activations = network.unflatten(theta), network.activations(theta, x)
    outputs = affine(layers[-1], activations[-1])[0]
    # The derivatives of f by each layer's (units, rows) inputs, from the last layer down.
    slopes = [jnp.where(outputs == network.clipped(outputs), is_real, 0)[None]]
    for (matrix, _), source in zip(layers[:0:-1], activations[:0:-1], strict=True):
        slopes.insert(0, jnp.where(source > 0, matmul(matrix.T, slopes[0]), 0))
    squares = [source**2 for source in activations]

    def total(row_weights: Rows) -> Array:
        weighted = (slope**2 * row_weights for slope in slopes)
        return network.flatten(
            (matmul(each, square.T), each.sum(axis=1))
            for each, square in zip(weighted, squares, strict=True)
        )

    roughness = _roughness(observed._replace(y=y, weights=weights), network.clipped(outputs))
    return (
        total(curvature),
        total(roughness),
        [square.sum(axis=1, where=is_real) for square in squares],
    )


def _row_by_row_sums(
    network: CustomNetwork,
    theta: Theta,
    observed: Observed,
    is_real: Array,
    x: Array,
    y: Rows,
    weights: Rows,
    curvature: Rows,
) -> Array:
    """The first two of `_sums`, for any function. It may be undefined at rows that pad."""
    roughness = _roughness(observed._replace(y=y, weights=weights), network.apply(theta, x))
    gradient = jax.grad(lambda theta, row: network.apply(theta, row[None])[0])
    squares = jnp.where(is_real[:, None], jax.vmap(gradient, (None, 0))(theta, x) ** 2, 0)
    return matmul(jnp.where(is_real, jnp.stack([curvature, roughness]), 0), squares)


def _roughness(observed: Observed, f: Rows) -> Rows:
    """Squared scores at unit noise, less the part that neighbours share, which strata cancel."""
    scores = observed.score(f) * observed.noise**2
    return jnp.diff(scores, prepend=scores[1:2].sum()) ** 2 / 2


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


def _waking_units(density: WeightDensity) -> int:
    network = density.network
    if isinstance(network, CustomNetwork):
        # A hidden unit lies along one side of two weight matrices.
        return sum(sum(shape) for shape in network.shapes if len(shape) > 1) // 2
    # Under a sparse prior few units are connected, and hardly any wake.
    return network.width if density.prior.has_few_paths(network) else network.depth * network.width
