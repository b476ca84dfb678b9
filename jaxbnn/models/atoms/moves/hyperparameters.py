"""Metropolis steps on the noise and the atoms prior's hyperparameters, given the atoms."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxbnn.core.arrays import Scalar, select
from jaxbnn.core.variates import log_uniform, normal
from jaxbnn.models.atoms.prior import HYPER_MARKS
from jaxbnn.models.atoms.state import AtomData, AtomDensity, Position, Products

HYPER_STEPS = 0.05, 0.5
NOISE_TRIES = 2
VARIATES = 4, 1 + HYPER_MARKS + NOISE_TRIES  # The shape of a step's uniform numbers.


def step(
    uniforms: Float[Array, "4 turns"],
    density: AtomDensity,
    position: Position,
    products: Products,
    data: AtomData,
    extra_noise: Scalar,
) -> Position:
    """Try to move each in turn. A mark wraps around, which keeps its move symmetric."""
    noise_turn = HYPER_MARKS
    turns = [*range(HYPER_MARKS)] * (data.inputs == 1)
    # Weighted rows hold their noise fixed: it moves with their weights.
    turns += [noise_turn] * NOISE_TRIES * (density.learns_noise and not density.weights_rows)
    if not turns:
        return position
    # The first turn moves nothing. It finds the present density without more code to compile.
    whose = jnp.array([-1, *turns])
    for_length, for_radius, for_angle, for_accept = uniforms[:, : len(whose)]
    lengths = jnp.where(
        whose == noise_turn,
        log_uniform(for_length, 1 / jnp.sqrt(data.rows), 2 / data.rows**0.25),
        log_uniform(for_length, *HYPER_STEPS),
    )
    changes = (whose[:, None] == jnp.arange(noise_turn + 1)) * (
        lengths * normal(for_radius, for_angle)
    )[:, None]

    def turn(carry: tuple, item: tuple[Array, Array]) -> tuple[tuple, None]:
        (hyper, log_noise, log_density), (change, log_uniform) = carry, item
        hyper, log_noise = (hyper + change[:-1]) % 1, log_noise + change[-1]
        moved = position._replace(hyper=hyper, log_noise=log_noise)
        new = density.log_density(moved, products, data, extra_noise)
        return select(log_uniform < new - log_density, (hyper, log_noise, new), carry), None

    first = position.hyper, position.log_noise, jnp.asarray(-jnp.inf)
    (hyper, log_noise, _), _ = jax.lax.scan(turn, first, (changes, jnp.log(for_accept)))
    return position._replace(hyper=hyper, log_noise=log_noise)
