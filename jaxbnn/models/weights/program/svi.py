"""Mean-field variational inference: NumPyro's SVI, then independent draws from its guide."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpyro
import optax
from jax import Array
from numpyro import infer
from numpyro.distributions import Normal

from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.model import Sampler
from jaxbnn.core.program import Program, Record, Stage
from jaxbnn.mcmc import health
from jaxbnn.mcmc.minibatch import stratified_rows
from jaxbnn.models.weights.prior.base import Prior, WeightPrior
from jaxbnn.models.weights.prior.gaussian import Gaussian
from jaxbnn.models.weights.prior.mixture import Mixture
from jaxbnn.models.weights.prior.relaxed import Relaxed
from jaxbnn.models.weights.program.full_batch import FullBatchProgram
from jaxbnn.models.weights.state import Data, Model
from jaxbnn.models.weights.warmup.preconditioner import measure_curvature
from jaxbnn.support.checks import number_between

BATCH_SIZE = 512
STRIDE = 50  # Steps between which the fit can be saved.
LEARNING_RATES = {"mean": 0.5, "log_scale": 0.03}
FIRST_SCALE = 0.3


@dataclass(frozen=True)
class SVI(Sampler):
    """Independent normal weights, fitted by NumPyro. The draws only approximate the posterior.

    Parameters
    ----------
    step_scale
        Multiplies the learning rates.
    """

    step_scale: float = 1.0

    name = "svi"
    kind = "approximate"
    default_warmup = 10_000
    prior_family = Gaussian, Mixture, Relaxed
    default_prior = Mixture.name

    def __post_init__(self) -> None:
        object.__setattr__(self, "step_scale", number_between("step_scale", self.step_scale))

    def complete(self, rows: int, inputs: int, prior: Prior, network: AnyNetwork | None) -> Self:
        if isinstance(prior, WeightPrior) and prior.is_sparse:
            raise ValueError(
                "svi follows gradients, which never find so narrow a spike, so it would fit the "
                "slab alone. Widen the spike, or use sampler='auto'."
            )
        return self

    def batch_size(self, rows: int, requested: int | None) -> int:
        return min(rows, requested or BATCH_SIZE)

    def program(self, model: Model, batch_size: int) -> Program:
        return SviProgram(model, batch_size, self.step_scale)


class Frame(NamedTuple):
    """The guide is over z, where the unbounded position is `centre + scale * z`.

    The scale is about a conditional standard deviation, so one learning rate suits every weight.
    """

    centre: Array
    scale: Array


class Fit(NamedTuple):
    frame: Frame
    optimiser: Any  # NumPyro's state, which holds the guide's parameters.
    elbo: Array  # Averaged over the latest stride.


@dataclass(frozen=True)
class Ascend:
    """One of `strides` strides, over which the learning rates fall to zero."""

    strides: int

    def __call__(
        self, program: "SviProgram", rng_key: Array, fit: Fit, data: Data
    ) -> tuple[Fit, None]:
        svi, rows = program.svi(self.strides), program.model.rows
        guide_key, batch_key = jax.random.split(rng_key)

        def step(state: Any, key: Array) -> tuple[Any, Array]:
            if program.batch_size == rows:
                return svi.update(state, fit.frame, data)
            return svi.update(
                state, fit.frame, data.take(stratified_rows(key, rows, program.batch_size))
            )

        state = svi.init(guide_key, fit.frame, data)._replace(optim_state=fit.optimiser)
        state, losses = jax.lax.scan(step, state, jax.random.split(batch_key, STRIDE))
        return Fit(fit.frame, state.optim_state, -losses.mean()), None


@dataclass(frozen=True)
class SviProgram(FullBatchProgram):
    """It shares the density of NUTS and MCLMC, which a minibatch estimates without bias."""

    batch_size: int
    step_scale: float

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        strides = max(1, math.ceil(warmup / STRIDE))
        return [
            Stage("fitting the guide", Ascend(strides), strides),
            Stage("drawing", SviProgram.draw, draws, keep=True),
        ]

    def svi(self, strides: int = 1) -> infer.SVI:
        rules = {
            name: optax.adam(optax.cosine_decay_schedule(rate * self.step_scale, strides * STRIDE))
            for name, rate in LEARNING_RATES.items()
        }
        optimiser = optax.multi_transform(rules, {name: name for name in rules})
        return infer.SVI(self._target, _guide, optimiser, infer.Trace_ELBO())

    def start(self, rng_key: Array, data: Data, origin: Any = None) -> tuple[Fit, Record]:
        model, (centre, record) = self.model, self._first(origin, data)
        curvature = measure_curvature(model, self._position(centre), data, self.batch_size)
        precision = (curvature.diagonal + curvature.reserve) / record.noise**2
        scale = jax.lax.rsqrt(precision + model.prior.components().spike_scale ** -2)
        frame = Frame(centre, model.join(scale, (2 * model.rows + 2) ** -0.5))
        return Fit(frame, self.svi().init(rng_key, frame, data).optim_state, jnp.zeros(())), record

    def draw(self, rng_key: Array, fit: Fit, data: Data) -> tuple[Fit, Record]:
        model, frame = self.model, fit.frame
        fitted = numpyro.handlers.substitute(_guide, self.svi().optim.get_params(fit.optimiser))
        z = numpyro.handlers.seed(fitted, rng_key)(frame, data)
        position = self._position(frame.centre + frame.scale * z)
        monitored = data.take(slice(None, None, math.ceil(model.rows / health.MONITORED_ROWS)))
        # Clipping and bounds can hide infinite values from the residuals.
        error = jnp.where(
            jnp.isfinite(z).all(), model.mean_squared_error(position, monitored), jnp.nan
        )
        noise = model.noise(position, data)
        return fit, Record(model.theta(position), noise, error, {"elbo": fit.elbo})

    def _target(self, frame: Frame, batch: Data) -> None:
        z = numpyro.sample("z", Normal(jnp.zeros_like(frame.centre)).to_event(1).mask(False))
        density = self.log_density(frame.centre + frame.scale * z, batch)
        numpyro.factor("density", density + jnp.log(frame.scale).sum())


def _guide(frame: Frame, batch: Data) -> Array:
    mean = numpyro.param("mean", jnp.zeros_like(frame.centre))
    log_scale = numpyro.param("log_scale", jnp.full_like(frame.centre, math.log(FIRST_SCALE)))
    return numpyro.sample("z", Normal(mean, jnp.exp(log_scale)).to_event(1))
