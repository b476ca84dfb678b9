"""The options of the hybrid prior's sampler."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import Sampler, Settings
from jaxbnn.core.program import Pilot, Program
from jaxbnn.core.rows import LONG, ROWS_AT_ONCE
from jaxbnn.models.hybrid.data import row_padding
from jaxbnn.models.hybrid.moves.corners import BLOCK
from jaxbnn.models.hybrid.pilot import HybridPilot
from jaxbnn.models.hybrid.prior import Hybrid
from jaxbnn.models.hybrid.program import HybridProgram
from jaxbnn.models.hybrid.state import HybridDensity
from jaxbnn.support.options import Count, Positive

LARGE_TABLE = 16384  # Rows, from which a round takes minutes.
ROWS_A_PERIOD, LONGEST_PERIOD, GRADIENTS_A_PERIOD = 2**17, 4, 600
ACCELERATOR_BATCHES = 2048, 16384  # Longer tables have fewer chains, which leaves room.


@dataclass(frozen=True)
class Alternating(Sampler):
    """SGHMC on the dense part, then Gibbs passes over the corners, once for each draw.

    Parameters
    ----------
    gradients, passes, flips
        The work of a sweep: minibatch gradients, passes over the corners, and tries to open or
        close a gate. By default they follow from the size of the data.
    visits
        The most slots for corners that a pass visits, rounded up to a multiple of 8. By default all
        up to 65,536 rows, and ever fewer above.
    pilot_rows
        The chains first warm up on this many rows. By default they do so on 16,384, if the table
        has more than 65,536.
    period
        Sweeps from one pass over all rows to the next. The others move the dense part alone. By
        default 1 below 262,144 rows, and up to 4 beyond.
    most_rounds
        Rounds of `draws` sweeps are added until the chains have mixed, up to this many. By
        default 2, or 1 on large tables, where a round takes minutes.
    step_scale
        Multiplies the tuned step size. Halving it shows whether discretisation matters.
    """

    gradients: Count | None = None
    passes: Count | None = None
    flips: Count | None = None
    most_rounds: Count | None = None
    step_scale: Positive = 1.0
    visits: Count | None = None
    pilot_rows: Count | None = None
    period: Count | None = None

    name = "alternating"
    unsaid = (("period", 1),)
    default_warmup = 120
    prior_family = default_prior = Hybrid

    def accepts(self, likelihood: Likelihood) -> bool:
        return likelihood.has_augmentation

    def as_released(self) -> Self:
        return replace(self, period=1)

    def complete(self, settings: Settings) -> Self:
        rows, inputs, prior = settings.rows, settings.inputs, settings.prior
        visits = self.visits or prior.corners * min(1, LONG / rows)
        pilot_rows = self.pilot_rows or (LARGE_TABLE if rows > LONG else rows)
        period = self.period or int(np.clip(rows // ROWS_A_PERIOD, 1, LONGEST_PERIOD))
        gradients = _gradients(rows) if period == 1 else GRADIENTS_A_PERIOD * period
        if settings.for_accelerator:
            gradients = _as_far(gradients, rows, settings.batch_size)
        return replace(
            self,
            period=period,
            gradients=self.gradients or gradients,
            # Below this range compiling takes most of a fit's time, and above it the passes would.
            passes=self.passes or (2 if 2048 < rows <= LARGE_TABLE else 1),
            flips=self.flips or (1 if inputs <= 16 else 4),
            visits=BLOCK * math.ceil(visits / BLOCK),
            pilot_rows=pilot_rows if pilot_rows < rows else None,
            most_rounds=self.most_rounds or (2 if rows <= LARGE_TABLE else 1),
        )

    def batch_size(self, rows: int, requested: int | None) -> int:
        size = min(rows, requested) if requested else _small_batch(rows)
        # A long table is padded to whole batches and whole blocks, which other sizes make vast.
        return (
            size if row_padding(rows, size) < max(size, ROWS_AT_ONCE) else 2 ** int(math.log2(size))
        )

    def accelerator_batch(self, rows: int) -> int:
        """A small batch would take as long as this one, which allows a longer step."""
        if rows > LONG:
            return int(np.clip(2 ** int(math.log2(rows / 64)), *ACCELERATOR_BATCHES))
        multiple, batches = _small_batch(rows), math.ceil(rows / ACCELERATOR_BATCHES[0])
        return multiple * math.ceil(rows / (multiple * batches))

    def program(self, density: HybridDensity, batch_size: int) -> Program:
        assert self.gradients and self.passes and self.flips and self.visits and self.most_rounds
        work = self.gradients, self.passes, self.flips, self.visits
        pilot = None
        if rows := self.pilot_rows:
            brief = _as_far(_gradients(rows), rows, batch_size), 1, self.flips, density.slots
            own = HybridPilot(density, min(batch_size, rows), *brief, self.step_scale, 1, rows=rows)
            pilot = Pilot(own, self.default_warmup)
        rest = self.step_scale, self.most_rounds, pilot, rows or 1
        return HybridProgram(density, batch_size, *work, *rest, period=self.period or 1)


def _gradients(rows: int) -> int:
    """A long table's passes cost more, so more gradients are worth taking between them."""
    return 50 * round(np.clip(rows / 4000, 1, 15))


def _small_batch(rows: int) -> int:
    return 128 if rows <= 4096 else 256


def _as_far(gradients: int, rows: int, batch_size: int) -> int:
    """How many gradients travel as far as these do on small batches: see `largest_step_size`."""
    own, small = (max(2, -(-rows // size) - 1) for size in (batch_size, _small_batch(rows)))
    return math.ceil(gradients * math.sqrt(min(1, own / small)))
