"""Proposals that change a set of atoms.

Densities are taken against a unit Poisson process on the cube of marks. `log_ratio` is the log
of the reverse proposal's density over the forward one's; a move and its reverse are chosen
equally often, so that choice cancels.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.atoms import ramps
from jaxbnn.atoms.model import Position
from jaxbnn.atoms.ramps import CENTRE, SCALE, WIDTH
from jaxbnn.priors.atoms import Atoms


class Space(NamedTuple):
    """What gives marks their meaning. A proposal sees no more of the data."""

    prior: Atoms
    rows: Array


class Dice(NamedTuple):
    """The random numbers of one proposal, drawn in bulk because single draws are slow."""

    move: Array
    accept: Array
    pick: Array
    first: Array
    second: Array
    marks: Array
    normal: Array

    @classmethod
    def roll(cls, rng_key: Array, proposals: int, mark_count: int) -> "Dice":
        uniform = jax.random.uniform(rng_key, (6 + mark_count, proposals))
        move, accept, pick, first, second, level = uniform[:6]
        return cls(move, accept, pick, first, second, uniform[6:].T, jax.scipy.special.ndtri(level))


class Proposal(NamedTuple):
    """New contents for two slots. A move of one atom names its slot twice."""

    slots: Array
    marks: Array
    active: Array
    log_noise: Array
    hyper: Array
    log_ratio: Array

    def apply(self, position: Position) -> Position:
        marks, active = position.marks, position.active
        for slot, new_marks, is_active in zip(self.slots, self.marks, self.active, strict=True):
            here = jnp.arange(len(active)) == slot
            marks = jnp.where(here[:, None], new_marks, marks)
            active = jnp.where(here, is_active, active)
        return Position(marks, active, self.log_noise, self.hyper)


def birth(space: Space, position: Position, dice: Dice) -> Proposal:
    """Add an atom from the prior given the others, which favours the kinds already present."""
    count, fresh = position.active.sum(), space.prior.concentration
    relative = position.marks[_pick(position.active, dice.pick)]
    is_new_kind = dice.first * (fresh + count) < fresh
    marks = jnp.where(is_new_kind, dice.marks, space.prior.of_same_kind(dice.marks, relative))
    log_ratio = -jnp.log(count + 1) - _log_birth_density(space, position, marks)
    log_ratio = jnp.where(position.active.all(), -jnp.inf, log_ratio)
    return _one(position, _free_slot(position), marks, log_ratio)


def death(space: Space, position: Position, dice: Dice) -> Proposal:
    slot = _pick(position.active, dice.pick)
    rest = position._replace(active=position.active & (jnp.arange(len(position.active)) != slot))
    marks = position.marks[slot]
    log_ratio = jnp.log(position.active.sum()) + _log_birth_density(space, rest, marks)
    return _one(position, slot, marks, log_ratio, active=False)


def split(space: Space, position: Position, dice: Dice) -> Proposal:
    """Replace a ramp by two that keep its outer ends, with their inner ends anywhere on it.

    The left one inherits the other marks, and the right one draws its own.
    """
    slot = _pick(position.active, dice.pick)
    parent = position.marks[slot]
    low, high = _ends(space, parent)
    left = _with_ends(space, parent, low, low + dice.first * (high - low))
    right = _with_ends(space, dice.marks, high - dice.second * (high - low), high)
    proposal = _two(position, slot, _free_slot(position), left, right, True)
    log_ratio = _log_split_ratio(space, proposal.apply(position), *proposal.slots)
    is_possible = position.active[slot] & ~position.active.all()
    return proposal._replace(log_ratio=jnp.where(is_possible, log_ratio, -jnp.inf))


def merge(space: Space, position: Position, dice: Dice) -> Proposal:
    """Replace a ramp and a partner to its right by one ramp between their outer ends."""
    slot = _pick(position.active, dice.pick)
    weights = _partner_weights(space, position, slot)
    partner = _pick(weights, dice.first)
    left, right = position.marks[slot], position.marks[partner]
    merged = _with_ends(space, left, _ends(space, left)[0], _ends(space, right)[1])
    log_ratio = -_log_split_ratio(space, position, slot, partner)
    proposal = _two(position, slot, partner, merged, right, False)
    return proposal._replace(log_ratio=jnp.where(weights[partner] > 0, log_ratio, -jnp.inf))


def shift(space: Space, position: Position, dice: Dice) -> Proposal:
    slot = _pick(position.active, dice.pick)
    marks = position.marks[slot]
    reach = ramps.width_from_mark(marks[WIDTH], space.rows) + 2 / space.rows
    step = reach * _step(dice, 0.02, 2)
    return _symmetric(position, slot, marks.at[CENTRE].add(step))


def stretch(space: Space, position: Position, dice: Dice) -> Proposal:
    """Change the log width, holding the low end, the centre or the high end. A shear."""
    slot = _pick(position.active, dice.pick)
    marks = position.marks[slot]
    mark = marks[WIDTH] + _step(dice, 0.03, 2) / ramps.log_width_span(space.rows)
    growth = ramps.width_from_mark(mark, space.rows) - ramps.width_from_mark(
        marks[WIDTH], space.rows
    )
    side = jnp.floor(3 * dice.second) - 1
    return _symmetric(position, slot, marks.at[WIDTH].set(mark).at[CENTRE].add(side * growth / 2))


def nudge(space: Space, position: Position, dice: Dice) -> Proposal:
    """Change one other mark: the weight's scale, an input or a tilt."""
    slot = _pick(position.active, dice.pick)
    marks = position.marks[slot]
    column = SCALE + jnp.floor(dice.second * (len(marks) - SCALE))
    step = jnp.where(column == SCALE, 0.4 * dice.normal, _step(dice, 0.003, 0.5))
    nudged = jnp.where(jnp.arange(len(marks)) == column, (marks + step) % 1, marks)
    return _symmetric(position, slot, nudged)


