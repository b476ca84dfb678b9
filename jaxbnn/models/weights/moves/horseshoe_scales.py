"""Updates of the horseshoe's scales given the weights. They read no data.

The global scale moves with the local ones integrated out, so whatever needs those must draw them
afresh. An exact zero, which only a start holds, says nothing about either.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key, Scalar, Theta
from jaxbnn.models.weights.prior import horseshoe_density
from jaxbnn.models.weights.prior.horseshoe import Horseshoe

GLOBAL_STEPS = 3
STRIDE = 4.0  # Over the root of the weights' number: about twice the spread of log τ given them.


def draw_local(rng_key: Key, prior: Horseshoe, theta: Theta, log_global_scale: Scalar) -> Array:
    """An exact draw of every local scale s.

    With 1/s² = 1/c² + 2x/θ², the density of x > 0 is proportional to exp(-x) / (z + x).
    """
    theta = jnp.where(theta == 0, jnp.exp(log_global_scale), theta)
    log_z = horseshoe_density.log_distance(theta, log_global_scale, prior.slab_scale)
    excess = _draw_excess(rng_key, jnp.exp(jnp.clip(log_z, -70, 40)))
    return jax.lax.rsqrt(prior.slab_scale**-2 + 2 * excess / horseshoe_density.size(theta) ** 2)


def step_global(rng_key: Key, prior: Horseshoe, theta: Theta, log_global_scale: Scalar) -> Array:
    """A few steps of random-walk Metropolis on log τ."""

    def step(old: Array, variates: tuple[Array, Array]) -> tuple[Array, None]:
        new = old + STRIDE / math.sqrt(len(theta) + 1) * variates[0]
        log_ratio = log_prior_gain(prior, (theta, old), (theta, new))
        return jnp.where(jnp.log(variates[1]) < log_ratio, new, old), None

    normal_key, accept_key = jax.random.split(rng_key)
    shape = (GLOBAL_STEPS,)
    variates = jax.random.normal(normal_key, shape), jax.random.uniform(accept_key, shape)
    return jax.lax.scan(step, log_global_scale, variates)[0]


def log_prior_gain(prior: Horseshoe, old: tuple[Array, Array], new: tuple[Array, Array]) -> Array:
    """Between two pairs of theta and log τ. Subtracting sums would lose it in float32."""
    before, after = (horseshoe_density.log_density(*own, prior.slab_scale) for own in (old, new))
    gain = prior.log_global_density(new[1]) - prior.log_global_density(old[1])
    return gain + jnp.sum(after - before, where=old[0] != 0)


def _draw_excess(rng_key: Key, z: Array) -> Array:
    """By rejection from 1 / (z + x) below 1 and exp(-x) / (z + 1) above. Most are kept."""
    near_mass, far_mass = jnp.log1p(1 / z), 1 / (math.e * (z + 1))

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, excess, is_open = carry
        place, accept = jax.random.uniform(jax.random.fold_in(rng_key, count), (2, len(z)))
        total = near_mass + far_mass
        is_near = place * total < near_mass
        far = 1 - jnp.log((1 - place) * total / far_mass)
        proposed = jnp.where(is_near, z * jnp.expm1(place * total), far)
        # A diverged weight compares as false, so it too ends the loop.
        is_refused = accept > jnp.where(is_near, jnp.exp(-proposed), (z + 1) / (z + proposed))
        return count + 1, jnp.where(is_open, proposed, excess), is_open & is_refused

    first = jnp.zeros((), int), z, jnp.ones_like(z, bool)
    return jax.lax.while_loop(lambda carry: carry[2].any(), attempt, first)[1]
