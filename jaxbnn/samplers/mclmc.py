"""Microcanonical Langevin Monte Carlo, for small problems."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn import lazy
from jaxbnn.checks import number_between, whole_number
from jaxbnn.engine.program import Program, Record, Stage
from jaxbnn.model import Data, Model
from jaxbnn.priors.base import ContinuousPrior
from jaxbnn.samplers.base import Sampler
from jaxbnn.samplers.full_batch import Chain, FullBatchProgram

LEAST_WARMUP = 300  # Fewer steps leave BlackJAX's variances near zero.
ENERGY_VARIANCE = 5e-4  # Of a step's error, a weight. It is BlackJAX's default aim.


@dataclass(frozen=True)
class MCLMC(Sampler):
    """BlackJAX's microcanonical sampler with its own tuning. Every step reads all rows.

    Parameters
    ----------
    thin
        Steps between kept draws. Each takes two gradients.
    step_scale
        Multiplies the tuned step size. Halving it shows whether discretisation matters.
    """

    thin: int = 50
    step_scale: float = 1.0

    name = "mclmc"
    default_warmup = 6000
    prior_family = ContinuousPrior

    def __post_init__(self) -> None:
        object.__setattr__(self, "thin", whole_number("thin", self.thin, 1))
        object.__setattr__(self, "step_scale", number_between("step_scale", self.step_scale))

    def program(self, model: Model, batch_size: int) -> Program:
        return MclmcProgram(model, self)


@dataclass(frozen=True)
class Adapt:
    """The warm-up as one step of a stage; BlackJAX needs its length when compiling."""

    steps: int

    def __call__(
        self, program: "MclmcProgram", rng_key: Array, chain: Chain, data: Data
    ) -> tuple[Chain, None]:
        blackjax = lazy.blackjax()
        state, tuned, _ = blackjax.mclmc_find_L_and_step_size(
            blackjax.mclmc.build_kernel(),
            self.steps,
            chain.state,
            rng_key,
            partial(program.log_density, data=data),
            frac_tune1=0.3,
            frac_tune2=0.3,  # And a third as many again.
            frac_tune3=0.3,
            desired_energy_var=ENERGY_VARIANCE,
        )
        tuned = tuned._replace(step_size=tuned.step_size * program.sampler.step_scale)
        return Chain(state, tuned._asdict()), None


@dataclass(frozen=True)
class MclmcProgram(FullBatchProgram):
    sampler: MCLMC

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        return [
            Stage("warm-up", Adapt(max(warmup, LEAST_WARMUP)), 1),
            Stage("sampling", MclmcProgram.move, draws, keep=True),
        ]

    def start(self, rng_key: Array, data: Data) -> tuple[Chain, Record]:
        start_key, momentum_key = jax.random.split(rng_key)
        unbounded, record = self._warm_start(start_key, data)
        density, one = partial(self.log_density, data=data), jnp.ones(())
        tuned = {"L": one, "step_size": one, "inverse_mass_matrix": jnp.ones_like(unbounded)}
        return Chain(lazy.blackjax().mclmc.init(unbounded, density, momentum_key), tuned), record

    def move(self, rng_key: Array, chain: Chain, data: Data) -> tuple[Chain, Record]:
        kernel = lazy.blackjax().mclmc(partial(self.log_density, data=data), **chain.tuned)
        keys = jax.random.split(rng_key, self.sampler.thin)
        state, info = jax.lax.scan(lambda state, key: kernel.step(key, state), chain.state, keys)
        # BlackJAX undoes a step to non-finite values, and reports no change of energy for it.
        squares = jnp.where(info.nonans, info.energy_change**2 / len(state.position), 1)
        statistics = {"energy_error": squares.mean() / ENERGY_VARIANCE}
        moved = chain._replace(state=state)
        return moved, self._record(chain, moved, statistics, data)
