"""Evaluate a function for every draw, as many draws at a time as suit the device."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core import devices, together

_ACCELERATOR = Lock()  # A group takes all the working memory, so threads take turns.


def rows_at_once() -> int:
    """Rows are padded to a multiple of this, so that any number shares one compilation."""
    return 1024 if devices.should_vectorise() else 256


@dataclass(frozen=True)
class DrawGroups:
    """A tree of (chains, draws, ...) arrays, cut into groups of equal size."""

    groups: list[Any]
    leading: tuple[int, ...]
    size: int
    needs_float64: bool
    vectorise: bool

    @classmethod
    def of(cls, tree: Any, bytes_a_row: float, needs_float64: bool) -> Self:
        """`bytes_a_row` is what evaluating one draw holds."""
        leaves, vectorise = jax.tree.leaves(tree), devices.should_vectorise()
        chains, size = leading = leaves[0].shape[:2]
        if vectorise:
            draw = sum(leaf[0, 0].nbytes for leaf in leaves) + bytes_a_row * rows_at_once()
            count = np.clip(np.ceil(chains * size * draw / devices.working_bytes()), 1, None)
            size = int(np.ceil(chains * size / count))
        groups = _cut(tree, leading, size)
        if len(groups) == 1:  # It fits, so it may stay on the device.
            with jax.enable_x64(needs_float64):
                groups = jax.device_put(groups)
        return cls(groups, leading, size, needs_float64, vectorise)

    def at_rows(self, function: Callable, x: NDArray, own: Any = None) -> Any:
        """`function(draw, own, x)`, whose results have a value for each row.

        `own` holds further (chains, draws, ...) arrays.
        """
        length = rows_at_once()
        padded = np.pad(x, ((0, -len(x) % length if len(x) else length), (0, 0)))
        joined = self.at_each(function, np.split(padded, len(padded) // length), own)
        return jax.tree.map(lambda values: values[..., : len(x)], joined)

    def at_each(self, function: Callable, shared: list[Any], own: Any = None) -> Any:
        """(chains, draws, values) of `function(draw, own, one of shared)`, joined end to end."""
        pairs = zip(self.groups, _cut(own, self.leading, self.size), strict=True)
        evaluate = evaluator(devices.available_devices()[0].platform)
        with jax.enable_x64(self.needs_float64), _ACCELERATOR if self.vectorise else nullcontext():
            parts = [
                jax.device_get([evaluate(function, self.vectorise, pair, one) for one in shared])
                for pair in map(jax.device_put, pairs)
            ]
        joined = [jax.tree.map(lambda *own: np.concatenate(own, axis=-1), *own) for own in parts]
        count = np.prod(self.leading)
        return jax.tree.map(
            lambda *own: np.concatenate(own)[:count].reshape(*self.leading, -1), *joined
        )


@cache
def evaluator(platform: str) -> Any:
    options = devices.compiler_options(platform)
    return jax.jit(_evaluate_group, static_argnums=(0, 1), compiler_options=options)


def _evaluate_group(function: Callable, vectorise: bool, pair: Any, shared: Any) -> Any:
    return together.each(lambda own: function(*own, shared), pair, vectorise)


def _cut(tree: Any, leading: tuple[int, ...], size: int) -> list[Any]:
    """The last group is filled up with the first draws."""
    count = leading[0] * leading[1]
    pooled = jax.tree.map(lambda leaf: leaf.reshape(count, *leaf.shape[2:]), tree)

    def group(first: int, leaf: NDArray) -> NDArray:
        own = leaf[first : first + size]
        return own if len(own) == size else np.concatenate([own, leaf[: size - len(own)]])

    return [jax.tree.map(partial(group, first), pooled) for first in range(0, count, size)]
