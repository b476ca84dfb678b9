"""A Metropolis move that multiplies the global scale and the small weights by one factor.

Given thousands of small weights the global scale can hardly move, nor they given it. The data do
not see those weights, so both can move far together. The move reads all rows.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key, Scalar, Theta, select
from jaxbnn.models.weights.moves import horseshoe_scales
from jaxbnn.models.weights.moves.mask import Target
from jaxbnn.models.weights.prior.horseshoe import Horseshoe

TRIES = 2
LONGEST_STRIDE = 1.5  # In log τ. Strides are log-uniform, down to that of a step given the weights.


def step(
    rng_key: Key,
    target: Target,
    prior: Horseshoe,
    state: tuple[Theta, Scalar],
    unseen: Theta,
) -> tuple[tuple[Array, Array], Array]:
    """Move the pair of theta and log τ. Returns it and the share of tries accepted.

    `unseen` is the size below which each weight follows τ. It must not depend on the state.
    """
    shortest = min(LONGEST_STRIDE, horseshoe_scales.STRIDE / math.sqrt(len(unseen) + 1))

    def attempt(old: tuple, variates: tuple[Array, Array]) -> tuple[tuple, Array]:
        ((theta, log_scale), f), (normal, (length, accept)) = old, variates
        shift = normal * shortest * (LONGEST_STRIDE / shortest) ** length
        moved, log_jacobian = stretch(theta, unseen, shift)
        new = (moved, log_scale + shift), target.f(moved)
        log_ratio = (
            target.observed.gain(f, new[1])
            + horseshoe_scales.log_prior_gain(prior, old[0], new[0])
            + log_jacobian
        )
        is_accepted = jnp.log(accept) < log_ratio
        return select(is_accepted, new, old), is_accepted

    normal_key, uniform_key = jax.random.split(rng_key)
    variates = jax.random.normal(normal_key, (TRIES,)), jax.random.uniform(uniform_key, (TRIES, 2))
    (state, _), accepted = jax.lax.scan(attempt, (state, target.f(state[0])), variates)
    return state, jnp.mean(accepted, dtype=float)


def stretch(theta: Theta, unseen: Theta, shift: Array) -> tuple[Array, Array]:
    """Multiply exp(u) - 1 by exp(2 shift), where u = (θ / unseen)², and give the log Jacobian.

    Small weights grow by exp(shift), large ones hardly change, and -shift undoes the move.
    """
    u = jnp.maximum((theta / unseen) ** 2, 1e-20)
    rise = jnp.log1p(jnp.expm1(2 * shift) * -jnp.expm1(-u))
    log_factor = 0.5 * jnp.log1p(rise / u)
    log_slopes = 2 * shift - rise - log_factor
    return theta * jnp.exp(log_factor), jnp.sum(log_slopes, where=theta != 0)
