"""Mean-field variational inference: NumPyro's SVI, then independent draws from its guide."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import optax
from jax import Array
from numpyro import infer
from numpyro.distributions import Normal

from jaxbnn.core.arrays import Key, stored_as
from jaxbnn.core.data import Data
from jaxbnn.core.program import Record, Stage
from jaxbnn.mcmc.minibatch import minibatch
from jaxbnn.models.weights.program.full_batch import FullBatchProgram
from jaxbnn.models.weights.warmup.preconditioner import measure_curvature, position_scale

STRIDE = 50  # Steps between which the fit can be saved.
LEARNING_RATES = {"mean": 0.5, "log_scale": 0.03}
FIRST_SCALE = 0.3


@stored_as("centre scale")
class Frame(NamedTuple):
    """The guide is over z, where the unbounded position is `centre + scale * z`.

    The scale is about a conditional standard deviation, so one learning rate suits every weight.
    """

    centre: Array
    scale: Array


@stored_as("frame optimiser elbo")
class Fit(NamedTuple):
    frame: Frame
    optimiser: Any  # NumPyro's state, which holds the guide's parameters.
    elbo: Array  # Averaged over the latest stride.


@dataclass(frozen=True)
class Ascend:
    """One of `strides` strides, over which the learning rates fall to zero."""

    strides: int

    def __call__(
        self, program: "SviProgram", rng_key: Key, fit: Fit, data: Data
    ) -> tuple[Fit, None]:
        svi = program.svi(self.strides)
        guide_key, batch_key = jax.random.split(rng_key)

        def step(state: Any, key: Array) -> tuple[Any, Array]:
            return svi.update(state, fit.frame, minibatch(key, data, program.batch_size))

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

    def start(self, rng_key: Key, data: Data, origin: Any = None) -> tuple[Fit, Record]:
        density, (centre, record) = self.density, self._first(origin, data)
        curvature = measure_curvature(density, self._position(centre), data, self.batch_size)
        variance = jnp.asarray(density.prior.components().spike_scale ** 2)
        frame = Frame(centre, position_scale(density, curvature.precision(record.noise), variance))
        return Fit(frame, self.svi().init(rng_key, frame, data).optim_state, jnp.zeros(())), record

    def draw(self, rng_key: Key, fit: Fit, data: Data) -> tuple[Fit, Record]:
        density, frame = self.density, fit.frame
        fitted = numpyro.handlers.substitute(_guide, self.svi().optim.get_params(fit.optimiser))
        z = numpyro.handlers.seed(fitted, rng_key)(frame, data)
        position = self._position(frame.centre + frame.scale * z)
        # Bounds can hide infinite values from the residuals.
        error = jnp.where(jnp.isfinite(z).all(), density.monitored_error(position, data), jnp.nan)
        return fit, density.record(position, error, {"elbo": fit.elbo}, data)

    def _target(self, frame: Frame, batch: Data) -> None:
        z = numpyro.sample("z", Normal(jnp.zeros_like(frame.centre)).to_event(1).mask(False))
        value = self.log_density(frame.centre + frame.scale * z, batch)
        numpyro.factor("density", value + jnp.log(frame.scale).sum())


def _guide(frame: Frame, batch: Data) -> Array:
    mean = numpyro.param("mean", jnp.zeros_like(frame.centre))
    log_scale = numpyro.param("log_scale", jnp.full_like(frame.centre, math.log(FIRST_SCALE)))
    return numpyro.sample("z", Normal(mean, jnp.exp(log_scale)).to_event(1))
