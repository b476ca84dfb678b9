"""The options of the hybrid prior's sampler."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxbnn.checks import number_between, whole_number
from jaxbnn.engine.program import Program
from jaxbnn.hybrid.model import HybridModel
from jaxbnn.priors.hybrid import Hybrid
from jaxbnn.samplers.base import Sampler
from jaxbnn.samplers.hybrid_program import HybridProgram


@dataclass(frozen=True)
class Alternating(Sampler):
    """SGHMC on the dense part, then Gibbs passes over the corners, once for each draw.

    Parameters
    ----------
    gradients, passes, flips
        The work of a sweep: minibatch gradients, passes over all corners, and tries to open or
        close a gate. By default they follow from the size of the data.
    most_rounds
        Rounds of `draws` sweeps are added until the chains have mixed, up to this many.
    step_scale
        Multiplies the tuned step size. Halving it shows whether discretisation matters.
    """

    gradients: int | None = None
    passes: int | None = None
    flips: int | None = None
    most_rounds: int = 2
    step_scale: float = 1.0

    name = "alternating"
    default_warmup = 120
    prior_family = Hybrid

    def __post_init__(self) -> None:
        work = "gradients", "passes", "flips"
        for name in (*(name for name in work if getattr(self, name) is not None), "most_rounds"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1))
        object.__setattr__(self, "step_scale", number_between("step_scale", self.step_scale))

    def for_shape(self, rows: int, inputs: int) -> Self:
        return replace(
            self,
            gradients=self.gradients or 50 * int(np.clip(round(rows / 4000), 1, 12)),
            # Below this range compiling takes most of a fit's time, and above it the passes would.
            passes=self.passes or (2 if 2048 < rows <= 16384 else 1),
            flips=self.flips or (1 if inputs <= 16 else 4),
        )

    def batch_size(self, rows: int, requested: int | None) -> int:
        return min(rows, requested) if requested else 128 if rows <= 4096 else 256

    def program(self, model: HybridModel, batch_size: int) -> Program:
        assert self.gradients and self.passes and self.flips
        work = self.gradients, self.passes, self.flips
        return HybridProgram(model, batch_size, *work, self.step_scale, self.most_rounds)
