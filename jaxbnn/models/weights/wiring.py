"""Which units and weights of a sparse network can affect its output.

A unit is *heard* if a path of slab weights leads from it to the output, and *fed* if one leads
to it from an input or a bias. Sets of weights are boolean vectors laid out like `theta`.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbnn.core.arrays import Key
from jaxbnn.core.network import Network


def heard_units(network: Network, in_slab: Array) -> list[Array]:
    """The heard units of each hidden layer."""
    heard = [jnp.ones(1, bool)]
    for weights, _ in reversed(network.unflatten(in_slab)[1:]):
        heard.append(jnp.any(weights & heard[-1][:, None], axis=0))
    return heard[:0:-1]


def fed_units(network: Network, in_slab: Array) -> list[Array]:
    """The fed units of each hidden layer."""
    fed = [jnp.ones(network.inputs, bool)]
    for weights, biases in network.unflatten(in_slab)[:-1]:
        fed.append(jnp.any(weights & fed[-1], axis=1) | biases)
    return fed[1:]


def into(network: Network, units: Sequence[Array]) -> Array:
    """The weights and biases that enter these hidden units or the output."""
    targets = [*units, jnp.ones(1, bool)]
    return network.flatten(
        (jnp.broadcast_to(target[:, None], shape), target)
        for target, shape in zip(targets, network.shapes, strict=True)
    )


def out_of(network: Network, units: Sequence[Array]) -> Array:
    """The weights that leave these hidden units or an input, and all biases."""
    sources = [jnp.ones(network.inputs, bool), *units]
    return network.flatten(
        (jnp.broadcast_to(source, shape), jnp.ones(shape[0], bool))
        for source, shape in zip(sources, network.shapes, strict=True)
    )


def among(network: Network, units: Sequence[Array]) -> Array:
    """The weights of the smaller network that has these hidden units alone."""
    return into(network, units) & out_of(network, units)


def first_units(network: Network, width: ArrayLike) -> Array:
    return among(network, [jnp.arange(network.width) < width] * network.depth)


def unheard(network: Network, in_slab: Array) -> Array:
    """The weights into unheard units. Changing them changes neither f nor this set."""
    return ~into(network, heard_units(network, in_slab))


def unfed(network: Network, in_slab: Array) -> Array:
    """The weights out of unfed units. Changing them changes neither f nor this set."""
    return ~out_of(network, fed_units(network, in_slab))


def connected(network: Network, in_slab: Array) -> Array:
    """The slab weights that lie on a path to the output."""
    return in_slab & ~unheard(network, in_slab) & ~unfed(network, in_slab)


def choose(rng_key: Key, allowed: Array, count: ArrayLike) -> Array:
    """A uniformly random subset of `allowed` with `count` members."""
    return largest(jnp.where(allowed, jax.random.uniform(rng_key, allowed.shape), -1), count)


def largest(scores: Array, count: ArrayLike) -> Array:
    """Exactly `count` of the highest scores, whatever the ties."""
    is_chosen = jnp.arange(len(scores)) < count
    return jnp.zeros_like(is_chosen).at[jnp.argsort(-scores)].set(is_chosen, unique_indices=True)
