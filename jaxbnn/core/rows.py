"""Passes over all rows, a block at a time, so that a layer's activations stay in the cache."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec as P

ROWS_AT_ONCE = 1024
LONG, LONG_BLOCK = 2**16, 1024  # For arrays with the rows last, which are cut without a copy.
ROW_AXIS = "rows"  # Of the mesh, if rows are split over devices. Each then passes over its own.
SHORTEST_BLOCK = 128


def map_rows(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply a function of (rows, inputs) that returns a value for each row."""
    if len(x) <= ROWS_AT_ONCE:
        return function(x)
    if _row_devices() > 1:
        return _on_each_device(partial(map_rows, function), [x], axis=0)
    return jax.lax.map(function, _blocks(x)).ravel()[: len(x)]


def sum_rows(function: Callable[..., Any], *columns: Array) -> Any:
    """Add up `function(is_real, *blocks)`, where `is_real` is 0 in the rows that pad a block."""
    return _sum_rows(function, jnp.ones(len(columns[0])), *columns)


def _sum_rows(function: Callable[..., Any], *columns: Array) -> Any:
    if len(columns[0]) <= ROWS_AT_ONCE:
        return function(*columns)
    if _row_devices() > 1:
        return _on_each_device(partial(_sum_rows, function), columns, axis=0, adds=True)
    blocks = [_blocks(column) for column in columns]
    shapes = jax.eval_shape(function, *(block[0] for block in blocks))

    def add(total: Any, block: list[Array]) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, function(*block)), None

    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), blocks)[0]


def map_long(function: Callable[..., Any], *arrays: Array) -> Any:
    """Apply a function that keeps the last axis. One above LONG is cut into LONG_BLOCKs."""
    length = arrays[0].shape[-1]
    if length <= LONG:
        return function(*arrays)
    if _row_devices() > 1:
        return _on_each_device(partial(map_long, function), arrays, axis=-1)
    block = math.gcd(length, LONG_BLOCK)

    def fill(index: Array, results: Any) -> Any:
        put = partial(jax.lax.dynamic_update_slice_in_dim, start_index=index * block, axis=-1)
        return jax.tree.map(put, results, function(*_long_block(arrays, index, block)))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arrays))
    return jax.lax.fori_loop(0, length // block, fill, zeros)


def sum_long(function: Callable[..., Array], *arrays: Array) -> Array:
    """The same for a function that sums over the last axis, to which rows of zeros add nothing."""
    length = arrays[0].shape[-1]
    if length <= LONG:
        return function(*arrays)
    if _row_devices() > 1:
        return _on_each_device(partial(sum_long, function), arrays, axis=-1, adds=True)
    block = math.gcd(length, LONG_BLOCK)

    def add(index: Array, total: Array) -> Array:
        return total + function(*_long_block(arrays, index, block))

    zeros = jnp.zeros_like(jax.eval_shape(function, *arrays))
    return jax.lax.fori_loop(0, length // block, add, zeros)


def long_padding(length: int, multiple: int) -> int:
    """What to add to a last axis, so that it is a multiple of `multiple` and suits `map_long`."""
    if length + -length % multiple > LONG:
        multiple = math.lcm(multiple, LONG_BLOCK)
    return -length % multiple


def _long_block(arrays: tuple[Array, ...], index: Array, block: int) -> list[Array]:
    return [jax.lax.dynamic_slice_in_dim(own, index * block, block, -1) for own in arrays]


def _row_devices() -> int:
    """How many devices share the rows that the caller sees."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[ROW_AXIS] if ROW_AXIS in mesh.auto_axes else 1


def _on_each_device(function: Callable, arrays: Sequence, axis: int, adds: bool = False) -> Any:
    """Add up the devices' results, or else join them: vectors with a value for each row.

    Left to itself, XLA would gather the whole table on every device to cut a block from it.
    """
    length = arrays[0].shape[axis]
    padded, specs = [], []
    for own in arrays:
        widths = [(0, 0)] * own.ndim
        widths[axis] = 0, -length % (_row_devices() * SHORTEST_BLOCK)
        padded.append(jnp.pad(own, widths))
        specs.append(P(*[None] * (axis % own.ndim), ROW_AXIS))
    results = jax.shard_map(
        (lambda *own: jax.lax.psum(function(*own), ROW_AXIS)) if adds else function,
        in_specs=tuple(specs),
        out_specs=P() if adds else P(ROW_AXIS),
        check_vma=False,
    )(*padded)
    return results if adds else jax.tree.map(lambda values: values[:length], results)


def _blocks(rows: Array) -> Array:
    count = math.ceil(len(rows) / ROWS_AT_ONCE)
    length = 64 * math.ceil(len(rows) / count / 64)  # Odd lengths are not vectorised.
    padding = [(0, count * length - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, padding).reshape(count, length, *rows.shape[1:])
