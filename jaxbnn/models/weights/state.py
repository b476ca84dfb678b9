"""Network, prior and likelihood joined into a log-posterior."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxbnn.core.arrays import Scalar, Theta
from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.data import Data
from jaxbnn.core.likelihood import Likelihood, Observed, Shape
from jaxbnn.core.network import Network
from jaxbnn.core.noise import log_from_noise, log_noise_prior, noise_from_log
from jaxbnn.core.program import Record
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.mcmc.health import MONITORED_ROWS
from jaxbnn.models.weights.prior.base import WeightPrior
from jaxbnn.support import checks

Coordinates = Float[Array, " coordinates"]


@dataclass(frozen=True)
class WeightDensity:
    """A position holds `theta`, the log noise if that is learned, and the likelihood's shape.

    Idle zeros pad a position to a multiple of `alignment`.
    """

    network: AnyNetwork
    prior: WeightPrior
    rows: int
    learns_noise: bool
    alignment: int = 1
    likelihood: Likelihood = field(default_factory=Normal)
    weight: float = 1.0  # About the rows' mean.

    @property
    def layered(self) -> Network:
        """The network, for moves that need its layers. Settings keep custom ones from those."""
        assert isinstance(self.network, Network)
        return self.network

    @property
    def counted_rows(self) -> int:
        return math.ceil(self.rows * min(self.weight, 1))

    def theta(self, position: Coordinates) -> Theta:
        return position[: self.network.size]

    def extras(self, position: Array) -> Array:
        """The coordinates that follow `theta`."""
        return position[self.network.size :][: self.learns_noise + self.likelihood.shape_size]

    def shape(self, position: Coordinates) -> Shape:
        return (
            self.extras(position)[int(self.learns_noise) :] if self.likelihood.shape_size else None
        )

    def noise(self, position: Coordinates, data: Data) -> Scalar:
        if self.learns_noise:
            return noise_from_log(self.extras(position)[0], data.noise_scale)
        return data.noise_scale

    def join(self, for_theta: ArrayLike, for_extras: ArrayLike) -> Coordinates:
        """Lay out a value for each coordinate of a position."""
        extras = jnp.broadcast_to(for_extras, self.learns_noise + self.likelihood.shape_size)
        joined = jnp.append(jnp.broadcast_to(for_theta, self.network.size), extras)
        return jnp.pad(joined, (0, -len(joined) % self.alignment))

    def with_noise(self, position: Coordinates, noise: Scalar, data: Data) -> Coordinates:
        log_noise = log_from_noise(noise, data.noise_scale)
        return position.at[self.network.size].set(log_noise) if self.learns_noise else position

    def observed(self, position: Coordinates, batch: Data) -> Observed:
        parameters = self.noise(position, batch), self.shape(position)
        weights = 1.0 if batch.weights is None else batch.weights
        return Observed(self.likelihood, batch.y, *parameters, weights)

    def mean_squared_error(self, position: Coordinates, batch: Data) -> Scalar:
        f = self.network.apply(self.theta(position), batch.x)
        squares = self.likelihood.residuals(batch.y, f) ** 2
        if batch.weights is None:
            return jnp.mean(squares)
        return jnp.sum(batch.weights * squares) / jnp.maximum(batch.weights.sum(), 1e-30)

    def monitored_error(self, position: Coordinates, data: Data) -> Scalar:
        """The same on evenly spaced rows; NaN if the chain has diverged."""
        monitored = data.take(slice(None, None, math.ceil(self.rows / MONITORED_ROWS)))
        # Clipping can hide infinite weights from the residuals, which never see the noise.
        is_finite = jnp.isfinite(position).all() & jnp.isfinite(self.noise(position, data))
        return jnp.where(is_finite, self.mean_squared_error(position, monitored), jnp.nan)

    def log_likelihood(self, position: Coordinates, batch: Data) -> Scalar:
        """Of all rows, estimated from those in `batch`."""
        f = self.network.apply(self.theta(position), batch.x)
        return self.rows * self.observed(position, batch).log_density(f).mean()

    def log_extras_prior(self, extras: Array) -> Scalar:
        log_noise, shape = jnp.split(extras, [int(self.learns_noise)])
        return log_noise_prior(log_noise).sum() + self.likelihood.log_shape_prior(shape)

    def log_density(self, position: Coordinates, data: Data) -> Scalar:
        """The unnormalised log-posterior, with the prior's indicators summed out."""
        log_prior = self.prior.log_density(self.theta(position))
        log_prior += self.log_extras_prior(self.extras(position))
        return log_prior + self.log_likelihood(position, data)

    def log_prior_grad(self, position: Coordinates, precision: Array) -> Coordinates:
        """The prior's gradient given the indicators."""
        for_extras = jax.grad(self.log_extras_prior)(self.extras(position))
        return self.join(-precision * self.theta(position), for_extras)

    def record(self, position: Coordinates, error: Scalar, statistics: dict, data: Data) -> Record:
        theta, noise = self.theta(position), self.noise(position, data)
        return Record(theta, noise, error, statistics, shape=self.shape(position))


def log_posterior(
    network: AnyNetwork, prior: WeightPrior, x: ArrayLike, y: ArrayLike, noise: float
) -> Callable[[ArrayLike], Array]:
    """Return the compiled function theta -> log prior + log likelihood.

    The result works under `jit`, `grad` and `vmap`.

    Parameters
    ----------
    network, prior
        Any prior but `Atoms` and `Hybrid`, with no value left open.
    x, y
        They are used as given, without standardising.
    noise
        The known standard deviation of normal noise.

    Examples
    --------
    >>> network, prior = jaxbnn.Network(1, depth=1, width=8), jaxbnn.priors.Mixture()
    >>> log_density = jaxbnn.log_posterior(network, prior, x, y, noise=0.2)
    >>> gradient = jax.grad(log_density)(jnp.ones(network.size))
    """
    if not isinstance(prior, WeightPrior):
        raise ValueError(
            f"prior must be a prior with a density, such as jaxbnn.priors.Mixture(), got {prior!r}."
        )
    # Traced values cannot be inspected, so inside a transformation only shapes are checked.
    if not any(isinstance(value, jax.core.Tracer) for value in (x, y)):
        x, y = checks.training_data(x, y, network.inputs if isinstance(network, Network) else None)
    if not isinstance(noise, jax.core.Tracer):
        noise = checks.number_between("noise", noise)
    inputs = jnp.asarray(x)
    data = Data(inputs, jnp.reshape(y, len(inputs)), jnp.asarray(noise))
    return partial(
        _log_posterior, WeightDensity(network, prior, len(inputs), learns_noise=False), data
    )


@partial(jax.jit, static_argnums=0)
def _log_posterior(density: WeightDensity, data: Data, theta: Array) -> Array:
    density.network.apply(theta, data.x[:1])  # Refuses a theta of the wrong shape.
    return density.log_density(jnp.asarray(theta, float), data)
