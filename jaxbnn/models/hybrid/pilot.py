"""A start for the hybrid on a very long table: a whole warm-up on some of its rows.

Minibatch noise shortens SGHMC's step as the rows grow. From a random start the corners would then
take the signal before the dense part could, and keep it for thousands of sweeps.
"""

from dataclasses import dataclass, field
from functools import partial

import jax.numpy as jnp
import numpy as np

from jaxbnn.core.arrays import Key
from jaxbnn.core.data import Data
from jaxbnn.core.program import Record, Stage
from jaxbnn.models.hybrid.data import HybridData, with_columns
from jaxbnn.models.hybrid.program import Chain, HybridProgram
from jaxbnn.models.hybrid.trend import Basis
from jaxbnn.models.hybrid.warmup import schedule
from jaxbnn.models.quantiles import Quantiles, width_from_mark

BIRTHS_FROM = 0.3  # A share of its warm-up.


@dataclass(frozen=True)
class HybridPilot(HybridProgram):
    rows: int = field(kw_only=True)

    def prepare(self, data: Data) -> HybridData:
        ports, pieces = self.density.dense.ports, self.density.pieces
        x, chosen = with_columns(data.x, ports), self._evenly(np.arange(len(data.y)))
        some = HybridData.of(data.take(chosen), ports, self.batch_size)
        padding = len(some.y) - self.rows
        # With the whole table's quantiles and basis, marks and weights mean the same on both.
        values = np.transpose([self._evenly(np.unique(own)) for own in x.T])
        return some._replace(
            quantiles=Quantiles.of(values, padding),
            basis=Basis.of(x, pieces, padding, x[chosen]) if pieces else None,
        )

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        phases = partial(schedule, warmup, False, BIRTHS_FROM)
        return [
            Stage("start", HybridProgram.sweep, warmup, schedule=phases),
            Stage("start", HybridPilot.hand_over, 1, keep=True),
        ]

    def hand_over(self, rng_key: Key, chain: Chain, data: HybridData) -> tuple[Chain, Record]:
        """The position, with each face's width in quantiles and nothing that belongs to a row."""
        own, terms, levels = chain.position.corners, chain.position.trend, chain.position.levels
        zero = jnp.zeros(())
        faces = own.faces._replace(width=width_from_mark(own.faces.width, data.rows))
        position = chain.position._replace(
            corners=own._replace(faces=faces),
            dense_values=zero,
            tilts=zero,
            corner_values=zero,
            trend=terms and terms._replace(values=zero),
            levels=levels and levels._replace(values=zero),
        )
        return chain, Record(position, zero, zero, {})

    def _evenly(self, values: np.ndarray) -> np.ndarray:
        return values[np.linspace(0, len(values) - 1, self.rows).round().astype(int)]
