"""Passes over all rows, a block at a time, so that a layer's activations stay in the cache."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

ROWS_AT_ONCE = 1024
LONG, LONG_BLOCK = 2**16, 1024  # For arrays with the rows last, which are cut without a copy.


def map_rows(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply a function of (rows, inputs) that returns a value for each row."""
    if len(x) <= ROWS_AT_ONCE:
        return function(x)
    return jax.lax.map(function, _blocks(x)).ravel()[: len(x)]


def sum_rows(function: Callable[..., Any], *columns: Array) -> Any:
    """Add up `function(is_real, *blocks)`, where `is_real` is 0 in the rows that pad a block."""
    columns = (jnp.ones(len(columns[0])), *columns)
    if len(columns[0]) <= ROWS_AT_ONCE:
        return function(*columns)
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

    def fill(index: Array, results: Any) -> Any:
        put = partial(jax.lax.dynamic_update_slice_in_dim, start_index=index * LONG_BLOCK, axis=-1)
        return jax.tree.map(put, results, function(*_long_block(arrays, index)))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arrays))
    return jax.lax.fori_loop(0, length // LONG_BLOCK, fill, zeros)


def sum_long(function: Callable[..., Array], *arrays: Array) -> Array:
    """The same for a function that sums over the last axis."""
    length = arrays[0].shape[-1]
    if length <= LONG:
        return function(*arrays)

    def add(index: Array, total: Array) -> Array:
        return total + function(*_long_block(arrays, index))

    zeros = jnp.zeros_like(jax.eval_shape(function, *arrays))
    return jax.lax.fori_loop(0, length // LONG_BLOCK, add, zeros)


def long_padding(length: int, multiple: int) -> int:
    """What to add to a last axis, so that it is a multiple of `multiple` and suits `map_long`."""
    if length + -length % multiple > LONG:
        multiple = math.lcm(multiple, LONG_BLOCK)
    return -length % multiple


def _long_block(arrays: tuple[Array, ...], index: Array) -> list[Array]:
    assert arrays[0].shape[-1] % LONG_BLOCK == 0
    return [jax.lax.dynamic_slice_in_dim(own, index * LONG_BLOCK, LONG_BLOCK, -1) for own in arrays]


def _blocks(rows: Array) -> Array:
    count = math.ceil(len(rows) / ROWS_AT_ONCE)
    length = 64 * math.ceil(len(rows) / count / 64)  # Odd lengths are not vectorised.
    padding = [(0, count * length - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, padding).reshape(count, length, *rows.shape[1:])
