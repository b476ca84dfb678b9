"""The atoms prior and the marginal likelihood, joined into a posterior over sets of marks."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxbnn import likelihood
from jaxbnn.atoms import marginal
from jaxbnn.atoms.design import Design, RowDesign, SortedDesign
from jaxbnn.atoms.ramps import Quantiles
from jaxbnn.priors.atoms import Atoms

BORDER = 2  # The Gram matrix ends with the constant, then y.


class AtomData(NamedTuple):
    design: Design
    quantiles: Quantiles
    border: Array  # The Gram matrix of the constant and y.
    noise_scale: Array  # The noise if it is known, otherwise the scale of its prior.

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike, noise_scale: ArrayLike, padding: int = 0) -> Self:
        """`padding` lengthens the arrays of one input, and changes no result."""
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        design = SortedDesign.of(x, y, padding) if x.shape[1] == 1 else RowDesign.of(x, y)
        border = jnp.array([[len(y), y.sum()], [y.sum(), y @ y]])
        return cls(design, Quantiles.of(x, padding), border, jnp.asarray(noise_scale, float))

    @property
    def rows(self) -> Array:
        return self.quantiles.rows


class Position(NamedTuple):
    """A set of atoms in slots of fixed capacity, and the noise."""

    marks: Array  # (capacity, marks)
    active: Array  # (capacity,)
    log_noise: Array


@dataclass(frozen=True)
class AtomModel:
    """The number of rows is left to the data, so that it does not decide what is compiled."""

    prior: Atoms
    learns_noise: bool

    def noise(self, position: Position, data: AtomData) -> Array:
        if self.learns_noise:
            return likelihood.noise_from_log(position.log_noise, data.noise_scale)
        return data.noise_scale

    def log_scales(self, position: Position) -> Array:
        """The prior scale of each slot's weight, then of the constant's."""
        return jnp.append(self.prior.log_scales(position.marks), math.log(self.prior.largest_scale))

    def log_density(self, position: Position, gram: Array, data: AtomData, blur: Array) -> Array:
        """The log-posterior. `blur` is extra noise, which only warm-up uses."""
        noise = jnp.hypot(self.noise(position, data), blur)
        value = marginal.log_marginal(gram, self.log_scales(position), noise, data.rows)
        if self.learns_noise:
            value += likelihood.log_noise_prior(position.log_noise)
        return value + self.prior.log_set_density(position.marks, position.active)
