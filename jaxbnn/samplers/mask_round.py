"""The Metropolis moves that precede each draw of a sparse network."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn import wiring
from jaxbnn.kernels import mask, output_layer, resize
from jaxbnn.model import Data, Model
from jaxbnn.priors.adaptive import Adaptive
from jaxbnn.priors.base import ContinuousPrior

MOST_FLIPS = 16
ROUND_SHARE = 0.25  # Single flips may cost this much beside the gradients.


def first_mask(rng_key: Array, model: Model, theta: Array) -> Array:
    """The indicators of a starting point. Spare places in the slab go to unheard weights."""
    network, prior = model.network, model.prior
    if isinstance(prior, ContinuousPrior):
        return prior.slab_log_odds(theta) > 0
    room, is_used = prior.room(network), theta != 0
    rank = jax.random.uniform(rng_key, theta.shape) + wiring.unheard(network, is_used) + 2 * is_used
    exists = wiring.first_units(network, room.width)
    return wiring.largest(jnp.where(exists, rank, -1), room.nonzeros)


def step(
    rng_key: Array, model: Model, state: mask.State, data: Data, noise: Array, rows_to_read: int
) -> tuple[mask.State, dict[str, Array]]:
    """One round, and its statistics. `rows_to_read` is what the gradients of a draw read."""
    size_key, idle_key, flip_key, output_key = jax.random.split(rng_key, 4)
    prior, statistics = model.prior, {}
    target = mask.Target(model.network, prior.components(), data, noise)
    if isinstance(prior, Adaptive):
        before = prior.size(state.in_slab)
        state, components = resize.step(size_key, model.network, prior, state)
        target, size = target._replace(prior=components), prior.size(state.in_slab)
        statistics = {
            "N": size,
            "N_turnover": size != before,
            "at_capacity": size == prior.capacity,
        }

    if prior.is_sparse:
        *carry, statistics["idle_acceptance"] = mask.refresh_idle(
            idle_key, target, state, target.residuals(state.theta)
        )

        def flip(carry: list, dice: mask.Dice) -> tuple[list, Array]:
            *carry, is_accepted = mask.flip(target, *carry, dice)
            return carry, is_accepted

        flips = max(1, min(MOST_FLIPS, int(ROUND_SHARE * rows_to_read / model.rows)))
        (state, _), accepted = jax.lax.scan(flip, carry, mask.Dice.roll(flip_key, target, flips))
        statistics["flip_acceptance"] = accepted.mean()

    state, flipped, statistics["output_acceptance"] = output_layer.step(
        output_key, target, state, flips=prior.is_sparse
    )
    if prior.is_sparse:
        statistics["output_flip_acceptance"] = flipped
    return state, statistics
