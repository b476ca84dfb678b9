"""The options of the atoms prior's sampler."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Self

from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import WHOLE_WEIGHTS, Sampler, Settings
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.atoms.program import LARGEST_CAPACITY, AtomProgram
from jaxbnn.models.atoms.ramps import ROOMY_ROWS
from jaxbnn.models.atoms.state import AtomDensity, weights_rows
from jaxbnn.support.options import Count, whole

LARGE_TABLE = 2048  # Rows, from which a round with several inputs takes minutes.


@dataclass(frozen=True)
class ReversibleJump(Sampler):
    """Gibbs steps on a set of atoms. Every step uses all rows, and nothing is tuned.

    With one input and the normal likelihood, the default warm-up gains 3000 steps for each
    doubling of the rows beyond 32,768.

    Parameters
    ----------
    thin
        Steps between draws. By default 16 with one input and 32 with several.
    capacity
        Slots for atoms at the start. They grow whenever a chain fills them.
    candidates
        Ramps that a step chooses among. By default 16 with one input and 8 with several.
    most_rounds
        Rounds of `draws` draws are added until the chains have mixed, up to this many. By default
        8 with one input, and with several 4, or 1 on large tables, where a round takes minutes.
    """

    thin: Count | None = None
    capacity: Annotated[int, whole(1, LARGEST_CAPACITY)] = 46
    candidates: Annotated[int, whole(2, 1024)] | None = None
    most_rounds: Count | None = None

    name = "reversible_jump"
    default_warmup = 3000
    prior_family = default_prior = Atoms

    def accepts(self, likelihood: Likelihood) -> bool:
        return likelihood.has_augmentation

    def warmup(self, rows: int, inputs: int, likelihood: Likelihood) -> int:
        """More rows place a jump more finely, which takes more steps. Add them where cheap."""
        is_free_of_rows = inputs == 1 and not weights_rows(likelihood)
        doublings = max(0, math.ceil(math.log2(rows / ROOMY_ROWS)))
        return self.default_warmup * (1 + is_free_of_rows * doublings)

    def complete(self, settings: Settings) -> Self:
        if settings.weight and settings.likelihood.is_additive:
            raise ValueError(f"atoms {WHOLE_WEIGHTS}")
        return self.for_shape(settings.rows, settings.inputs)

    def for_shape(self, rows: int, inputs: int) -> Self:
        several = 32, 8, 4 if rows <= LARGE_TABLE else 1
        thin, candidates, most_rounds = (16, 16, 8) if inputs == 1 else several
        return replace(
            self,
            thin=self.thin or thin,
            candidates=self.candidates or candidates,
            most_rounds=self.most_rounds or most_rounds,
        )

    def program(self, density: AtomDensity, batch_size: int) -> AtomProgram:
        assert self.thin and self.candidates and self.most_rounds
        return AtomProgram(density, self.thin, self.capacity, self.candidates, self.most_rounds)
