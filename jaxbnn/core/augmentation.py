"""Rows in a form that is normal in f, so that moves can integrate weights out."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxbnn.core.arrays import Rows, Scalar

FOLDS, SWEEPS_A_FOLD = 5, 2


class Augmented(NamedTuple):
    """(target - f) / noise - shift is normal, with mean 0 and the row's precision.

    A row whose precision is 0 says nothing of f or of the noise. Scalars stand for every row.
    """

    targets: Rows
    precisions: Any = 1.0
    shifts: Any = 0.0

    def scores(self, f: Rows, noise: Array) -> Rows:
        """Standard normal, in the rows that count."""
        return jnp.sqrt(self.precisions) * ((self.targets - f) / noise - self.shifts)

    def log_likelihood(self, f: Rows, noise: Scalar, tilts: Rows) -> Rows:
        """Of each row, whose noise is noise · exp(tilt), up to terms in `noise` alone."""
        squares = self.scores(f, noise * jnp.exp(tilts)) ** 2
        return -0.5 * squares - (self.precisions > 0) * tilts

    def only(self, is_real: Rows) -> Self:
        """Without the padding, and with a value for each row."""
        return type(self)(self.targets, self.precisions * is_real, self.shifts * is_real)


class Trial(NamedTuple):
    """How warm-up tells a narrow feature of f from an outlier.

    A row that is taken for an outlier at once never draws f towards it. So f first fits all rows.
    Then each fold in turn is left out, and what f owed to one row alone is forgotten.
    """

    trusts_rows: Any = False
    fold: Any = -1  # Which is left out.

    @classmethod
    def at(cls, sweeps: NDArray, first: float, warmup: int) -> Self:
        """The folds begin at the sweep `first`, if they can end within warm-up."""
        fold = (sweeps - int(first)) // SWEEPS_A_FOLD
        has_room = first + FOLDS * SWEEPS_A_FOLD <= warmup
        return cls(fold < 0, np.where((fold < FOLDS) & has_room, fold, -1))

    def leaves_out(self, rows: int) -> Array:
        """Rows are sorted, so neighbours fall in different folds."""
        return jnp.arange(rows) % FOLDS == self.fold
