"""The No-U-Turn sampler, for small problems."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn import lazy
from jaxbnn.checks import number_between, whole_number
from jaxbnn.engine.program import Program, Record, Stage
from jaxbnn.model import Data, Model
from jaxbnn.priors.base import ContinuousPrior
from jaxbnn.samplers.base import Sampler
from jaxbnn.tuning.warm_start import warm_start

START_STEPS = 1000
LEAST_WARMUP = 20  # Below this BlackJAX adapts no mass matrix and a poor step size.


@dataclass(frozen=True)
class NUTS(Sampler):
    """BlackJAX's No-U-Turn sampler with window adaptation. Every step reads all rows.

    Parameters
    ----------
    target_acceptance
        The acceptance rate that the step size is tuned for.
    max_doublings
        A draw takes at most 2**max_doublings gradients.
    """

    target_acceptance: float = 0.8
    max_doublings: int = 10

    name = "nuts"
    default_warmup = 500
    prior_family = ContinuousPrior

    def __post_init__(self) -> None:
        acceptance = number_between("target_acceptance", self.target_acceptance, 0, 1)
        object.__setattr__(self, "target_acceptance", acceptance)
        doublings = whole_number("max_doublings", self.max_doublings, 1, 20)
        object.__setattr__(self, "max_doublings", doublings)

    def program(self, model: Model, batch_size: int) -> Program:
        return NutsProgram(self, model)


class Chain(NamedTuple):
    state: Any  # BlackJAX's, over unbounded coordinates.
    step_size: Array
    inverse_mass_matrix: Array


@dataclass(frozen=True)
class Adapt:
    """The warm-up as one step of a stage; BlackJAX needs its length when compiling."""

    steps: int

    def __call__(
        self, program: "NutsProgram", rng_key: Array, chain: Chain, data: Data
    ) -> tuple[Chain, None]:
        blackjax = lazy.blackjax()
        adaptation = blackjax.window_adaptation(
            blackjax.nuts,
            partial(program.log_density, data=data),
            target_acceptance_rate=program.sampler.target_acceptance,
            adaptation_info_fn=blackjax.adaptation.base.get_filter_adapt_info_fn(),
            max_num_doublings=program.sampler.max_doublings,
        )
        (state, tuned), _ = adaptation.run(rng_key, chain.state.position, self.steps)
        return Chain(state, tuned["step_size"], tuned["inverse_mass_matrix"]), None


@dataclass(frozen=True)
class NutsProgram(Program):
    sampler: NUTS
    model: Model

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        return [
            Stage("warm-up", Adapt(max(warmup, LEAST_WARMUP)), 1),
            Stage("sampling", NutsProgram.move, draws, keep=True),
        ]

    def start(self, rng_key: Array, data: Data) -> tuple[Chain, Record]:
        model = self.model
        position, expected_error = warm_start(rng_key, model, data, START_STEPS)
        inner = 0.99 * model.prior.components().bound  # The bound itself lies at infinity.
        theta = jnp.clip(model.theta(position), -inner, inner)
        unbounded = model.join(
            _unbound(theta, model.prior.components().bound), model.log_noise(position)
        )
        state = lazy.blackjax().nuts.init(unbounded, partial(self.log_density, data=data))
        chain = Chain(state, jnp.ones(()), jnp.ones_like(unbounded))
        return chain, Record(theta, model.noise(position, data), expected_error, {})

    def move(self, rng_key: Array, chain: Chain, data: Data) -> tuple[Chain, Record]:
        kernel = lazy.blackjax().nuts(
            partial(self.log_density, data=data),
            chain.step_size,
            chain.inverse_mass_matrix,
            max_num_doublings=self.sampler.max_doublings,
        )
        state, info = kernel.step(rng_key, chain.state)
        position = self._position(state.position)
        statistics = {
            "step_size": chain.step_size,
            "acceptance": info.acceptance_rate,
            "divergences": info.is_divergent,
            "gradients": info.num_integration_steps,
        }
        prior = self.model.prior
        if isinstance(prior, ContinuousPrior) and prior.has_spike:
            before, after = (
                prior.slab_log_odds(self.model.theta(end)) > 0
                for end in (self._position(chain.state.position), position)
            )
            statistics["mask_turnover"] = jnp.mean(before != after)
        return chain._replace(state=state), Record(
            self.model.theta(position),
            self.model.noise(position, data),
            self.model.mean_squared_error(position, data),
            statistics,
        )

    def log_density(self, unbounded: Array, data: Data) -> Array:
        _, log_jacobian = _bound(self.model.theta(unbounded), self.model.prior.components().bound)
        return self.model.log_density(self._position(unbounded), data) + log_jacobian

    def _position(self, unbounded: Array) -> Array:
        theta, _ = _bound(self.model.theta(unbounded), self.model.prior.components().bound)
        return self.model.join(theta, self.model.log_noise(unbounded))


def _bound(values: Array, bound: float) -> tuple[Array, Array]:
    """Map the real line onto (-bound, bound), and give the log Jacobian.

    Unlike a shifted sigmoid, tanh keeps small weights precise under the paper's huge bounds.
    """
    if bound == math.inf:
        return values, jnp.zeros(())
    ratio = values / bound
    log_slope = 2 * (math.log(2) - ratio - jax.nn.softplus(-2 * ratio))
    return jnp.clip(bound * jnp.tanh(ratio), -bound, bound), log_slope.sum()


def _unbound(theta: Array, bound: float) -> Array:
    return theta if bound == math.inf else bound * jnp.arctanh(theta / bound)
