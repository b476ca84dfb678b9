"""The two quantities that limit a step: the largest curvature, and minibatch noise."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.custom_network import CustomNetwork
from jaxbnn.models.weights.state import Data, Model
from jaxbnn.models.weights.warmup.preconditioner import Curvature

POWER_ITERATIONS = 8
# Where the data say little, units fall idle and the curvature is low until they wake together.
# The step allows for that: this much curvature a hidden unit is usual once they are awake.
LEAST_CURVATURE_A_UNIT = 2


def largest_curvature(
    rng_key: Array, model: Model, position: Array, scale: Array, batch: Data
) -> Array:
    """The top eigenvalue of the preconditioned Gauss-Newton matrix, plus 1 for the prior.

    Units overlap heavily, so this is often a hundred times the diagonal.
    """
    theta, theta_scale = model.theta(position), model.theta(scale)
    _, forward = jax.linearize(lambda theta: model.network.apply(theta, batch.x), theta)
    backward = jax.linear_transpose(forward, theta)
    weight = model.rows / (len(batch.y) * model.noise(position, batch) ** 2)

    def iterate(direction: Array, _: None) -> tuple[Array, Array]:
        image = weight * theta_scale * backward(forward(theta_scale * direction))[0]
        length = jnp.linalg.norm(image)
        return image / (length + 1e-30), length

    start = jax.random.normal(rng_key, theta.shape)
    measured = jax.lax.scan(iterate, start, length=POWER_ITERATIONS)[1][-1]
    return jnp.maximum(measured, LEAST_CURVATURE_A_UNIT * _waking_units(model)) + 1


def gradient_noise(curvature: Curvature, theta_scale: Array) -> Array:
    """The minibatch gradient's variance over the curvature: about rows / batch size."""
    weights = theta_scale**2
    return jnp.sum(weights * curvature.gradient_variance) / (
        jnp.sum(weights * curvature.diagonal) + 1e-30
    )


def _waking_units(model: Model) -> int:
    network = model.network
    if isinstance(network, CustomNetwork):
        # A hidden unit lies along one side of two weight matrices.
        return sum(sum(shape) for shape in network.shapes if len(shape) > 1) // 2
    # Under a sparse prior few units are connected, and hardly any wake.
    return network.width if model.prior.has_few_paths(network) else network.depth * network.width
