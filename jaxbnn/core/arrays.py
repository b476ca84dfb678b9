"""The shapes that kernels share, and what they do with trees of arrays."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, PRNGKeyArray

Key = PRNGKeyArray
Scalar = Float[Array, ""]
Flag = Bool[Array, ""]
Rows = Float[Array, " rows"]  # A value for each row.
Theta = Float[Array, " weights"]  # A value for each weight and bias of a network.
Mask = Bool[Array, " weights"]
Tree = TypeVar("Tree")


def select(is_accepted: Flag, accepted: Tree, rejected: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(is_accepted, a, b), accepted, rejected)


def stored_as(*names: str) -> Callable[[Tree], Tree]:
    """Name a NamedTuple's fields in checkpoints, so that renaming one changes no format."""

    def named(kind: Any) -> Any:
        kind.stored_as = " ".join(names).split()
        return kind

    return named
