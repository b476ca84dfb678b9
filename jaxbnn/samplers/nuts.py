"""The No-U-Turn sampler, for small problems."""

from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
from jax import Array

from jaxbnn import lazy
from jaxbnn.checks import number_between, whole_number
from jaxbnn.engine.program import Program, Record, Stage
from jaxbnn.model import Data, Model
from jaxbnn.priors.base import ContinuousPrior
from jaxbnn.samplers.base import Sampler
from jaxbnn.samplers.full_batch import Chain, FullBatchProgram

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
        return NutsProgram(model, self)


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
        return Chain(state, {name: tuned[name] for name in chain.tuned}), None


@dataclass(frozen=True)
class NutsProgram(FullBatchProgram):
    sampler: NUTS

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        return [
            Stage("warm-up", Adapt(max(warmup, LEAST_WARMUP)), 1),
            Stage("sampling", NutsProgram.move, draws, keep=True),
        ]

    def start(self, rng_key: Array, data: Data) -> tuple[Chain, Record]:
        unbounded, record = self._warm_start(rng_key, data)
        state = lazy.blackjax().nuts.init(unbounded, partial(self.log_density, data=data))
        tuned = {"step_size": jnp.ones(()), "inverse_mass_matrix": jnp.ones_like(unbounded)}
        return Chain(state, tuned), record

    def move(self, rng_key: Array, chain: Chain, data: Data) -> tuple[Chain, Record]:
        kernel = lazy.blackjax().nuts(
            partial(self.log_density, data=data),
            max_num_doublings=self.sampler.max_doublings,
            **chain.tuned,
        )
        state, info = kernel.step(rng_key, chain.state)
        statistics = {
            "acceptance": info.acceptance_rate,
            "divergences": info.is_divergent,
            "gradients": info.num_integration_steps,
        }
        moved = chain._replace(state=state)
        return moved, self._record(chain, moved, statistics, data)
