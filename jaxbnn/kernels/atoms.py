"""Metropolis-Hastings over sets of atoms, with their weights integrated out."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.atoms import ramps
from jaxbnn.atoms.model import BORDER, AtomData, AtomModel, Position, Products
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
    footprints: Array  # Of the slots, then of the background's pieces.
    products: Products
    log_density: Array


class Info(NamedTuple):
    move: Array
    is_accepted: Array
    is_full: Array  # No slot was free, so this step is void and must be redone with more.


def moves_for(model: AtomModel, inputs: int) -> Moves:
    moves = MOVES | ({proposals.nudge: 4} if inputs > 1 else {proposals.change_hyper: 1})
    return moves | ({proposals.change_noise: 0.5} if model.learns_noise else {})


def init(model: AtomModel, position: Position, data: AtomData, blur: Array) -> State:
    own = _footprints(position.marks, data)
    footprints = jnp.vstack([own, jax.vmap(data.design.footprint)(data.background.pieces)])
    rows, overlaps = _products(own, position.active, footprints, position.active, data)
    gram = jnp.vstack([rows, jnp.hstack([rows[:, -BORDER:].T, data.border])])
    with_y = data.background.with_y
    products = Products(gram, jnp.vstack([overlaps, jnp.zeros_like(with_y), with_y]))
    return State(position, footprints, products, model.log_density(position, products, data, blur))


def step(
    model: AtomModel, moves: Moves, dice: Dice, state: State, data: AtomData, blur: Array
) -> tuple[State, Info]:
    thresholds = np.cumsum(list(moves.values())) / sum(moves.values())
    move = jnp.sum(dice.move >= thresholds[:-1])
    space = Space(model.prior, data.rows)
    proposal = jax.lax.switch(move, [partial(m, space) for m in moves], state.position, dice)
    in_support = jnp.all((proposal.marks >= 0) & (proposal.marks < 1))
    moved, is_accepted = jax.lax.cond(
        in_support & (proposal.log_ratio > -jnp.inf),
        lambda: _judge(model, proposal, dice, state, data, blur),
        lambda: (state, jnp.zeros((), bool)),
    )
    return moved, Info(move, is_accepted, state.position.active.all())


def _judge(
    model: AtomModel, proposal: Proposal, dice: Dice, state: State, data: AtomData, blur: Array
) -> tuple[State, Array]:
    """Accept or reject a proposal that lies in the prior's support."""
    position, new = proposal.apply(state.position), _footprints(proposal.marks, data)
    rows, new_overlaps = _products(new, proposal.active, state.footprints, position.active, data)
    mutual = jax.vmap(data.design.products, (0, None))(new, new)
    mutual = jnp.where(jnp.outer(proposal.active, proposal.active), mutual, 0)
    rows = _put(rows, proposal.slots, mutual.T, axis=1)
    gram = _put(_put(state.products.gram, proposal.slots, rows), proposal.slots, rows, axis=1)
    products = Products(gram, _put(state.products.overlaps, proposal.slots, new_overlaps))

    log_density = model.log_density(position, products, data, blur)
    log_acceptance = log_density - state.log_density + proposal.log_ratio
    is_accepted = jnp.log(dice.accept) < log_acceptance

    def accepted() -> State:
        return State(position, _put(state.footprints, proposal.slots, new), products, log_density)

    return jax.lax.cond(is_accepted, accepted, lambda: state), is_accepted


def _put(array: Array, slots: Array, lines: Array, axis: int = 0) -> Array:
    """Replace two rows or columns. A scatter would be slower."""
    for slot, line in zip(slots, lines, strict=True):
        array = jax.lax.dynamic_update_index_in_dim(array, line, slot.astype(jnp.uint32), axis)
    return array


def _footprints(marks: Array, data: AtomData) -> Array:
    return jax.vmap(lambda own: data.design.footprint(ramps.place(own, data.quantiles)))(marks)


def _products(
    footprints: Array, active: Array, others: Array, others_active: Array, data: AtomData
) -> tuple[Array, Array]:
    """Each atom's rows of `Products`. `others` are a state's footprints."""
    products = jax.vmap(data.design.products, (0, None))(footprints, others)
    with_slots, with_pieces = jnp.split(products, [len(others_active)], axis=1)
    totals = jax.vmap(data.design.totals)(footprints)
    rows = jnp.hstack([jnp.where(others_active, with_slots, 0), totals])
    overlaps = with_pieces @ data.background.rises + totals[:, :1] * data.background.offsets
    return jnp.where(active[:, None], rows, 0), jnp.where(active[:, None], overlaps, 0)
