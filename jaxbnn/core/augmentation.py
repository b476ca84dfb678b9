"""Rows in a form that is, or can be made, normal in f, so that moves can integrate weights out."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxbnn.core.arrays import Rows
from jaxbnn.core.polya_gamma import polya_gamma

FOLDS, SWEEPS_A_FOLD = 5, 2
FEWEST = 1e-6  # Trials in a row that counts. Its precision falls as their square.


class Augmented(NamedTuple):
    """(target - f) / noise - shift is normal, with mean 0 and the row's precision.

    A row whose precision is 0 says nothing of f or of the noise. Scalars stand for every row.
    """

    targets: Rows
    precisions: Any = 1.0
    shifts: Any = 0.0
    weights: Any = 1.0  # How often the row counts.

    def scores(self, f: Rows, noise: Array) -> Rows:
        """Standard normal, in the rows that count."""
        return jnp.sqrt(self.precisions) * ((self.targets - f) / noise - self.shifts)

    def log_likelihood(self, f: Rows, noise: Any, tilts: Any) -> Rows:
        """Of each row, whose noise is noise · exp(tilt), up to terms in `noise` alone."""
        squares = self.scores(f, noise * jnp.exp(tilts)) ** 2
        return -self.weights * (0.5 * squares + (self.precisions > 0) * tilts)

    def curvatures(self, f: Rows, noise: Array) -> Rows:
        """-∂² log_likelihood / ∂f²"""
        return self.weights * self.precisions / noise**2

    def weighted(self, weights: Rows) -> Self:
        """Also with a value for each row. Padding has the weight 0."""
        counts = weights > 0
        return type(self)(self.targets, self.precisions * counts, self.shifts * counts, weights)

    def as_normal(self, uniforms: Array, f: Rows) -> "Augmented":
        return self


class Odds(NamedTuple):
    """Successes and failures, whose log odds are offset + unit · f. The noise plays no part.

    Gradient steps take these as they are, and only the exact moves need them to be normal.
    """

    successes: Rows
    failures: Any
    offsets: Any
    units: Any

    def log_likelihood(self, f: Rows, noise: Any, tilts: Any) -> Rows:
        logits = self.offsets + self.units * f
        return -self.successes * jax.nn.softplus(-logits) - self.failures * jax.nn.softplus(logits)

    def curvatures(self, f: Rows, noise: Array) -> Rows:
        rarer = jax.nn.sigmoid(-jnp.abs(self.offsets + self.units * f))
        return (self.successes + self.failures) * rarer * (1 - rarer) * self.units**2

    def weighted(self, weights: Rows) -> Self:
        counts = self.successes * weights, self.failures * weights
        return type(self)(*jnp.broadcast_arrays(*counts, self.offsets, self.units))

    def as_normal(self, uniforms: Array, f: Rows) -> Augmented:
        """Given a Pólya-Gamma variable for each row, drawn at this f."""
        trials = self.successes + self.failures
        drawn = polya_gamma(uniforms, jnp.maximum(trials, FEWEST), self.offsets + self.units * f)
        targets = ((self.successes - self.failures) / (2 * drawn) - self.offsets) / self.units
        counts = trials >= FEWEST
        return Augmented(jnp.where(counts, targets, f), counts * drawn * self.units**2)


RowForm = Augmented | Odds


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
