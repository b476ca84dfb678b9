"""What the engine runs: one chain's pure functions, and the order to call them in."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jaxbnn.model import Data


class Record(NamedTuple):
    """What a chain reports after a step. Stacked, each leaf gains (chains, draws) axes."""

    parameters: Any
    noise: Array
    squared_error: Array  # Mean over rows. For the start: what draws should not exceed.
    statistics: dict[str, Array]


class Stage(NamedTuple):
    """`repeats` calls of `step(program, rng_key, state, data) -> (state, record or None)`."""

    label: str
    step: Callable[[Any, Array, Any, Data], tuple[Any, Record | None]]
    repeats: int
    keep: bool = False


class Program(ABC):
    """A sampler bound to a model.

    Subclasses are frozen dataclasses: equal programs share their compiled code.
    """

    @abstractmethod
    def start(self, rng_key: Array, data: Data) -> tuple[Any, Record]:
        """One chain's first state."""

    @abstractmethod
    def stages(self, warmup: int, draws: int) -> list[Stage]:
        """The stages that follow the start. Those marked `keep` give `draws` records in all."""
