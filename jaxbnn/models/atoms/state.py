"""The atoms prior and the marginal likelihood, joined into a posterior over sets of marks."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxbnn.core.arrays import Flag, Scalar, stored_as
from jaxbnn.core.data import Data
from jaxbnn.core.likelihood import Likelihood, Shape
from jaxbnn.core.noise import log_noise_prior, noise_from_log
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.mcmc import marginal
from jaxbnn.mcmc.mixing import diagnosed_rows
from jaxbnn.models.atoms.background import Background
from jaxbnn.models.atoms.design import Design, RowDesign, SortedDesign
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.atoms.ramps import SCALE
from jaxbnn.models.atoms.tilt import BINS, Bins, Coordinates
from jaxbnn.models.quantiles import Quantiles

BORDER = 2  # The Gram matrix ends with the constant, then y.


class Table(NamedTuple):
    """The rows one by one, for a likelihood that weights them anew in every sweep."""

    y: Array
    weights: Array  # How often a row counts, which for padding is never.
    is_usual: Array
    terms: Float[Array, "rows terms"]  # Of the background.
    bins: Array  # Each row's among `noise_bins`.
    noise_bins: Bins


class AtomData(NamedTuple):
    design: Design
    quantiles: Quantiles
    background: Background
    border: Array  # The Gram matrix of the constant and y.
    noise_scale: Array  # The noise if it is known, otherwise the scale of its prior.
    diagnosed: RowDesign  # The rows at which f is watched.
    table: Table | None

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
        return cls(design, Quantiles.of(x, padding), background, border, noise, diagnosed, None)

    def with_table(self, data: Data, is_additive: bool = True) -> Self:
        x, y = np.asarray(data.x, np.float64)[:, 0], np.asarray(data.y, np.float64)
        order = np.argsort(x, kind="stable") if self.inputs == 1 else np.arange(len(y))
        is_usual = np.ones(len(y), bool) if data.is_usual is None else data.is_usual
        bins, padding = Bins.of(x), self.quantiles.values.shape[1] - len(y)
        columns = (
            y,
            np.ones(len(y)) if data.weights is None else np.asarray(data.weights, np.float64),
            is_usual,
            self.background.at(x),
            np.searchsorted(bins.edges, x),
        )
        padded = [np.pad(own[order], [(0, padding), (0, 0)][: own.ndim]) for own in columns]
        usual = np.column_stack([np.ones(len(y)), y * is_usual])  # For the start and annealing.
        border = usual.T @ usual if is_additive else len(y) * np.eye(BORDER)
        return self._replace(
            table=jax.device_put(Table._make([*padded, bins])),
            border=jax.device_put(border),
        )

    def weighted(self, y: Array, weights: Array) -> Self:
        """With these targets, and all inner products weighted."""
        assert self.table is not None
        columns = jnp.column_stack([self.table.terms, jnp.ones_like(y), y])
        products = (columns * weights[:, None]).T @ columns
        gram, border = jnp.split(products[:, :-BORDER], [len(products) - BORDER])
        return self._replace(
            design=self.design.weighted(y, weights),
            background=self.background._replace(gram=gram, border=border),
            border=products[-BORDER:, -BORDER:],
        )

    @property
    def rows(self) -> Array:
        return self.quantiles.rows

    @property
    def inputs(self) -> int:
        return len(self.quantiles.values)


@stored_as("marks active log_noise hyper shape tilt")
class Position(NamedTuple):
    """A set of atoms in slots of fixed capacity, the noise, and the prior's hyperparameters."""

    marks: Float[Array, "slots marks"]
    active: Bool[Array, " slots"]
    log_noise: Scalar
    hyper: Array  # Marks in the unit cube, which matter only with one input.
    shape: Shape = None
    tilt: Coordinates | None = None  # If the noise varies with x.


@stored_as("slots terms")
class Weights(NamedTuple):
    slots: Array  # And the constant.
    terms: Array  # Of the background.


@stored_as("position was_full weights")
class Chain(NamedTuple):
    position: Position
    was_full: Flag
    weights: Weights | None = None  # The last draw's, if the likelihood weights the rows.


class Products(NamedTuple):
    """Inner products over the rows. Both arrays are zero for empty slots."""

    gram: Array  # Among the slots, the constant and y.
    overlaps: Array  # Of the same with each term of the background.

    def without(self, terms: marginal.Apart) -> Array:
        """The matrix that stands in for `gram` once the background is integrated out."""
        whitened = terms.whiten(self.overlaps)
        return self.gram - whitened @ whitened.T


def weights_rows(likelihood: Likelihood) -> bool:
    """The paper's likelihood does not, so its sweeps never pass over the rows."""
    return not isinstance(likelihood, Normal)


@dataclass(frozen=True)
class AtomDensity:
    """The number of rows is left to the data, so that it does not decide what is compiled."""

    prior: Atoms
    learns_noise: bool
    likelihood: Likelihood = field(default_factory=Normal)

    @property
    def weights_rows(self) -> bool:
        return weights_rows(self.likelihood)

    def tilts(self, position: Position, data: AtomData) -> Float[Array, " bins"]:
        """The log of the factor on the noise."""
        assert data.table is not None
        if position.tilt is None:
            return jnp.zeros(BINS)
        return data.table.noise_bins.tilts(position.tilt)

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
        apart = self.terms_apart(position, data, noise)
        gram, value = products.without(apart), apart.log_gain
        value += marginal.log_marginal(gram, self.weight_prior(position, data), noise, data.rows)
        if self.learns_noise:
            value += log_noise_prior(position.log_noise)
        return value

    def terms_apart(self, position: Position, data: AtomData, noise: Array) -> marginal.Apart:
        gram = data.background.gram
        return marginal.Apart.of(gram, self.prior.log_term_scales(position.hyper, len(gram)), noise)

    def sample_weights(
        self, normals: Array, position: Position, products: Products, data: AtomData
    ) -> Weights:
        for_slots, for_terms = jnp.split(normals, [len(position.active) + 1])
        noise, prior = self.noise(position, data), self.weight_prior(position, data)
        apart = self.terms_apart(position, data, noise)
        weights = marginal.sample_weights(for_slots, products.without(apart), prior, noise)
        weights *= jnp.append(position.active, True)
        with_residual = jnp.append(-weights, 1) @ products.overlaps
        return Weights(weights, apart.sample(for_terms, with_residual, noise))
