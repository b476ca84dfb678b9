"""Metropolis-Hastings over sets of atoms, with their weights integrated out."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.atoms import ramps
from jaxbnn.atoms.model import BORDER, AtomData, AtomModel, Position
from jaxbnn.kernels import atom_proposals as proposals
from jaxbnn.kernels.atom_proposals import Dice, Proposal, Space

Moves = dict[Callable[[Space, Position, Dice], Proposal], float]

# How often each move is tried. A move and its reverse must have equal shares.
MOVES: Moves = {
    proposals.birth: 3,
    proposals.death: 3,
    proposals.split: 1.5,
    proposals.merge: 1.5,
    proposals.shift: 2,
    proposals.stretch: 3,
    proposals.nudge: 1,
}


class State(NamedTuple):
    position: Position
    footprints: Array
    gram: Array  # Zero in the rows and columns of empty slots.
    log_density: Array


class Info(NamedTuple):
    move: Array
    is_accepted: Array
    is_full: Array  # No slot was free, so this step is void and must be redone with more.


def moves_for(model: AtomModel, inputs: int) -> Moves:
    moves = MOVES | ({proposals.nudge: 4} if inputs > 1 else {})
    return moves | ({proposals.change_noise: 0.5} if model.learns_noise else {})


def init(model: AtomModel, position: Position, data: AtomData, blur: Array) -> State:
    footprints = _footprints(position.marks, data)
    rows = _gram_rows(footprints, position.active, footprints, position.active, data)
    gram = jnp.vstack([rows, jnp.hstack([rows[:, -BORDER:].T, data.border])])
    return State(position, footprints, gram, model.log_density(position, gram, data, blur))


def step(
    model: AtomModel, moves: Moves, dice: Dice, state: State, data: AtomData, blur: Array
) -> tuple[State, Info]:
    thresholds = np.cumsum(list(moves.values())) / sum(moves.values())
    move = jnp.sum(dice.move >= thresholds[:-1])
    space = Space(model.prior, data.rows)
    proposal = jax.lax.switch(move, [partial(m, space) for m in moves], state.position, dice)
    position = proposal.apply(state.position)

    new = _footprints(proposal.marks, data)
    rows = _gram_rows(new, proposal.active, state.footprints, position.active, data)
    mutual = _gram_rows(new, proposal.active, new, proposal.active, data)
    index = jnp.arange(len(state.gram))
    for column, slot in enumerate(proposal.slots):
        rows = jnp.where(index == slot, mutual[:, column, None], rows)
    gram = state.gram
    for row, slot in zip(rows, proposal.slots, strict=True):
        gram = jnp.where(index[:, None] == slot, row, jnp.where(index == slot, row[:, None], gram))

    log_density = model.log_density(position, gram, data, blur)
    in_support = jnp.all((proposal.marks >= 0) & (proposal.marks < 1))
    log_acceptance = log_density - state.log_density + proposal.log_ratio
    is_accepted = in_support & (jnp.log(dice.accept) < log_acceptance)
    accepted = State(position, new, gram, log_density)
    rejected = state._replace(footprints=state.footprints[proposal.slots])
    chosen = jax.tree.map(partial(jnp.where, is_accepted), accepted, rejected)
    footprints = state.footprints.at[proposal.slots].set(chosen.footprints)
    return chosen._replace(footprints=footprints), Info(
        move, is_accepted, state.position.active.all()
    )


def _footprints(marks: Array, data: AtomData) -> Array:
    return jax.vmap(lambda own: data.design.footprint(ramps.place(own, data.quantiles)))(marks)


def _gram_rows(
    footprints: Array, active: Array, others: Array, others_active: Array, data: AtomData
) -> Array:
    """Each atom's products with the others, then with the constant and y."""
    products = jax.vmap(data.design.products, (0, None))(footprints, others)
    totals = jax.vmap(data.design.totals)(footprints)
    rows = jnp.hstack([jnp.where(others_active, products, 0), totals])
    return jnp.where(active[:, None], rows, 0)
