"""What a posterior asks of sampled networks."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.draw_groups import DrawGroups
from jaxbnn.core.network import Network

SLOTS_AT_ONCE = 32  # Most fits of a model with slots then share one compilation.
LARGEST_THETA = 2**30  # Numbers in all draws.


class Outputs(NamedTuple):
    f: Any
    noise: Any = None  # Unless the model's noise is the same at every x.


class Draws(ABC):
    """A frozen dataclass and a pytree, whose arrays have the leading axes (chains, draws).

    It also has a `network`, and the (chains, draws, T) weights `theta` that write it as one.
    """

    kind: ClassVar[str]  # Its name in a file.
    stored_as: ClassVar[tuple[str, ...]]  # Its arrays' names there.

    @abstractmethod
    def apply(self, x: Float[Array, "rows inputs"]) -> Outputs:
        """In pure JAX, for one draw: a tree without the leading axes."""

    @classmethod
    @abstractmethod
    def restored(cls, arrays: dict[str, NDArray], network: AnyNetwork) -> Self: ...

    def arrays(self) -> dict[str, NDArray]:
        # The last ones may be None.
        return dict(zip(self.stored_as, jax.tree.leaves(self), strict=False))

    @property
    def needs_float64(self) -> bool:
        return False

    @property
    def bytes_a_row(self) -> float:
        """About what `apply` holds."""
        return 1024

    def uses_inputs(self) -> NDArray[np.bool_] | None:
        """(chains, draws, inputs), if the model itself selects inputs."""
        return None

    def ungated(self, x: NDArray, inputs: NDArray) -> NDArray | None:
        """(chains, draws, rows) of what these inputs add to f, if any, even where not selected."""
        return None

    @property
    def level_effects(self) -> NDArray | None:
        """(chains, draws, slots), if any. They add to `apply`, whose inputs hold no slot."""
        return None

    def compact(self) -> Self:
        """What `apply` needs, in the form that is quickest to evaluate."""
        return self

    def evaluate(self, x: NDArray) -> Outputs:
        """(chains, draws, rows) outputs at inputs in the network's units."""
        return self.groups.at_rows(apply_draw, x)

    @cached_property
    def groups(self) -> DrawGroups:
        return DrawGroups.of(self.compact(), self.bytes_a_row, self.needs_float64)


def apply_draw(draw: Draws, _: None, x: Array) -> Outputs:
    return draw.apply(x)


def filled_first(weights: NDArray, multiple: int = SLOTS_AT_ONCE) -> tuple[NDArray, ...]:
    """An index to as many of the (chains, draws, slots) as the fullest draw needs, rounded up."""
    is_empty = weights == 0
    needed = max(1, -(-(~is_empty).sum(axis=-1).max() // multiple)) * multiple
    order = np.argsort(is_empty, axis=-1, kind="stable")[..., :needed]
    return (*np.indices(order.shape)[:2], order)


def check_theta_size(draws: int, network: Network) -> None:
    if draws * network.size > LARGEST_THETA:
        raise ValueError(
            f"Written out, these {draws} networks would have {network.size:,} weights each, "
            "nearly all of them zero, which is more than 4 GB. Use sample(x) for their values, "
            "or fit with fewer draws."
        )