def change_noise(space: Space, position: Position, dice: Dice) -> Proposal:
    step = _step(dice, 1 / jnp.sqrt(space.rows), 2 / space.rows**0.25)
    return _same_atoms(position)._replace(log_noise=position.log_noise + step)


def change_hyper(space: Space, position: Position, dice: Dice) -> Proposal:
    """Move the mark of one hyperparameter, wrapping around so that the move is symmetric."""
    marks = position.hyper
    is_chosen = jnp.arange(len(marks)) == jnp.floor(dice.second * len(marks))
    moved = jnp.where(is_chosen, (marks + _step(dice, 0.05, 0.5)) % 1, marks)
    return _same_atoms(position)._replace(hyper=moved)


def _log_birth_density(space: Space, others: Position, marks: Array) -> Array:
    prior = space.prior
    relatives = jnp.sum(others.active & (prior.kind(others.marks) == prior.kind(marks)))
    return jnp.log(
        (prior.concentration + prior.kinds * relatives)
        / (prior.concentration + others.active.sum())
    )


def _log_split_ratio(space: Space, after: Position, left: Array, right: Array) -> Array:
    """The log ratio of the split that gave the atoms in slots `left` and `right`."""
    count = after.active.sum()
    weights = _partner_weights(space, after, left)
    merge_probability = weights[right] / weights.sum() / count
    left_low, left_high = _ends(space, after.marks[left])
    right_low, right_high = _ends(space, after.marks[right])
    # In terms of its ends, a ramp's marks have density 1 / (span · width), and the two inner
    # ends are proposed with density 1 / width² of the parent.
    jacobian = (right_high - left_low) ** 3 / (
        ramps.log_width_span(space.rows) * (left_high - left_low) * (right_high - right_low)
    )
    return jnp.log(merge_probability * (count - 1) * jacobian)


def _partner_weights(space: Space, position: Position, slot: Array) -> Array:
    """Atoms that a split could have put to the right of this one, the closest favoured."""
    low, high = _ends(space, position.marks)
    is_partner = position.active & (low > low[slot]) & (high > high[slot])
    is_partner &= jnp.arange(len(low)) != slot  # Whatever rounding does to the comparisons.
    return jnp.where(is_partner, (high - low[slot]) ** -2, 0)


def _ends(space: Space, marks: Array) -> tuple[Array, Array]:
    half = ramps.width_from_mark(marks[..., WIDTH], space.rows) / 2
    return marks[..., CENTRE] - half, marks[..., CENTRE] + half


def _with_ends(space: Space, marks: Array, low: Array, high: Array) -> Array:
    width = ramps.mark_from_width(high - low, space.rows)
    return marks.at[CENTRE].set((low + high) / 2).at[WIDTH].set(width)


def _step(dice: Dice, shortest: Array | float, longest: Array | float) -> Array:
    """A normal step of log-uniform length, which suits any posterior width without tuning."""
    return dice.normal * shortest * jnp.exp(dice.first * jnp.log(longest / shortest))


def _pick(weights: Array, uniform: Array) -> Array:
    """A slot with probability in proportion to `weights`; slot 0 if all are zero."""
    running = jnp.cumsum(weights)
    return jnp.argmax(running > uniform * running[-1])


def _free_slot(position: Position) -> Array:
    return jnp.argmin(position.active)


def _one(
    position: Position,
    slot: Array,
    marks: Array,
    log_ratio: Array | float,
    active: Array | bool = True,
) -> Proposal:
    return Proposal(
        jnp.full(2, slot),
        jnp.stack([marks, marks]),
        jnp.full(2, active),
        position.log_noise,
        position.hyper,
        jnp.asarray(log_ratio, float),
    )


def _same_atoms(position: Position) -> Proposal:
    return _one(position, jnp.zeros((), int), position.marks[0], 0.0, position.active[0])


def _symmetric(position: Position, slot: Array, marks: Array) -> Proposal:
    return _one(position, slot, marks, jnp.where(position.active[slot], 0.0, -jnp.inf))


def _two(
    position: Position, slot: Array, other: Array, marks: Array, other_marks: Array, keep: bool
) -> Proposal:
    slots, both = jnp.stack([slot, other]), jnp.stack([marks, other_marks])
    active = jnp.array([True, keep])
    return Proposal(slots, both, active, position.log_noise, position.hyper, jnp.zeros(()))
