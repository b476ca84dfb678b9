"""Passes over all rows, a block at a time, so that a layer's activations stay in the cache."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

ROWS_AT_ONCE = 1024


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


def _blocks(rows: Array) -> Array:
    count = math.ceil(len(rows) / ROWS_AT_ONCE)
    length = 64 * math.ceil(len(rows) / count / 64)  # Odd lengths are not vectorised.
    padding = [(0, count * length - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, padding).reshape(count, length, *rows.shape[1:])
