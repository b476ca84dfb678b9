"""Chains or draws that run together under vmap, as on an accelerator, and what that changes.

A CPU wants little work at a time, which stays in its cache. An accelerator pays microseconds for
every operation however small, so it wants as much at a time as its memory holds.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core import devices
from jaxbnn.core.arrays import Flag, Tree, select

AXIS = "together"
BYTES_A_ROW = 4096  # About what a pass holds for each chain. Wider networks draw on the reserve.
LEAST_ROWS = 1024

# While such code is traced, the rows that a pass may take at once. Otherwise 0.
_rows_at_once = jax.make_user_context(0)


def each(function: Callable[[Any], Any], tree: Any, vectorise: bool) -> Any:
    """Map over the leading axis, all at once or in turn."""
    # For BlackJAX's products and a custom network's. Ours ask for it themselves.
    with jax.default_matmul_precision("highest"):
        if not vectorise:
            return jax.lax.map(function, tree)
        affordable = devices.working_bytes() / (BYTES_A_ROW * len(jax.tree.leaves(tree)[0]))
        with _rows_at_once(max(LEAST_ROWS, 2 ** int(math.log2(affordable)))):
            return jax.vmap(function, axis_name=AXIS)(tree)


def rows_at_once() -> int:
    return _rows_at_once.value


def branch(is_first: Flag, first: Callable, second: Callable, *operands: Any) -> Any:
    """`lax.cond`, where no chain pays for `first` unless some chain takes it."""
    own = partial(jax.lax.cond, is_first, first, second)
    if not rows_at_once():
        return own(*operands)
    return jax.lax.cond(jax.lax.pmax(jnp.int32(is_first), AXIS) > 0, own, second, *operands)


def repeat(count: Array, body: Callable[[Array, Tree], Tree], carry: Tree) -> Tree:
    """`lax.fori_loop` from 0. The chains share its counter, so that indexing by it is a slice."""
    if not rows_at_once():
        return jax.lax.fori_loop(0, count, body, carry)
    return jax.lax.fori_loop(
        0, jax.lax.pmax(count, AXIS), lambda at, old: select(at < count, body(at, old), old), carry
    )


def short_scan(body: Callable, carry: Any, items: Any) -> Any:
    """`lax.scan` over a few cheap items. An accelerator fuses them, if they are written out."""
    return jax.lax.scan(body, carry, items, unroll=bool(rows_at_once()))


def unfused(tree: Tree) -> Tree:
    """Write arrays out where a CPU's fused loops would be slow. An accelerator's are not."""
    return tree if rows_at_once() else jax.lax.optimization_barrier(tree)
