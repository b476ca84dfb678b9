"""The dense part's turn in a sweep: follow the geometry, then run SGHMC on the residual."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import UInt32

from jaxbnn.core.arrays import Flag, Rows, Scalar, Theta, stored_as
from jaxbnn.core.augmentation import RowForm
from jaxbnn.core.rows import gradient_of_sum
from jaxbnn.core.variates import GAMMA_TRIES, gamma, uniform
from jaxbnn.mcmc import coin_sghmc, langevin, sghmc
from jaxbnn.mcmc.sghmc import LEAST_CURVATURE_A_UNIT
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.moves import metric
from jaxbnn.models.hybrid.moves.metric import Curvature, Sensitivity
from jaxbnn.models.hybrid.state import HybridDensity, Position

MEASURED_ROWS = 512
# Weights travel far along directions that barely change f. Beyond this much minibatch noise the
# friction falls as the step does, or they would creep.
FRICTION, FULL_FRICTION_NOISE = 0.002, 6
SCATTERED_READS = 8  # Rows can be read in order for the price of one that is picked out.
STIFFNESS = 0.5
AFTER_SOUND, AFTER_HOT, AFTER_DIVERGED = 1.02, 0.9, 0.6  # Factors on the step.
SUDDEN_GROWTH = 2  # An average may not lag further than this factor behind a rising curvature.


@stored_as("momentum curvature direction largest_curvature caution")
class Dynamics(NamedTuple):
    """What carries over between trajectories. Curvatures are running averages."""

    momentum: Theta
    curvature: Curvature
    direction: Theta  # The stiffest.
    largest_curvature: Scalar
    step_factor: Scalar  # Shortens the step after a trajectory that ran hot.

    @classmethod
    def first(cls, dense: Dense, normals: Array) -> Self:
        zeros = jnp.zeros_like(normals)
        overlaps = [jnp.zeros((fan_in, fan_in), zeros.dtype) for _, fan_in in dense.shapes]
        return cls(normals[::-1], Curvature(zeros, overlaps), normals, zeros[0], zeros[0] + 1)


class Info(NamedTuple):
    step_size: Array
    temperature: Array
    temperature_error: Array  # Its standard deviation in a sound chain.


class Variates(NamedTuple):
    """The random uint32 of one trajectory."""

    rows: UInt32[Array, "minibatches batch"]
    coins: UInt32[Array, "words weights"]
    energies: UInt32[Array, "3 tries layers"]

    @classmethod
    def shapes(cls, dense: Dense, gradients: int, batch_size: int) -> list[tuple[int, ...]]:
        words = -(-gradients // coin_sghmc.COINS_A_WORD)
        batches = _measured_batches(batch_size) + gradients
        return [(batches, batch_size), (words, dense.size), (3, GAMMA_TRIES, dense.depth + 1)]


def step(
    variates: Variates,
    density: HybridDensity,
    position: Position,
    prior_scales: Theta,
    dynamics: Dynamics,
    augmented: RowForm,
    data: HybridData,
    learning_rate: Scalar,
    power: Scalar,
) -> tuple[Theta, Dynamics, Info]:
    """Return the new `theta`. `learning_rate` is the weight of this sweep in the averages.

    The likelihood is raised to `power`, which only warm-up lowers.
    """
    dense, rows = density.dense, len(data.y)
    noise = jnp.float32(density.noise(position.log_noise, data))
    stratum, batch_size = rows // variates.rows.shape[1], variates.rows.shape[1]
    drawn = stratum * jnp.arange(batch_size, dtype=jnp.uint32) + variates.rows % stratum
    x, *columns = data.x, position.f - position.dense_values, *jax.tree.leaves(augmented)
    if rows > SCATTERED_READS * drawn.size:  # Lay out only the rows that were drawn.
        x, *columns = (part[..., drawn.ravel()] for part in (x, *columns))
        drawn = jnp.arange(drawn.size, dtype=jnp.uint32).reshape(drawn.shape)
    table = jnp.vstack([dense.read(x, position.gates.ports), *columns], dtype=jnp.float32).T
    measured, batches = jnp.split(drawn, [_measured_batches(batch_size)])

    def take(chosen: Array) -> tuple[Array, Array, RowForm, Array, Array]:
        batch = (table if stratum == 1 else table.at[chosen].get(mode="promise_in_bounds")).T
        weight = jnp.float32(power * rows / batch.shape[1])
        return batch[:-5], batch[-5], type(augmented)(*batch[-4:]), noise, weight

    def packed(vector: Array) -> Any:
        return dense.packed(dense.unflatten(vector))

    def log_likelihood(position: Any, inputs: Array, offsets: Array, own: RowForm) -> Array:
        layers = dense.unpacked(position)
        values, tilts = dense.outputs(layers, dense.activations(layers, inputs)[-1])
        return own.log_likelihood(values + offsets, noise, tilts).sum()

    def gradient(position: Any, chosen: Array) -> Any:
        *batch, _, weight = take(chosen)
        return gradient_of_sum(lambda *own: weight * log_likelihood(*own), position, *batch)

    sensitivity = Sensitivity.of(dense, position.theta, *take(measured.ravel()))

    def average(old: Array, new: Array) -> Array:
        return old + learning_rate.astype(jnp.float32) * (new - old)

    now = Curvature.of(dense, sensitivity)
    curvature = jax.tree.map(average, dynamics.curvature, now)
    diagonal = jnp.maximum(curvature.diagonal, now.diagonal / SUDDEN_GROWTH**2)
    curvature = curvature._replace(diagonal=diagonal)
    scale, roots = metric.metric(dense, curvature, prior_scales)
    direction, stiffest = metric.stiffest(dense, sensitivity, scale, roots, dynamics.direction)
    largest = jnp.maximum(average(dynamics.largest_curvature, stiffest), stiffest / SUDDEN_GROWTH)

    misfit = _misfit(density, position.f, noise, augmented, data.weights)
    gradient_noise = jnp.asarray((stratum - 1) * misfit * power, jnp.float32)
    bounded = jnp.maximum(largest, LEAST_CURVATURE_A_UNIT * dense.width)
    step_size = sghmc.largest_step_size(bounded, gradient_noise) * dynamics.step_factor
    step_size *= (STIFFNESS / sghmc.STIFFNESS) ** 0.5
    is_moving = prior_scales > 0
    precision = jnp.where(is_moving, prior_scales**-2, 0)
    log_prior_grad = partial(jax.tree.map, jnp.multiply, packed(-precision))
    layers, momenta = coin_sghmc.run(
        langevin.State(
            packed(position.theta), dense.packed(_reheated(variates, dense, dynamics.momentum))
        ),
        batches,
        langevin.Target(gradient, log_prior_grad),
        len(batches),
        coins=jax.vmap(packed)(variates.coins),
        strides=packed(step_size * scale),
        friction=FRICTION * jax.lax.rsqrt(jnp.maximum(gradient_noise / FULL_FRICTION_NOISE, 1)),
        gradient_noise=gradient_noise,
        roots=dense.packed(roots),
    )
    theta, momentum = (dense.flatten(dense.unpacked(own)) for own in (layers, momenta))
    moved = Dynamics(momentum, curvature, direction, largest, dynamics.step_factor)
    temperature = jnp.mean(momentum**2, where=is_moving)
    return theta, moved, Info(step_size, temperature, jnp.sqrt(2 / is_moving.sum()))


def judge(
    old: Dynamics, new: Dynamics, info: Info, gain: Scalar, rows: Scalar, step_scale: float
) -> tuple[Dynamics, Flag]:
    """The next dynamics, and whether a trajectory with this `gain` in log-likelihood stands."""
    # Chance moves a log-likelihood by about the root of the rows; a divergence, by far more.
    is_sound = gain > -50 - 5 * jnp.sqrt(rows) - 0.1 * rows
    is_sound &= info.temperature < 4 + 6 * info.temperature_error
    is_hot = info.temperature > 1.03 + 4.5 * info.temperature_error
    factor = jnp.where(is_sound, jnp.where(is_hot, AFTER_HOT, AFTER_SOUND), AFTER_DIVERGED)
    return new._replace(
        momentum=jnp.where(is_sound, new.momentum, -old.momentum),
        step_factor=jnp.minimum(new.step_factor * factor, step_scale).astype(jnp.float32),
    ), is_sound


def _misfit(density: HybridDensity, f: Rows, noise: Scalar, rows: RowForm, weights: Rows) -> Scalar:
    """The variance of the rows' gradients over their curvature. A learned noise matches them."""
    if density.learns_noise:
        return weights @ weights / jnp.maximum(weights.sum(), 1)
    pulls = jax.grad(lambda f: rows.log_likelihood(f, noise, 0.0).sum())(f)
    return pulls @ pulls / jnp.maximum(rows.curvatures(f, noise).sum(), 1)


def _reheated(variates: Variates, dense: Dense, momentum: Theta) -> list[Array]:
    """Redraw each layer's kinetic energy. Unlike friction, that leaves its direction alone."""
    layers = dense.unflatten(momentum)
    energies = gamma(uniform(variates.energies), jnp.array([own.size / 2 for own in layers]))
    return [
        own * jnp.sqrt(2 * jnp.float32(energy) / jnp.sum(own**2))
        for own, energy in zip(layers, energies, strict=True)
    ]


def _measured_batches(batch_size: int) -> int:
    return -(-MEASURED_ROWS // batch_size)
