"""Metropolis moves that carry weights between spike and slab. They read all rows."""

from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm

from jaxbnn.core import rows as blocks
from jaxbnn.core.network import Network
from jaxbnn.models.weights import wiring
from jaxbnn.models.weights.prior.base import Components
from jaxbnn.models.weights.state import Data

Tree = TypeVar("Tree")


class Target(NamedTuple):
    """The posterior of the weights and their indicators, given the noise."""

    network: Network
    prior: Components
    data: Data
    noise: Array

    def residuals(self, theta: Array) -> Array:
        return self.data.y - blocks.map_rows(partial(self.network.apply, theta), self.data.x)

    def log_likelihood_gain(self, old: Array, new: Array) -> Array:
        """From two vectors of residuals. Subtracting their sums would lose it in float32."""
        return 0.5 * jnp.sum((old - new) * (old + new)) / self.noise**2


class State(NamedTuple):
    theta: Array
    in_slab: Array


def refill(rng_key: Array, prior: Components, state: State, free: Array, count: Array) -> State:
    """Draw the `free` weights from the prior; if it fixes their number, `count` in the slab."""
    mask_key, slab_key, spike_key = jax.random.split(rng_key, 3)
    if prior.log_odds is None:
        in_slab, spike = wiring.choose(mask_key, free, count), jnp.zeros(())
    else:
        in_slab = jax.random.bernoulli(mask_key, jax.nn.sigmoid(prior.log_odds), free.shape)
        spike = prior.spike_scale * jax.random.normal(spike_key, free.shape)
    theta = jnp.where(in_slab, prior.slab.sample(slab_key, free.shape), spike)
    return State(jnp.where(free, theta, state.theta), jnp.where(free, in_slab, state.in_slab))


def refresh_idle(
    rng_key: Array, target: Target, state: State, residuals: Array
) -> tuple[State, Array, Array]:
    """Redraw the weights into unheard units, or those out of unfed ones, from the prior.

    Returns the state, its residuals, and whether it is new.
    """
    side_key, refill_key, accept_key = jax.random.split(rng_key, 3)
    idle = target.prior.exists & jnp.where(
        jax.random.bernoulli(side_key),
        wiring.unheard(target.network, state.in_slab),
        wiring.unfed(target.network, state.in_slab),
    )
    proposed = refill(refill_key, target.prior, state, idle, jnp.sum(state.in_slab & idle))
    if target.prior.spike_scale == 0:
        return proposed, residuals, jnp.ones((), bool)
    # A spike of any width lets a little of these weights through to f.
    new = target.residuals(proposed.theta)
    log_ratio = target.log_likelihood_gain(residuals, new)
    is_accepted = jnp.log(jax.random.uniform(accept_key)) < log_ratio
    return *select(is_accepted, (proposed, new), (state, residuals)), is_accepted


class Dice(NamedTuple):
    """The random numbers of one flip, drawn in bulk because single draws are slow."""

    weight: Array
    partner: Array
    from_slab: Array
    slab: Array
    normal: Array
    accept: Array

    @classmethod
    def roll(cls, rng_key: Array, target: Target, flips: int) -> "Dice":
        uniform_key, slab_key, normal_key = jax.random.split(rng_key, 3)
        layer, place, partner, coin, accept = jax.random.uniform(uniform_key, (5, flips))
        # Each layer is picked equally often: the few weights of the first one matter most.
        lengths = np.array([rows * (columns + 1) for rows, columns in target.network.shapes])
        layer = (layer * len(lengths)).astype(int)
        first, length = jnp.asarray([lengths.cumsum() - lengths, lengths])[:, layer]
        weight = first + jnp.minimum((place * length).astype(int), length - 1)
        slab = target.prior.slab.sample(slab_key, (flips,))
        return cls(
            weight, partner, coin < 0.5, slab, jax.random.normal(normal_key, (flips,)), accept
        )


def flip(target: Target, state: State, residuals: Array, dice: Dice) -> tuple[State, Array, Array]:
    """Move one weight to the other component. If their counts are fixed, a partner crosses back.

    A weight enters the slab at a value from the slab itself or, as often, from the normal that
    the gradient at zero suggests. Returns the state, its residuals, and whether it is new.
    """
    prior, index = target.prior, jnp.arange(len(state.theta))
    here, leaves = index == dice.weight, state.in_slab[dice.weight]
    partner, log_odds, is_possible = jnp.zeros_like(here), prior.log_odds, jnp.ones((), bool)
    if log_odds is None:
        on, off = state.in_slab, ~state.in_slab & prior.exists
        running = jnp.cumsum(jnp.where(leaves, off, on))
        partner = index == jnp.argmax(running > jnp.floor(dice.partner * running[-1]))
        # The partner is one of those on, and in the reverse move one of those off.
        log_odds = jnp.log(on.sum() / off.sum())
        is_possible = jnp.any(here & prior.exists) & off.any()

    # The move and its reverse both expand about this point.
    base = jnp.where(here | partner, 0, state.theta)
    at_base, slope = jax.jvp(target.residuals, (base,), (here.astype(base.dtype),))
    precision = jnp.sum(slope**2) / target.noise**2 + 1 / prior.slab_variance
    mean, spread = -jnp.sum(slope * at_base) / target.noise**2 / precision, precision**-0.5
    entering = jnp.where(dice.from_slab, dice.slab, mean + spread * dice.normal)
    value = jnp.where(leaves, state.theta[dice.weight], entering)
    log_slab = prior.slab_log_density(value)
    log_proposal = jnp.logaddexp(log_slab, norm.logpdf(value, mean, spread)) - jnp.log(2)
    log_entry = log_odds + log_slab - log_proposal

    theta = jnp.where(here, jnp.where(leaves, prior.spike_scale * dice.normal, entering), base)
    theta = jnp.where(partner & leaves, dice.slab, theta)
    new = target.residuals(theta)
    log_ratio = target.log_likelihood_gain(residuals, new) + jnp.where(leaves, -1, 1) * log_entry
    is_accepted = is_possible & (jnp.log(dice.accept) < log_ratio)
    proposed = State(theta, state.in_slab ^ (here | partner))
    return *select(is_accepted, (proposed, new), (state, residuals)), is_accepted


def select(is_accepted: Array, accepted: Tree, rejected: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(is_accepted, a, b), accepted, rejected)
