"""What models and posteriors ask of a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpy.typing import NDArray

from jaxbnn.core.arrays import Key, Rows, Scalar
from jaxbnn.core.noise import log_noise_prior
from jaxbnn.core.variates import along_lattice
from jaxbnn.support.options import Options

Shape = Float[Array, " shape"] | None
# In the root of the rows. The noise starts far too high, and wide lattices let it fall quickly.
SPACINGS = 0.7, 5.6


class Likelihood(Options, ABC):
    """The distribution of a target, given f, the noise level and `shape_size` further numbers.

    `noise` is one number or one for each row. `shape` is unconstrained and starts at zero, or is
    None if there are no such numbers.
    """

    shape_size: ClassVar[int] = 0
    # Whether y is f plus noise of mean zero. If not, y is not standardised and the noise is 1.
    is_additive: ClassVar[bool] = True
    is_discrete: ClassVar[bool] = False

    @abstractmethod
    def log_density(self, y: Rows, f: Rows, noise: Array, shape: Shape) -> Rows: ...

    @abstractmethod
    def curvature(self, y: Rows, noise: Array, shape: Shape) -> Array:
        """About -∂² log_density / ∂f² where f fits. It sizes steps and proposals alone."""

    @abstractmethod
    def predictive(self, f: NDArray, noise: NDArray, shape: NDArray | None) -> Any:
        """The same distribution as a SciPy random variable. `shape[k]` broadcasts like `f`."""

    def log_shape_prior(self, shape: Array) -> Scalar:
        return -0.5 * jnp.sum(shape**2)

    def residuals(self, y: Rows, f: Rows) -> Rows:
        """What the checks of a chain's health watch."""
        return y - f

    def augment(
        self, rng_key: Key, y: Rows, f: Rows, noise: Array, shape: Shape
    ) -> tuple[Rows, Array]:
        """Draw pseudo-targets and precisions, given which the likelihood of f is normal.

        It is optional. Moves that integrate weights out need it.
        """
        raise NotImplementedError

    @property
    def has_augmentation(self) -> bool:
        return type(self).augment is not Likelihood.augment

    def total(self, y: Rows, f: Rows, tilts: Rows, weights: Rows) -> Callable[..., Scalar]:
        """The weighted sum of log densities, by (noise, shape). A row has noise · exp(tilt)."""
        factors = jnp.exp(tilts)
        return lambda noise, shape: weights @ self.log_density(y, f, noise * factors, shape)

    def move(
        self,
        uniforms: Float[Array, "parameters 3"],
        log_noise: Scalar,
        shape: Shape,
        total: Callable[..., Scalar],
        rows: Scalar,
    ) -> tuple[Scalar, Shape]:
        """A Gibbs step on each parameter. `total` is the log-likelihood by (log_noise, shape)."""
        values = log_noise[None] if shape is None else jnp.append(log_noise, shape)

        def split(values: Array) -> tuple[Array, Shape]:
            return values[0], None if shape is None else values[1:]

        def log_density(values: Array) -> Array:
            log_prior = log_noise_prior(values[0]) + self.log_shape_prior(values[1:])
            return log_prior + total(*split(values))

        for index, own in enumerate(uniforms):
            spacing = SPACINGS[0] * (SPACINGS[1] / SPACINGS[0]) ** own[2] ** 2 / jnp.sqrt(rows + 1)
            at = jax.vmap(lambda point, slot=values.at[index]: log_density(slot.set(point)))
            values = values.at[index].set(along_lattice(own[:2], values[index], at, spacing))
        return split(values)


class Observed(NamedTuple):
    """Some targets and the likelihood's parameters, which leaves a function of f."""

    likelihood: Likelihood
    y: Rows
    noise: Array
    shape: Shape = None

    def log_density(self, f: Rows) -> Rows:
        return self.likelihood.log_density(self.y, f, self.noise, self.shape)

    def gain(self, old: Rows, new: Rows) -> Scalar:
        """In log-likelihood. Subtracting two sums would lose it in float32."""
        return jnp.sum(self.log_density(new) - self.log_density(old))

    def score(self, f: Rows) -> Rows:
        return jax.grad(lambda f: self.log_density(f).sum())(f)

    @property
    def curvature(self) -> Rows:
        curvature = self.likelihood.curvature(self.y, self.noise, self.shape)
        return jnp.broadcast_to(curvature, self.y.shape)
