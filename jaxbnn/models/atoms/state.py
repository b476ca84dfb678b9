"""The atoms prior and the marginal likelihood, joined into a posterior over sets of marks."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxbnn.core.arrays import Flag, Scalar, stored_as
from jaxbnn.core.noise import log_noise_prior, noise_from_log
from jaxbnn.mcmc import marginal
from jaxbnn.mcmc.mixing import diagnosed_rows
from jaxbnn.models.atoms.background import Background
from jaxbnn.models.atoms.design import Design, RowDesign, SortedDesign
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.atoms.ramps import SCALE
from jaxbnn.models.quantiles import Quantiles

BORDER = 2  # The Gram matrix ends with the constant, then y.


class AtomData(NamedTuple):
    design: Design
    quantiles: Quantiles
    background: Background
    border: Array  # The Gram matrix of the constant and y.
    noise_scale: Array  # The noise if it is known, otherwise the scale of its prior.
    diagnosed: RowDesign  # The rows at which f is watched.

    @classmethod
    def of(
        cls, x: ArrayLike, y: ArrayLike, noise_scale: ArrayLike, terms: int = 0, padding: int = 0
    ) -> Self:
        """Only one input can have background `terms`, or `padding` of rows that do not count."""
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        design = SortedDesign.of(x, y, padding) if x.shape[1] == 1 else RowDesign.of(x, y)
        background = Background.of(x, y, terms)
        products = np.array([[len(y), y.sum()], [y.sum(), y @ y]])
        border, noise = jax.device_put((products, np.asarray(noise_scale, np.float64)))
        watched = diagnosed_rows(len(y))
        diagnosed = RowDesign.of(x[watched], y[watched])
        return cls(design, Quantiles.of(x, padding), background, border, noise, diagnosed)

    @property
    def rows(self) -> Array:
        return self.quantiles.rows

    @property
    def inputs(self) -> int:
        return len(self.quantiles.values)


@stored_as("marks active log_noise hyper")
class Position(NamedTuple):
    """A set of atoms in slots of fixed capacity, the noise, and the prior's hyperparameters."""

    marks: Float[Array, "slots marks"]
    active: Bool[Array, " slots"]
    log_noise: Scalar
    hyper: Array  # Marks in the unit cube, which matter only with one input.


@stored_as("position was_full")
class Chain(NamedTuple):
    position: Position
    was_full: Flag


class Products(NamedTuple):
    """Inner products over the rows. Both arrays are zero for empty slots."""

    gram: Array  # Among the slots, the constant and y.
    overlaps: Array  # Of the same with each term of the background.


@dataclass(frozen=True)
class AtomDensity:
    """The number of rows is left to the data, so that it does not decide what is compiled."""

    prior: Atoms
    learns_noise: bool

    def noise(self, position: Position, data: AtomData) -> Array:
        if self.learns_noise:
            return noise_from_log(position.log_noise, data.noise_scale)
        return data.noise_scale

    def weight_prior(self, position: Position, data: AtomData) -> marginal.CorrelatedNormal:
        """The prior of each slot's weight, then of the constant."""
        prior = self.prior
        return marginal.CorrelatedNormal(
            jnp.append(prior.log_scales(position.marks[:, SCALE]), math.log(prior.largest_scale)),
            jnp.append(position.active, False),
            prior.correlation(position.hyper, data.inputs),
        )

    def log_density(
        self, position: Position, products: Products, data: AtomData, extra_noise: Scalar
    ) -> Scalar:
        """The log-posterior given the atoms. Only warm-up has `extra_noise`."""
        noise = jnp.hypot(self.noise(position, data), extra_noise)
        gram, value = marginal.without_orthogonal(*products, *self._terms(position, data), noise)
        value += marginal.log_marginal(gram, self.weight_prior(position, data), noise, data.rows)
        if self.learns_noise:
            value += log_noise_prior(position.log_noise)
        return value

    def term_shares(self, position: Position, data: AtomData, noise: Array) -> Array:
        return marginal.orthogonal_shares(*self._terms(position, data), noise)

    def sample_weights(
        self, normals: Array, position: Position, products: Products, data: AtomData
    ) -> tuple[Array, Array]:
        """Draw the weights of the slots and the constant, then those of the background."""
        for_slots, for_terms = jnp.split(normals, [len(position.active) + 1])
        noise, terms = self.noise(position, data), self._terms(position, data)
        gram, _ = marginal.without_orthogonal(*products, *terms, noise)
        weights = marginal.sample_weights(for_slots, gram, self.weight_prior(position, data), noise)
        weights *= jnp.append(position.active, True)
        with_residual = jnp.append(-weights, 1) @ products.overlaps
        return weights, marginal.sample_orthogonal(for_terms, with_residual, *terms, noise)

    def _terms(self, position: Position, data: AtomData) -> tuple[Array, Array]:
        norms = data.background.norms
        return norms, self.prior.log_term_scales(position.hyper, len(norms))
