"""The No-U-Turn sampler, for small problems."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbnn.core.arrays import Key, stored_as
from jaxbnn.core.data import Data
from jaxbnn.core.program import Record, Stage
from jaxbnn.mcmc import lazy
from jaxbnn.models.weights.program.full_batch import Chain, FullBatchProgram

LEAST_WARMUP = 20  # Below this BlackJAX adapts no mass matrix and a poor step size.


@stored_as("step mass")
class Tuning(NamedTuple):
    """The states of BlackJAX's dual averaging and of its estimate of the variances."""

    step: Any
    mass: Any


@dataclass(frozen=True)
class NutsProgram(FullBatchProgram):
    target_acceptance: float
    max_doublings: int

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        """BlackJAX's window adaptation, in steps between which the chains can be saved."""
        adaptation = import_module("blackjax.adaptation.window_adaptation")
        is_slow, ends_window = np.asarray(adaptation.build_schedule(max(warmup, LEAST_WARMUP))).T
        first, *ends = is_slow.argmax(), *np.flatnonzero(ends_window) + 1
        steps = [(NutsProgram.adapt, first), (NutsProgram.forget, 1)]
        for length in np.diff([first, *ends]):
            steps += [(NutsProgram.adapt, length), (NutsProgram.end_window, 1)]
        steps += [(NutsProgram.adapt, len(is_slow) - ends[-1]), (NutsProgram.settle, 1)]
        return [
            *(Stage("warm-up", step, int(repeats)) for step, repeats in steps),
            Stage("sampling", NutsProgram.move, draws, keep=True),
        ]

    def start(self, rng_key: Key, data: Data, origin: Any = None) -> tuple[Chain, Record]:
        unbounded, record = self._first(origin, data)
        state = lazy.blackjax().nuts.init(unbounded, partial(self.log_density, data=data))
        tuned = {"step_size": jnp.ones(()), "inverse_mass_matrix": jnp.ones_like(unbounded)}
        tuning = Tuning(self._step_rule.init(1.0), self._mass_rule.init(len(unbounded)))
        return Chain(state, tuned, tuning), record

    def adapt(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, None]:
        chain, record = self.move(rng_key, chain, data)
        step = self._step_rule.update(chain.tuning.step, record.statistics["acceptance"])
        return _tuned(chain, step, self._mass_rule.update(chain.tuning.mass, chain.state.position))

    def forget(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, None]:
        """The first positions are far from typical."""
        return _tuned(chain, chain.tuning.step, self._mass_rule.init(len(chain.state.position)))

    def end_window(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, None]:
        step = self._step_rule.init(self._step_rule.final(chain.tuning.step))
        return _tuned(chain, step, self._mass_rule.final(chain.tuning.mass))

    def settle(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, None]:
        step_size = self._step_rule.final(chain.tuning.step)
        return chain._replace(tuned=chain.tuned | {"step_size": step_size}), None

    def move(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, Record]:
        kernel = lazy.blackjax().nuts(
            partial(self.log_density, data=data),
            max_num_doublings=self.max_doublings,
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

    @property
    def _step_rule(self) -> "Rule":
        rules = lazy.blackjax().adaptation.step_size
        return Rule(*rules.dual_averaging_adaptation(self.target_acceptance))

    @property
    def _mass_rule(self) -> "Rule":
        return Rule(*lazy.blackjax().adaptation.mass_matrix.mass_matrix_adaptation(True))


class Rule(NamedTuple):
    init: Callable
    update: Callable
    final: Callable


def _tuned(chain: Chain, step: Any, mass: Any) -> tuple[Chain, None]:
    tuned = {
        "step_size": jnp.exp(step.log_step_size),
        "inverse_mass_matrix": mass.inverse_mass_matrix,
    }
    return Chain(chain.state, tuned, Tuning(step, mass)), None
