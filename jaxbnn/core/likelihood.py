"""What models and posteriors ask of a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import NDArray

from jaxbnn.core.arrays import Rows, Scalar
from jaxbnn.core.augmentation import Augmented, RowForm, Trial
from jaxbnn.core.noise import log_noise_prior, noise_from_log
from jaxbnn.core.scaling import Scaling
from jaxbnn.core.variates import along_each
from jaxbnn.support.options import Options

Shape = Float[Array, " shape"] | None


class Fit(NamedTuple):
    """A chain's present fit to the rows. A row's noise is the noise times exp(tilt)."""

    y: Rows
    weights: Rows  # 0 for padding. For a row 1, unless the likelihood `takes_weights`.
    is_usual: Array
    f: Rows
    tilts: Rows
    constant: Scalar  # The part of f that every row shares. Its prior is normal, with mean 0 and
    constant_scale: float  # this standard deviation.
    learns_noise: bool
    noise_scale: Scalar  # The noise if it is known, otherwise the scale of its prior.
    log_noise: Scalar
    shape: Any  # A `Shape`.

    def noise(self, log_noise: Scalar) -> Scalar:
        if self.learns_noise:
            return noise_from_log(log_noise, self.noise_scale)
        return self.noise_scale


class Redrawn(NamedTuple):
    log_noise: Scalar
    shape: Shape
    lift: Any  # To add to f's constant.
    rows: RowForm


class Normals(NamedTuple):
    """y - f as a mixture of normals, in (components, ...) arrays or numbers.

    `shifts` and `widths` are in units of the noise. `lifts` and `extra_widths` are in y's.
    """

    weights: Any
    shifts: Any = 0.0
    widths: Any = 1.0
    lifts: Any = 0.0
    extra_widths: Any = 0.0

    def at(self, noise: NDArray) -> tuple[NDArray, NDArray]:
        """The means and the standard deviations."""
        return noise * self.shifts + self.lifts, np.hypot(noise * self.widths, self.extra_widths)


class Likelihood(Options, ABC):
    """The distribution of a target, given f, the noise level and `shape_size` further numbers.

    `noise` is one number or one for each row. `shape` is unconstrained and starts at zero, or is
    None if there are no such numbers.
    """

    shape_size: ClassVar[int] = 0
    # Whether y is f plus noise of mean zero. If not, y is not standardised and the noise is 1.
    is_additive: ClassVar[bool] = True
    is_discrete: ClassVar[bool] = False
    row_variates: ClassVar[int] = 0  # Uniform numbers that `augment` takes for each row.
    row_form: ClassVar[type[RowForm]] = Augmented  # What `redraw` returns.
    # Whether that form, raised to any power, stands for the likelihood to that power.
    takes_weights: ClassVar[bool] = False

    @classmethod
    def by_name(cls, x: NDArray, y: NDArray, is_usual: NDArray) -> Self:
        """The values that the likelihood's name stands for, given these rows."""
        return cls()

    def for_weights(self) -> Self:
        """What its name stands for if rows have weights that are not repeats."""
        return self

    def suited(self, x: NDArray, y: NDArray, weights: NDArray | None = None) -> Self:
        """With whatever was left open chosen for these rows."""
        return self

    @property
    def functions(self) -> int:
        """How many it takes. If several, predictions get f with a last axis for them."""
        return 1

    def parts(self, y: NDArray) -> list[tuple[NDArray, Any]]:
        """Each function's targets, and the rows that count. Their posteriors are independent."""
        return [(y, True)]

    def standardised(self, scaling: Scaling, y: NDArray) -> tuple[Self, Scaling]:
        """The likelihood for `scaling.targets(y)`, and the scaling, if it needs another."""
        if self.is_additive:
            return self, scaling
        return self, replace(scaling, y_centre=np.zeros(()), y_scale=np.ones(()))

    def in_units(self, shapes: NDArray, y_scale: float) -> NDArray:
        """The chains' (..., shape_size) draws, as `predictive` takes them in y's units."""
        return shapes

    @abstractmethod
    def log_density(self, y: Rows, f: Rows, noise: Array, shape: Shape) -> Rows: ...

    @abstractmethod
    def curvature(self, y: Rows, noise: Array, shape: Shape) -> Array:
        """About -∂² log_density / ∂f² where f fits. It sizes steps and proposals alone."""

    @abstractmethod
    def predictive(self, f: NDArray, noise: NDArray, shape: NDArray | None) -> Any:
        """The same distribution as a SciPy random variable. `shape[k]` broadcasts like `f`."""

    def normals(self, shape: NDArray | None) -> Normals | None:
        """`predictive` within its limits, if it mixes normals. Intervals are then compiled."""
        return None

    def mean(self, f: NDArray, noise: NDArray, shape: NDArray | None) -> NDArray:
        return f if self.is_additive else self.predictive(f, noise, shape).mean()

    def curve(self, f: Rows, noise: Array, shape: Shape) -> Rows:
        """In JAX, `mean`."""
        return f

    def figures(self, shape: NDArray) -> dict[str, NDArray]:
        """Each draw's parameters, for the summary."""
        return {}

    def typical_share(self, shape: NDArray | None) -> Any:
        """The noise level that users are told, over the one that the other methods take."""
        return 1.0

    def gross(self, y: NDArray, shape: NDArray | None) -> tuple[NDArray, NDArray]:
        """The share of rows that are gross errors, and their log density at standardised `y`.

        `log_density` includes them, and `predictive` does not.
        """
        return np.zeros(()), np.zeros(())

    @property
    def has_gross_errors(self) -> bool:
        return False

    def log_shape_prior(self, shape: Array) -> Scalar:
        return -0.5 * jnp.sum(shape**2)

    def residuals(self, y: Rows, f: Rows) -> Rows:
        """What the checks of a chain's health watch."""
        return y - f

    def augment(self, uniforms: Array, y: Rows, f: Rows, noise: Array, shape: Shape) -> Augmented:
        """Draw hidden values for the rows, given which the likelihood is normal.

        It is optional. Moves that integrate weights out need it, or `redraw` as a whole.
        """
        raise NotImplementedError

    def variates(self, rows: int) -> list[tuple[int, int]]:
        """The shapes of the uniform numbers that `redraw` takes."""
        return [(2 + self.shape_size, 3), (self.row_variates, rows)]

    def redraw(self, uniforms: Any, fit: Fit, trial: Trial) -> Redrawn:
        """Move the parameters, then augment the rows."""
        total = self.total(fit.y, fit.f, fit.tilts, fit.weights)
        log_noise, shape = self.move(
            uniforms[0][:-1],
            fit.log_noise,
            fit.shape,
            lambda log_noise, shape: total(fit.noise(log_noise), shape),
            fit.weights.sum(),
        )
        noise = fit.noise(log_noise) * jnp.exp(fit.tilts)
        return Redrawn(log_noise, shape, 0, self.augment(uniforms[1], fit.y, fit.f, noise, shape))

    @property
    def has_augmentation(self) -> bool:
        own = type(self)
        return own.augment is not Likelihood.augment or own.redraw is not Likelihood.redraw

    def total(self, y: Rows, f: Rows, tilts: Rows, weights: Rows) -> Callable[..., Scalar]:
        """The weighted sum of log densities, by (noise, shape). A row has noise · exp(tilt)."""
        factors = jnp.exp(tilts)
        return lambda noise, shape: jnp.sum(
            weights * self.log_density(y, f, noise * factors, shape), where=weights > 0
        )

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

        return split(along_each(uniforms, values, log_density, jnp.full(len(values), rows)))


class Observed(NamedTuple):
    """Some targets and the likelihood's parameters, which leaves a function of f."""

    likelihood: Likelihood
    y: Rows
    noise: Array
    shape: Shape = None
    weights: Any = 1.0

    def log_density(self, f: Rows) -> Rows:
        return self.weights * self.likelihood.log_density(self.y, f, self.noise, self.shape)

    def gain(self, old: Rows, new: Rows) -> Scalar:
        """In log-likelihood. Subtracting two sums would lose it in float32."""
        return jnp.sum(self.log_density(new) - self.log_density(old))

    def score(self, f: Rows) -> Rows:
        return jax.grad(lambda f: self.log_density(f).sum())(f)

    @property
    def curvature(self) -> Rows:
        curvature = self.likelihood.curvature(self.y, self.noise, self.shape)
        return jnp.broadcast_to(self.weights * curvature, self.y.shape)
