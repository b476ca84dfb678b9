"""Metropolis moves that open or close one input's gate, for the dense part and the corners."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.variates import choose, normal
from jaxbnn.models.hybrid import state as prior
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.state import Gates, HybridModel, Position, log_likelihood
from jaxbnn.models.weights.moves.mask import select

# A mean over rows of (change in f / noise)², each capped at 1: idle inputs serve to fit a few rows.
NEGLIGIBLE_EFFECT = 0.1


class Phase(NamedTuple):
    """Warm-up first only opens gates, then puts them on trial, then samples them.

    Once the dense part has wrapped itself around an idle input, a flip takes long to close it. The
    trial closes every gate that the dense part barely needs, and opens none. An input that matters
    keeps some corners meanwhile, and they open its gate again.
    """

    is_trial: Array
    is_exact: Array


class Dice(NamedTuple):
    """The uniform numbers of one flip."""

    input: Array
    scale: Array
    rate: Array
    accept: Array
    indicators: Array  # (width,)
    weights: Array  # (2, width)

    @classmethod
    def count(cls, width: int) -> int:
        return 4 + 3 * width

    @classmethod
    def of(cls, uniforms: Array) -> Self:
        for_column = uniforms[4:].reshape(3, -1)
        return cls(*uniforms[:4], indicators=for_column[0], weights=for_column[1:])  # type: ignore[misc]


def step(
    uniforms: Array,
    tries: Array,
    model: HybridModel,
    position: Position,
    data: HybridData,
    phase: Phase,
) -> tuple[Position, Array, Array]:
    """Bring the dense part's values up to date, then try flips, with a further row of dice each.

    An opened gate draws its weights and rate from the prior, which then cancels in the ratio. Also
    returns the log-likelihood before the flips, and how many were accepted.
    """
    dense, noise = model.dense, model.noise(position.log_noise, data)
    corners, targets = position.corners, data.y - position.corner_values
    faces = jnp.zeros(len(data.x)).at[corners.faces.input].add(corners.is_present)

    def flip(index: Array, carry: tuple) -> tuple:
        (old, old_value), first_value, flips = carry
        is_first, dice = index == 0, Dice.of(uniforms[index])
        theta, gates, log_ratio = _propose(dice, model, old, faces, data)
        theta, gates = select(is_first, (old.theta, old.gates), (theta, gates))
        values, tilts = (part.astype(float) for part in dense.on_table(theta, data.x, gates.ports))
        value = log_likelihood(targets - values, tilts, noise, data.is_real)
        is_accepted = jnp.log(dice.accept) < value - old_value + log_ratio
        closes = (gates.is_used.sum() < old.gates.is_used.sum()) & gates.is_used.any()
        effects = jnp.minimum(((values - old.dense_values) / noise) ** 2, 1)
        is_idle = closes & (data.is_real @ effects < NEGLIGIBLE_EFFECT * data.rows)
        is_early = jnp.where(phase.is_trial, is_idle, is_accepted & ~closes)
        is_flipped = jnp.where(phase.is_exact, is_accepted, is_early) & ~is_first
        new = old._replace(theta=theta, gates=gates, dense_values=values, tilts=tilts)
        kept = select(is_first | is_flipped, (new, value), (old, old_value))
        return kept, jnp.where(is_first, value, first_value), flips + is_flipped

    first = (position, jnp.zeros(())), jnp.zeros(()), jnp.zeros((), int)
    (position, _), first_value, flips = jax.lax.fori_loop(0, 1 + tries, flip, first)
    return position, first_value, flips


def _propose(
    dice: Dice, model: HybridModel, position: Position, faces: Array, data: HybridData
) -> tuple[Array, Gates, Array]:
    old = position.gates
    chances = _chances(old, faces, data)
    column = choose(chances, dice.input)
    closes, opened = jnp.any(old.ports == column), old.is_used.sum()
    port = jnp.argmax(old.ports == jnp.where(closes, column, -1))
    low, high = map(math.log, prior.PORT_SCALES)
    # Only weights too small to disturb the fit get in, so most proposals are of that kind.
    log_scale, rate = low + dice.scale**3 * (high - low), -jnp.log1p(-dice.rate)
    scale_dice = jnp.where(
        closes, jnp.cbrt((old.log_scales[port] - low) / (high - low)), dice.scale
    )
    entries = jnp.where(closes, -1, column), log_scale, rate
    is_port = jnp.arange(len(old.ports)) == port
    new = Gates(
        *(jnp.where(is_port, entry, part) for entry, part in zip(entries, old, strict=True))
    )

    factors = jnp.where(dice.indicators < prior.SLAB_PROBABILITY, 1, prior.SPIKE_OVER_SLAB)
    weights = prior.SLAB * jnp.exp(log_scale) * factors * normal(*dice.weights)
    weights = jnp.where(closes | model.dense.is_constant, 0, weights).astype(jnp.float32)
    first, *rest = model.dense.unflatten(position.theta)
    first = jnp.where(jnp.append(is_port, False), weights[:, None], first)

    # Every set of open gates is as likely as any other of its size.
    fewer = opened - closes
    log_opening = jnp.log(prior.ONE_MORE_GATE * (fewer + 1) / (data.inputs - fewer))
    log_opening += jnp.log(3 * scale_dice**2)
    log_ratio = jnp.where(closes, -log_opening, log_opening)
    log_ratio += jnp.sum(faces * jnp.log(new.shares(data) / old.shares(data)), where=faces > 0)
    log_ratio += jnp.log(_chances(new, faces, data)[column] / chances[column])
    is_allowed = jnp.where(closes, opened > 1, opened < len(old.ports))
    return model.dense.flatten([first, *rest]), new, jnp.where(is_allowed, log_ratio, -jnp.inf)


def _chances(gates: Gates, faces: Array, data: HybridData) -> Array:
    """Most flips go to inputs that are open, or closed but used by corners."""
    weights = gates.by_input(jnp.ones(()), 1 / data.inputs + jnp.minimum(faces, 4), data)
    return weights / weights.sum()
