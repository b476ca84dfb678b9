"""The paper's likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core.arrays import Rows, Scalar
from jaxbnn.core.augmentation import Augmented
from jaxbnn.core.likelihood import Likelihood, Normals, Shape


@dataclass(frozen=True)
class Normal(Likelihood):
    """y = f(x) + normal noise, whose standard deviation is known or learned."""

    name = "normal"
    takes_weights = True

    def log_density(self, y: Rows, f: Rows, noise: Array, shape: Shape) -> Rows:
        return -0.5 * ((y - f) / noise) ** 2 - jnp.log(math.sqrt(math.tau) * noise)

    def curvature(self, y: Rows, noise: Array, shape: Shape) -> Array:
        return noise**-2

    def predictive(self, f: NDArray, noise: NDArray, shape: NDArray | None) -> Any:
        return NormalVariable(f, noise)

    def normals(self, shape: NDArray | None) -> Normals:
        return Normals(np.ones((1, 1, 1)))

    def augment(self, uniforms: Array, y: Rows, f: Rows, noise: Array, shape: Shape) -> Augmented:
        return Augmented(y)

    def total(self, y: Rows, f: Rows, tilts: Rows, weights: Rows) -> Callable[..., Scalar]:
        """Up to a constant, from one pass over the rows."""
        squares, rows = weights @ ((y - f) ** 2 * jnp.exp(-2 * tilts)), weights.sum()
        logs = weights @ tilts
        return lambda noise, shape: -0.5 * squares / noise**2 - rows * jnp.log(noise) - logs


class NormalVariable(NamedTuple):
    """`scipy.stats.Normal`, whose copies and checks would double the time of an interval."""

    f: NDArray
    noise: NDArray

    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def variance(self) -> NDArray:
        return self.noise**2

    def logpdf(self, y: NDArray) -> NDArray:
        return -0.5 * ((y - self.f) / self.noise) ** 2 - np.log(math.sqrt(math.tau) * self.noise)

    def cdf(self, y: NDArray) -> NDArray:
        return special.ndtr((y - self.f) / self.noise)

    def sample(self, *, rng: np.random.Generator) -> NDArray:
        return rng.normal(self.f, self.noise)
