"""A Gibbs move on the adaptive prior's N, which leaves f as it is.

Only the weights into heard units affect f. Holding them and summing out the others leaves a
distribution of N in closed form. The network has room for the largest N, and the units that
exist are a uniformly random subset of each layer.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core.arrays import Key
from jaxbnn.core.network import Network
from jaxbnn.models.weights import wiring
from jaxbnn.models.weights.moves.mask import State, refill
from jaxbnn.models.weights.prior.adaptive import Adaptive
from jaxbnn.models.weights.prior.base import Components


def step(rng_key: Key, network: Network, prior: Adaptive, state: State) -> tuple[State, Components]:
    """Draw N, the units that exist and the unheard weights. Returns the prior at that N too."""
    size_key, units_key, refill_key = jax.random.split(rng_key, 3)
    heard = jnp.stack(wiring.heard_units(network, state.in_slab))
    is_held = wiring.into(network, list(heard))
    held = State(jnp.where(is_held, state.theta, 0), state.in_slab & is_held)
    size = 1 + jax.random.categorical(size_key, log_conditional(network, prior, held, heard))

    spare = prior.width(size) - heard.sum(axis=1)
    others = jax.vmap(wiring.choose)(jax.random.split(units_key, network.depth), ~heard, spare)
    exists = wiring.among(network, list(heard | others))
    components = prior.components()._replace(slab_scale=prior.bound(size), exists=exists)
    count = prior.nonzeros(size) - held.in_slab.sum()
    return refill(refill_key, components, held, exists & ~is_held, count), components


def log_conditional(network: Network, prior: Adaptive, held: State, heard: Array) -> Array:
    """The unnormalised log probability of each N, given the weights into heard units."""
    sizes, units, count = prior.sizes, heard.sum(axis=1), held.in_slab.sum()
    widths, bounds = prior.width(sizes)[:, None], prior.bound(sizes)
    fan_in = np.where(np.arange(network.depth) == 0, network.inputs, widths) + 1
    free = jnp.sum((widths - units) * fan_in, axis=1)
    surplus = prior.nonzeros(sizes) - count
    most = prior.nonzeros(int(sizes[-1]))
    value = (
        prior.log_size_probabilities
        - prior.log_mask_counts(network.inputs)
        + _log_falling(free, surplus, most)
        - _log_falling(surplus, surplus, most)
        # The chance that the heard units are among those that exist.
        + _log_falling(jnp.asarray(widths), units, network.width).sum(axis=1)
        - count * np.log(2 * bounds)
    )
    fits = (surplus >= 0) & (surplus <= free) & (units.max() <= widths[:, 0])
    return jnp.where(fits & (jnp.abs(held.theta).max() <= bounds), value, -jnp.inf)


def _log_falling(top: Array, factors: Array, most: int) -> Array:
    """log(top! / (top - factors)!), term by term: a difference of log-gammas is too coarse."""
    index = jnp.arange(most)
    terms = jnp.log(jnp.maximum(top[..., None] - index, 1))
    return jnp.where(index < factors[..., None], terms, 0).sum(axis=-1)
