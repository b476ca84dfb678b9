"""Network, prior and likelihood joined into a log-posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbnn.core import noise as likelihood
from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.network import Network
from jaxbnn.models.weights.prior.base import WeightPrior
from jaxbnn.support import checks


class Data(NamedTuple):
    """The observations. They are arguments of compiled code, so equal shapes share it."""

    x: Array
    y: Array
    noise_scale: Array  # The noise if it is known, otherwise the scale of its prior.

    def take(self, rows: ArrayLike | slice) -> "Data":
        return self._replace(x=self.x[rows], y=self.y[rows])


@dataclass(frozen=True)
class Model:
    """A posterior over positions: `theta`, then the log noise if that is learned.

    Idle zeros pad a position to a multiple of `alignment`.
    """

    network: AnyNetwork
    prior: WeightPrior
    rows: int
    learns_noise: bool
    alignment: int = 1

    @property
    def layered(self) -> Network:
        """The network, for moves that need its layers. Settings keep custom ones from those."""
        assert isinstance(self.network, Network)
        return self.network

    def theta(self, position: Array) -> Array:
        return position[: self.network.size]

    def log_noise(self, position: Array) -> Array:
        return position[self.network.size] if self.learns_noise else jnp.zeros(())

    def noise(self, position: Array, data: Data) -> Array:
        if self.learns_noise:
            return likelihood.noise_from_log(self.log_noise(position), data.noise_scale)
        return data.noise_scale

    def join(self, for_theta: Array, for_noise: ArrayLike) -> Array:
        """Lay out a value for each coordinate of a position."""
        joined = jnp.append(for_theta, for_noise) if self.learns_noise else for_theta
        return jnp.pad(joined, (0, -len(joined) % self.alignment))

    def mean_squared_error(self, position: Array, batch: Data) -> Array:
        return jnp.mean((batch.y - self.network.apply(self.theta(position), batch.x)) ** 2)

    def log_likelihood(self, position: Array, batch: Data) -> Array:
        """The log-likelihood of all rows, estimated from those in `batch`."""
        squared_error = self.rows * self.mean_squared_error(position, batch)
        return likelihood.log_likelihood(squared_error, self.rows, self.noise(position, batch))

    def log_density(self, position: Array, data: Data) -> Array:
        """The unnormalised log-posterior, with the prior's indicators summed out."""
        log_prior = self.prior.log_density(self.theta(position))
        if self.learns_noise:
            log_prior += likelihood.log_noise_prior(self.log_noise(position))
        return log_prior + self.log_likelihood(position, data)

    def log_prior_grad(self, position: Array, precision: Array) -> Array:
        """The prior's gradient given the indicators, in closed form."""
        return self.join(
            -precision * self.theta(position),
            likelihood.log_noise_prior_grad(self.log_noise(position)),
        )


def log_posterior(
    network: AnyNetwork, prior: WeightPrior, x: ArrayLike, y: ArrayLike, noise: float
) -> Callable[[ArrayLike], Array]:
    """Return the compiled function theta -> log prior + log likelihood.

    `x` and `y` are used as given, without standardising; `noise` is the known standard
    deviation. The result works under `jit`, `grad` and `vmap`.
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
    return partial(_log_posterior, Model(network, prior, len(inputs), learns_noise=False), data)


@partial(jax.jit, static_argnums=0)
def _log_posterior(model: Model, data: Data, theta: Array) -> Array:
    model.network.apply(theta, data.x[:1])  # Refuses a theta of the wrong shape.
    return model.log_density(jnp.asarray(theta, float), data)
