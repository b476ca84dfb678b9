"""Passes over all rows, a block at a time, so that activations stay in a cache or fit a device."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec as P

from jaxbnn.core import together

ROWS_AT_ONCE = 1024
# Arrays with the rows last fill the vector lanes, and up to this many rows are faster whole.
LONG = 2**16
LANES = 64  # XLA's CPU loops are vectorised over multiples of this length, and scalar otherwise.
GRADIENT_ROWS = 128
ROW_AXIS = "rows"  # Of the mesh, if rows are split over devices. Each then passes over its own.


def map_rows(function: Callable[..., Any], *arrays: Array, axis: int = -1) -> Any:
    """Apply a function whose results have a value for each row, along their last axis."""
    rows = arrays[0].shape[axis]
    if rows <= _whole(axis):
        return function(*arrays)
    if _row_devices() > 1:
        results = _on_each_device(partial(map_rows, function, axis=axis), arrays, axis, P(ROW_AXIS))
        return jax.tree.map(lambda values: values[:rows], results)
    count, length = _blocks(rows, _at_once())

    def fill(index: Array, results: Any) -> Any:
        put = partial(jax.lax.dynamic_update_slice_in_dim, start_index=index * length, axis=-1)
        return jax.tree.map(put, results, function(*_block(arrays, index, length, axis)))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arrays))
    return jax.lax.fori_loop(0, count, fill, zeros)


def sum_rows(function: Callable[..., Any], *arrays: Array, axis: int = -1, at_once: int = 0) -> Any:
    """Add up `function(is_counted, *blocks)`, which must leave out the rows not counted."""
    if together.rows_at_once() and not at_once:
        function = partial(_side_by_side, function, axis)

    def total(*own: Array) -> Any:
        rows = len(own[0])
        if rows <= (at_once or _whole(axis)):
            return function(*own)
        count, length = _blocks(rows, at_once or _at_once())

        def add(index: Array, carry: tuple) -> tuple:
            """Kahan's summation. Equal blocks would otherwise all round the same way."""
            sums, lost = carry
            is_counted, *blocks = _block(own, index, length, axis)
            is_counted &= jnp.arange(length) >= (index + 1) * length - rows
            terms = jax.tree.map(jnp.add, function(is_counted, *blocks), lost)
            new = jax.tree.map(jnp.add, sums, terms)
            return new, jax.tree.map(lambda a, b, c: a - (b - c), terms, new, sums)

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *own))
        return jax.lax.fori_loop(0, count, add, (zeros, zeros))[0]

    given = jnp.ones(arrays[0].shape[axis], bool), *arrays
    if len(given[0]) <= _whole(axis) or _row_devices() == 1:
        return total(*given)
    return _on_each_device(lambda *own: jax.lax.psum(total(*own), ROW_AXIS), given, axis, P())


def gradient_of_sum(function: Callable[..., Array], parameters: Any, *rows: Any) -> Any:
    """Of `function(parameters, *rows)`, a sum over the last axis of the arrays in `rows`.

    An accelerator would leave each matrix's gradient to one core, so blocks get their own copies.
    """
    blocks, rest = divmod(jax.tree.leaves(rows)[0].shape[-1], GRADIENT_ROWS)
    if rest or not together.rows_at_once():
        return jax.grad(function)(parameters, *rows)
    copies = jax.tree.map(lambda own: jnp.broadcast_to(own, (blocks, *own.shape)), parameters)
    cut = jax.tree.map(lambda own: own.reshape(*own.shape[:-1], blocks, -1), rows)
    parts = jax.vmap(jax.grad(function), (0, *[-2] * len(rows)))(copies, *cut)
    return jax.tree.map(lambda own: own.sum(axis=0), parts)


def inner_products(vectors: Array) -> Array:
    """Of (vectors, rows). A product of equal terms errs by up to a rounding for every 16 of them.

    So none here runs over more than `ROWS_AT_ONCE` rows.
    """

    def products(is_counted: Array, own: Array) -> Array:
        return jnp.einsum("in,jn->ij", *[is_counted * own] * 2, precision="highest")

    return sum_rows(products, vectors, at_once=ROWS_AT_ONCE)


def _whole(axis: int) -> int:
    return together.rows_at_once() or (LONG if axis == -1 else ROWS_AT_ONCE)


def _at_once() -> int:
    return together.rows_at_once() or ROWS_AT_ONCE


def _side_by_side(
    function: Callable[..., Any], axis: int, is_counted: Array, *arrays: Array
) -> Any:
    """An accelerator would leave a product of long rows, with its few results, to a few cores."""
    if (rows := len(is_counted)) <= ROWS_AT_ONCE:
        return function(is_counted, *arrays)
    count, length = _blocks(rows, ROWS_AT_ONCE)

    def block(index: Array) -> Any:
        chosen = index * length + jnp.arange(length)
        own, *blocks = (part.take(chosen, axis, mode="clip") for part in (is_counted, *arrays))
        return function(own & (chosen < rows), *blocks)

    return jax.tree.map(lambda sums: sums.sum(axis=0), jax.vmap(block)(jnp.arange(count)))


def _blocks(rows: int, at_once: int) -> tuple[int, int]:
    """Their number and length. The last is moved back to end at the last row."""
    even = math.ceil(rows / math.ceil(rows / at_once))
    length = min(at_once, LANES * math.ceil(even / LANES))
    return math.ceil(rows / length), length


def _block(arrays: Sequence[Array], index: Array, length: int, axis: int) -> list[Array]:
    return [jax.lax.dynamic_slice_in_dim(own, index * length, length, axis) for own in arrays]


def _row_devices() -> int:
    """How many devices share the rows that the caller sees."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[ROW_AXIS] if ROW_AXIS in mesh.auto_axes else 1


def _on_each_device(function: Callable, arrays: Sequence[Array], axis: int, results: P) -> Any:
    """Left to itself, XLA would gather the whole table on every device to cut a block from it."""
    padded, specs = [], []
    for own in arrays:
        widths = [(0, 0)] * own.ndim
        widths[axis] = 0, -own.shape[axis] % (_row_devices() * LANES)
        padded.append(jnp.pad(own, widths))
        specs.append(P(*[None] * (axis % own.ndim), ROW_AXIS))
    each = jax.shard_map(function, in_specs=tuple(specs), out_specs=results, check_vma=False)
    return each(*padded)
