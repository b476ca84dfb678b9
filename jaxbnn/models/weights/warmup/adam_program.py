"""Adam's search for a starting point, as a program of its own that can be saved and resumed."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core.program import Program, Record, Stage
from jaxbnn.models.weights.state import Data
from jaxbnn.models.weights.warmup.adam import Adam, State, held_out_rows


@dataclass(frozen=True)
class AdamProgram(Program):
    adam: Adam
    is_float64: bool = False

    @property
    def needs_float64(self) -> bool:
        return self.is_float64

    def prepare(self, data: Data) -> Data:
        seen = data.take(np.delete(np.arange(len(data.y)), held_out_rows(self.adam.model)))
        return jax.tree.map(lambda part: jnp.asarray(part, float), seen)

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        stage = Stage("start", AdamProgram.stride, self.adam.strides - 1)
        return [stage, stage._replace(repeats=1, keep=True)]

    def start(self, rng_key: Array, data: Data, origin: Any = None) -> tuple[State, Record]:
        return _recorded(self.adam.init(rng_key, data))

    def stride(self, rng_key: Array, state: State, data: Data) -> tuple[State, Record]:
        return _recorded(self.adam.stride(rng_key, state, data))


def _recorded(state: State) -> tuple[State, Record]:
    return state, Record(state.position, jnp.zeros(()), jnp.zeros(()), {})
