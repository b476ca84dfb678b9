"""A Gibbs move that multiplies a unit's incoming weights by c and divides its outgoing ones by c.

f does not change, so gradient steps barely move that way. Yet under the adaptive prior the
largest weight decides which N are possible.

The preconditioner suits only nearby scales. So each unit has a *place*, uniform on [0, 1] and
independent of the weights, which moves along with log c and may not leave that interval.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxbnn.core.arrays import Key, Theta
from jaxbnn.core.network import Network
from jaxbnn.models.weights.moves.mask import State

WINDOW = 0.6  # The change in log c that takes a place from 0 to 1.


def draw_places(rng_key: Key, network: Network) -> Array:
    return jax.random.uniform(rng_key, (network.depth, network.width))


def step(
    rng_key: Key, network: Network, bound: Array, state: State, places: Float[Array, "depth width"]
) -> tuple[State, Float[Array, "depth width"], Theta]:
    """Rescale the units of every other layer, under a uniform slab with exact zeros.

    Returns the state, the places, and the factor by which each weight grew.
    """
    parity_key, gain_key = jax.random.split(rng_key)
    incoming, outgoing = _by_unit(network, jnp.abs(state.theta))
    low = jnp.maximum(-WINDOW * places, jnp.log(outgoing.max(axis=-1) / bound))
    high = jnp.minimum(WINDOW * (1 - places), jnp.log(bound / incoming.max(axis=-1)))
    # The slab is flat, so log c has the Jacobian's density, exp(power · log c).
    power = jnp.subtract(*(part.sum(axis=-1) for part in _by_unit(network, state.in_slab)))
    uniform, rate = jax.random.uniform(gain_key, places.shape), jnp.abs(power)
    inset = -jnp.log1p(uniform * jnp.expm1(-rate * (high - low))) / rate
    inset = jnp.where(power == 0, uniform * (high - low), inset)
    log_gains = jnp.where(power > 0, high - inset, low + inset)
    # Units in neighbouring layers share a weight, so they cannot move at once.
    is_due = jnp.arange(network.depth) % 2 == jax.random.bernoulli(parity_key)
    log_gains = jnp.where(is_due[:, None], log_gains, 0)

    gains = [jnp.ones(network.inputs), *jnp.exp(log_gains), jnp.ones(1)]
    factors = network.flatten((after[:, None] / before, after) for before, after in pairwise(gains))
    theta = jnp.clip(state.theta * factors, -bound, bound)
    return state._replace(theta=theta), places + log_gains / WINDOW, factors


def _by_unit(network: Network, values: Array) -> tuple[Array, Array]:
    """The (depth, width, ...) values that enter each hidden unit, and those that leave it."""
    layers = network.unflatten(values)
    length = max(network.inputs, network.width) + 1

    def stack(parts: list[Array]) -> Array:
        return jnp.stack([jnp.pad(part, ((0, 0), (0, length - part.shape[1]))) for part in parts])

    incoming = [jnp.column_stack(layer) for layer in layers[:-1]]
    return stack(incoming), stack([weights.T for weights, _ in layers[1:]])
