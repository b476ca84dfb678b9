"""A whole model in one file: a straight line, sampled by random-walk Metropolis.

With `LineModel()` among the `MODELS` of `jaxbnn/models/registry.py`, fit it with
`jaxbnn.fit(x, y, prior="line", noise=0.5)`.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from numpy.typing import NDArray

from jaxbnn.core.draws import Draws, Outputs
from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import Memory, Model, Prior, Sampler
from jaxbnn.core.network import Network
from jaxbnn.core.program import Program, Record, Stage
from jaxbnn.support.options import Positive


@dataclass(frozen=True)
class Line(Prior):
    """The slopes and the intercept are independent and normal."""

    scale: Positive = 1.0  # The annotation checks the option.

    name = "line"

    def sample(self, rng_key, network):
        return self.scale * jax.random.normal(rng_key, (network.size,))


@dataclass(frozen=True)
class LineDensity:
    prior: Line
    likelihood: Likelihood
    network: Network

    def __call__(self, theta, data):
        f = self.network.apply(theta, data.x)
        fit = self.likelihood.log_density(data.y, f, data.noise_scale, None).sum()
        return fit - 0.5 * jnp.sum((theta / self.prior.scale) ** 2)


def random_walk(rng_key, density, theta, data):
    """A move: it leaves the posterior unchanged, and says whether it was accepted."""
    for_step, for_accept = jax.random.split(rng_key)
    stride = 1.5 * data.noise_scale / jnp.sqrt(len(data.y))
    proposal = theta + stride * jax.random.normal(for_step, theta.shape)
    gain = density(proposal, data) - density(theta, data)
    is_accepted = jnp.log(jax.random.uniform(for_accept)) < gain
    return jnp.where(is_accepted, proposal, theta), is_accepted


@dataclass(frozen=True)
class LineProgram(Program):
    """One chain. Its whole state is `theta`."""

    density: LineDensity

    def start(self, rng_key, data, origin=None):
        theta = self.density.prior.sample(rng_key, self.density.network)
        # Draws that fit far worse than the start's error fail their chain. A random start sets
        # no such bar.
        return theta, Record(theta, data.noise_scale, jnp.asarray(jnp.inf), {})

    def stages(self, warmup, draws):
        return Stage("warm-up", LineProgram.sweep, warmup).then_sampling(draws)

    def sweep(self, rng_key, theta, data):
        theta, is_accepted = random_walk(rng_key, self.density, theta, data)
        squared_error = jnp.mean((data.y - self.density.network.apply(theta, data.x)) ** 2)
        return theta, Record(theta, data.noise_scale, squared_error, {"acceptance": is_accepted})


@dataclass(frozen=True)
class RandomWalk(Sampler):
    name = "random_walk"
    default_warmup = 1000
    prior_family = default_prior = Line

    def accepts(self, likelihood):
        return likelihood.shape_size == 0

    def complete(self, settings):
        if settings.learns_noise:
            raise ValueError("random_walk has no move on the noise. Give noise.")
        return self

    def program(self, density, batch_size):
        return LineProgram(density)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LineDraws(Draws):
    theta: NDArray  # (chains, draws, inputs + 1), or one draw inside `apply`.

    kind = "line"
    stored_as = ("theta",)

    @property
    def network(self):
        return Network(self.theta.shape[-1] - 1, depth=0)

    def apply(self, x):
        return Outputs(self.network.apply(self.theta, x))

    @classmethod
    def restored(cls, arrays, network):
        return cls(arrays["theta"])


class LineModel(Model):
    priors = (Line,)
    samplers = (RandomWalk,)
    draws = LineDraws

    def density(self, settings):
        return LineDensity(settings.prior, settings.likelihood, Network(settings.inputs, depth=0))

    def memory(self, settings):
        draw, rows = 4.0 * (settings.inputs + 1), settings.rows
        return Memory(draw, table=draw * rows, waiting_chain=0, running_chain=8.0 * rows)

    def collect(self, settings, parameters):
        return LineDraws(parameters)
