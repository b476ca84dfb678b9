"""The dense part's turn in a sweep: follow the geometry, then run SGHMC on the residual."""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.mcmc import coin_sghmc, langevin, sghmc
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.moves import metric as layer_metric
from jaxbnn.models.hybrid.moves.metric import Curvature, Sensitivity
from jaxbnn.models.hybrid.state import HybridModel, Position, log_likelihood
from jaxbnn.models.weights.warmup.step_size import LEAST_CURVATURE_A_UNIT

MEASURED_ROWS = 512
FRICTION = 0.002  # Weights travel far along directions that barely change f.
STIFFNESS = 0.5
SUDDEN_GROWTH = 2  # An average may not lag further than this factor behind a rising curvature.


class Dynamics(NamedTuple):
    """What carries over between rounds. Curvatures are running averages."""

    momentum: Array
    curvature: Curvature
    direction: Array
    largest_curvature: Array
    caution: Array  # Shortens the step after a round that ran hot.

    @classmethod
    def first(cls, dense: Dense, normals: Array) -> Self:
        zeros = jnp.zeros_like(normals)
        overlaps = [jnp.zeros((fan_in, fan_in), zeros.dtype) for _, fan_in in dense.shapes]
        return cls(normals[::-1], Curvature(zeros, overlaps), normals, zeros[0], zeros[0] + 1)


class Info(NamedTuple):
    step_size: Array
    temperature: Array
    temperature_error: Array  # Its standard deviation in a sound chain.


class Dice(NamedTuple):
    """The random uint32 of one round."""

    rows: Array  # (minibatches, batch size)
    coins: Array  # (words, weights)

    @classmethod
    def shapes(cls, dense: Dense, gradients: int, batch_size: int) -> list[tuple[int, int]]:
        words = -(-gradients // coin_sghmc.COINS_A_WORD)
        return [(_measured_batches(batch_size) + gradients, batch_size), (words, dense.size)]


def step(
    dice: Dice,
    model: HybridModel,
    position: Position,
    prior_scales: Array,
    dynamics: Dynamics,
    data: HybridData,
    learning_rate: Array,
    worth: Array | float = 1.0,
) -> tuple[Array, Dynamics, Info]:
    """Return the new `theta`. `learning_rate` is the weight of this round in the averages.

    The likelihood is raised to the power `worth`, which only warm-up lowers.
    """
    dense, rows = model.dense, len(data.y)
    noise = model.noise(position.log_noise, data).astype(jnp.float32)
    stratum, batch_size = rows // dice.rows.shape[1], dice.rows.shape[1]
    drawn = stratum * jnp.arange(batch_size, dtype=jnp.uint32) + dice.rows % stratum
    x, *observed = data.x, data.y - position.corner_values, data.is_real
    observed[1] *= worth
    if rows > drawn.size:  # Lay out only the rows that were drawn.
        x, *observed = (part[..., drawn.ravel()] for part in (x, *observed))
        drawn = jnp.arange(drawn.size, dtype=jnp.uint32).reshape(drawn.shape)
    table = jnp.vstack([dense.read(x, position.gates.ports), *observed], dtype=jnp.float32).T
    measured, batches = jnp.split(drawn, [_measured_batches(batch_size)])

    def take(chosen: Array) -> tuple[Array, Array, Array]:
        batch = (table if stratum == 1 else table.at[chosen].get(mode="promise_in_bounds")).T
        return batch[:-2], batch[-2], batch[-1] * (rows / batch.shape[1])

    def log_likelihood_of(layers: list[Array], chosen: Array) -> Array:
        inputs, targets, weights = take(chosen)
        values, tilts = dense.outputs(layers, dense.activations(layers, inputs)[-1])
        return log_likelihood(targets - values, tilts, noise, weights)

    inputs, targets, weights = take(measured.ravel())
    sensitivity = Sensitivity.of(dense, position.theta, inputs, targets, noise, weights)

    def average(old: Array, new: Array) -> Array:
        return old + learning_rate.astype(jnp.float32) * (new - old)

    now = Curvature.of(dense, sensitivity)
    curvature = jax.tree.map(average, dynamics.curvature, now)
    diagonal = jnp.maximum(curvature.diagonal, now.diagonal / SUDDEN_GROWTH**2)
    curvature = curvature._replace(diagonal=diagonal)
    scale, roots = layer_metric.metric(dense, curvature, prior_scales)
    direction, stiffest = layer_metric.stiffest(
        dense, sensitivity, scale, roots, dynamics.direction
    )
    largest = jnp.maximum(average(dynamics.largest_curvature, stiffest), stiffest / SUDDEN_GROWTH)

    # A known noise may not match the residuals, which are what makes minibatch gradients vary.
    squares = jnp.sum(position.residuals(data) ** 2)
    misfit = 1.0 if model.learns_noise else squares / (data.rows * noise**2)
    gradient_noise = jnp.asarray((stratum - 1) * misfit * worth, jnp.float32)
    bounded = jnp.maximum(largest, LEAST_CURVATURE_A_UNIT * dense.width)
    step_size = sghmc.largest_step_size(bounded, gradient_noise) * dynamics.caution
    step_size *= (STIFFNESS / sghmc.STIFFNESS) ** 0.5
    is_moving = prior_scales > 0
    precision = jnp.where(is_moving, prior_scales**-2, 0)
    log_prior_grad = partial(jax.tree.map, jnp.multiply, dense.unflatten(-precision))
    layers, momenta = coin_sghmc.run(
        langevin.State(dense.unflatten(position.theta), dense.unflatten(dynamics.momentum)),
        batches,
        langevin.Target(jax.grad(log_likelihood_of), log_prior_grad),
        len(batches),
        coins=jax.vmap(dense.unflatten)(dice.coins),
        strides=dense.unflatten(step_size * scale),
        friction=FRICTION,
        gradient_noise=gradient_noise,
        roots=roots,
    )
    momentum = dense.flatten(momenta)
    moved = Dynamics(momentum, curvature, direction, largest, dynamics.caution)
    temperature = jnp.mean(momentum**2, where=is_moving)
    return dense.flatten(layers), moved, Info(step_size, temperature, jnp.sqrt(2 / is_moving.sum()))


def _measured_batches(batch_size: int) -> int:
    return -(-MEASURED_ROWS // batch_size)
