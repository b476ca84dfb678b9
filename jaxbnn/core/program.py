"""What the engine runs: one chain's pure functions, and the order to call them in."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxbnn.models.weights.state import Data

# A third off the compile time, for slower loops over long arrays. Retire it with jax 0.10.
QUICK_COMPILE = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
# A step of a hundred tiny operations loses more by handing them to other threads than it gains.
ONE_THREAD = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_experimental_ynn_fusion_type": "",
}


class Record(NamedTuple):
    """What a chain reports after a step. Stacked, each leaf gains (chains, draws) axes."""

    parameters: Any
    noise: Array
    squared_error: Array  # Mean over rows. For the start: what draws should not exceed.
    statistics: dict[str, Array]
    diagnosed: Any = None  # f at some rows, if the program needs it to decide when to stop.


class Stage(NamedTuple):
    """`repeats` calls of `step(program, rng_key, state, data) -> (state, record or None)`."""

    label: str
    step: Callable[[Any, Array, Any, Any], tuple[Any, Record | None]]
    repeats: int
    keep: bool = False
    is_optional: bool = False  # Skipped if the chains have mixed by then.


class Program(ABC):
    """A sampler bound to a model.

    Subclasses are frozen dataclasses: equal programs share their compiled code.
    """

    @property
    def needs_float64(self) -> bool:
        return False

    @property
    def compiler_options(self) -> dict[str, Any] | None:
        return None

    def prepare(self, data: Data) -> Any:
        """The data in the form that the chains take, made once for all of them."""
        return data

    @property
    def can_grow(self) -> bool:
        return False

    def is_outgrown(self, states: Any) -> bool:
        """Whether a chain that can grow ran out of room, which voids its latest steps."""
        return False

    def grow(self, states: Any) -> Any:
        """All chains' states, with more room."""
        return states

    def has_mixed(self, records: Record) -> bool:
        """Whether the (chains, draws) records so far make optional stages needless."""
        return True

    @property
    def search(self) -> "Program | None":
        """A program to run first. The parameters in its one record are each chain's origin."""
        return None

    @abstractmethod
    def start(self, rng_key: Array, data: Any, origin: Any = None) -> tuple[Any, Record]:
        """One chain's first state, at the `origin` that was found for it if it takes one."""

    @abstractmethod
    def stages(self, warmup: int, draws: int) -> list[Stage]:
        """The stages that follow the start. Those marked `keep` give `draws` records in all.

        Optional stages may give more, and the engine then thins them to `draws`. Kept stages come
        last and repeat one step, so that a run can be extended.
        """
