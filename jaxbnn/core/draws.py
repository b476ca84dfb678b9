"""What a posterior asks of sampled networks."""

from abc import ABC, abstractmethod
from functools import cached_property
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.network import Network

ROWS_AT_ONCE = 256  # Any number of rows then shares one compilation.
SLOTS_AT_ONCE = 32  # So do most fits of a model with slots.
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

    def uses_inputs(self) -> NDArray[np.bool_] | None:
        """(chains, draws, inputs), if the model itself selects inputs."""
        return None

    def compact(self) -> Self:
        """The same functions, in the form that is quickest to evaluate."""
        return self

    def evaluate(self, x: NDArray) -> Outputs:
        """(chains, draws, rows) outputs at inputs in the network's units."""
        return evaluate_each(self.by_chain, x, self.needs_float64)

    @cached_property
    def by_chain(self) -> list[Self]:
        """Each chain's draws, compact."""
        compact = self.compact()
        chains = len(jax.tree.leaves(compact)[0])
        return [jax.tree.map(itemgetter(chain), compact) for chain in range(chains)]


def evaluate_each(chains: list[Any], x: NDArray, needs_float64: bool) -> Outputs:
    """Each chain is a pytree of draws with `apply`."""
    padded = np.pad(x, ((0, -len(x) % ROWS_AT_ONCE if len(x) else ROWS_AT_ONCE), (0, 0)))
    blocks = np.split(padded, len(padded) // ROWS_AT_ONCE)
    with jax.enable_x64(needs_float64):
        parts = [
            [_apply_each(own, block) for block in blocks] for own in map(jax.device_put, chains)
        ]
    joined = [jax.tree.map(lambda *own: np.concatenate(own, axis=-1), *own) for own in parts]
    return jax.tree.map(lambda *own: np.stack(own)[..., : len(x)], *joined)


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


@jax.jit
def _apply_each(draws: Draws, x: Array) -> Outputs:
    with jax.default_matmul_precision("highest"):  # As a custom network was sampled.
        return jax.lax.map(lambda draw: draw.apply(x), draws)
