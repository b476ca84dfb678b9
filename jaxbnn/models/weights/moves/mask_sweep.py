"""The round of Metropolis moves that a sparse network gets between its gradient steps."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.models.weights import wiring
from jaxbnn.models.weights.moves import mask, output_layer, rescale, resize
from jaxbnn.models.weights.prior.adaptive import Adaptive
from jaxbnn.models.weights.prior.base import ContinuousPrior
from jaxbnn.models.weights.state import Data, Model

MOST_FLIPS = 16
# Between rounds the gradients read all rows this often, so that each side takes similar time.
PASSES_A_ROUND, PASSES_A_FLIP = 3, 4


class Rates(NamedTuple):
    """The share of each move that a round accepted."""

    output: Array
    output_flip: Array
    flip: Array
    idle: Array


def first_mask(rng_key: Array, model: Model, theta: Array) -> Array:
    """The indicators of a starting point. Spare places in the slab go to unheard weights."""
    prior = model.prior
    if isinstance(prior, ContinuousPrior):
        return prior.slab_log_odds(theta) > 0
    network = model.layered
    room, is_used = prior.room(network), theta != 0
    rank = jax.random.uniform(rng_key, theta.shape) + wiring.unheard(network, is_used) + 2 * is_used
    exists = wiring.first_units(network, room.width)
    return wiring.largest(jnp.where(exists, rank, -1), room.nonzeros)


def draw_places(rng_key: Array, model: Model) -> Array | None:
    """The extra state of the rescaling move, which only the adaptive prior makes."""
    is_used = isinstance(model.prior, Adaptive)
    return rescale.draw_places(rng_key, model.layered) if is_used else None


def period(passes: float) -> int:
    """Draws between rounds, if the gradients of a draw read all rows `passes` times."""
    return math.ceil(PASSES_A_ROUND / passes)


def step(
    rng_key: Array, model: Model, state: mask.State, data: Data, noise: Array, passes: float
) -> tuple[mask.State, Rates]:
    size_key, idle_key, flip_key, output_key = jax.random.split(rng_key, 4)
    prior, components = model.prior, model.prior.components()
    if isinstance(prior, Adaptive):
        state, components = resize.step(size_key, model.layered, prior, state)
    target = mask.Target(model.layered, components, data, noise)

    def flip(carry: tuple[mask.State, Array], dice: mask.Dice) -> tuple[tuple, Array]:
        state, residuals, is_accepted = mask.flip(target, *carry, dice)
        return (state, residuals), is_accepted

    refreshed = flipped = jnp.zeros(())
    if prior.is_sparse:
        residuals = target.residuals(state.theta)
        state, residuals, refreshed = mask.refresh_idle(idle_key, target, state, residuals)
        flips = min(MOST_FLIPS, math.ceil(passes / PASSES_A_FLIP))
        dice = mask.Dice.roll(flip_key, target, flips)
        (state, _), flipped = jax.lax.scan(flip, (state, residuals), dice)
    state, output_flipped, redrawn = output_layer.step(output_key, target, state, prior.is_sparse)
    outcomes = redrawn, output_flipped, flipped, refreshed
    return state, Rates(*(jnp.mean(each, dtype=float) for each in outcomes))


def statistics(model: Model, before: Array, after: Array, rates: Rates) -> dict[str, Array]:
    """What shows whether the mask moves, from its value at one draw and at the next."""
    prior = model.prior
    if not prior.is_sparse:
        return {"output_acceptance": rates.output}
    old, new = (wiring.connected(model.layered, in_slab) for in_slab in (before, after))
    figures = {f"{move}_acceptance": rate for move, rate in rates._asdict().items()} | {
        "connected_weights": new.sum(),
        "connected_turnover": jnp.sum(old != new) / jnp.maximum(new.sum(), 1),
    }
    if isinstance(prior, Adaptive):
        size = prior.size(after)
        figures["N"], figures["N_turnover"] = size, size != prior.size(before)
        figures["at_capacity"] = size == prior.capacity
    return figures
