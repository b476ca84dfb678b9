"""The rules of BlackJAX's MCLMC tuner, a step at a time. Its own loop cannot be interrupted."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import stored_as
from jaxbnn.mcmc import lazy

MEMORY = 149 / 151  # Of the step's estimate, which then rests on about 150 steps.
TRUSTED_LOG_EXCESS = 9.0  # A step whose error is further from the aim says little.
RETREAT = 0.8  # After a step to non-finite values.
TRACED_STEPS, TRACED_WEIGHTS = 2048, 32
LENGTH_OVER_MEMORY = 0.4  # L, over the distance that the chain travels for one effective draw.


@stored_as("trust error ceiling exposure means variances trace steps")
class Tuning(NamedTuple):
    trust: Array
    error: Array  # The trusted sum of the energy's squared error, at a step of 1.
    ceiling: Array
    exposure: Array  # The distance over which the moments were gathered.
    means: Array
    variances: Array
    trace: Array  # The latest positions of a few weights, as a ring.
    steps: Array

    @classmethod
    def first(cls, position: Array) -> Self:
        zero, trace = jnp.zeros(()), jnp.zeros((TRACED_STEPS, len(_traced(position))))
        moments = position, jnp.ones_like(position)
        return cls(zero, zero, zero + jnp.inf, zero, *moments, trace, jnp.zeros((), int))


def update(
    old: Tuning, position: Array, step_size: Array, excess: Array, is_sound: Array
) -> tuple[Tuning, Array]:
    """The next step size. `excess` is the squared energy error over its aim, and grows as step⁶."""
    excess = jnp.where(is_sound, excess, 0) + 1e-8
    weight = jnp.exp(-0.5 * (jnp.log(excess) / TRUSTED_LOG_EXCESS) ** 2)
    trust, error = MEMORY * old.trust + weight, MEMORY * old.error + weight * excess / step_size**6
    ceiling = jnp.where(is_sound, old.ceiling, RETREAT * step_size)

    exposure, offset = old.exposure + step_size, position - old.means
    share = step_size / exposure
    moments = old.means + share * offset, (1 - share) * (old.variances + share * offset**2)
    trace = old.trace.at[old.steps % TRACED_STEPS].set(_traced(position))
    new = Tuning(trust, error, ceiling, exposure, *moments, trace, old.steps + 1)
    return new, jnp.minimum((trust / error) ** (1 / 6), ceiling)


def decoherence_length(tuning: Tuning, steps: int, step_size: Array, otherwise: Array) -> Array:
    """From the autocorrelation over the last `steps` steps."""
    latest = jnp.roll(tuning.trace, -tuning.steps, axis=0)[-steps:]
    times = len(latest) / lazy.blackjax().diagnostics.effective_sample_size(latest[None])
    length = LENGTH_OVER_MEMORY * step_size * jnp.mean(times, where=jnp.isfinite(times))
    return jnp.where(jnp.isfinite(length), length, otherwise)


def _traced(position: Array) -> Array:
    return position[:: -(-len(position) // TRACED_WEIGHTS)]
