"""Microcanonical Langevin Monte Carlo, for small problems."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key, select
from jaxbnn.core.data import Data
from jaxbnn.core.program import Record, Stage
from jaxbnn.mcmc import lazy, microcanonical
from jaxbnn.models.weights.program.full_batch import Chain, FullBatchProgram

STRIDE = 10  # Steps of warm-up between which the chains can be saved.
LEAST_WARMUP = 300  # Fewer steps leave the variances near zero.
ENERGY_VARIANCE = 5e-4  # Of a step's error, a weight. It is BlackJAX's default aim.


@dataclass(frozen=True)
class Settle:
    """End the warm-up, taking the decoherence length from its last `steps` steps."""

    steps: int

    def __call__(
        self, program: "MclmcProgram", rng_key: Key, chain: Chain, data: Data
    ) -> tuple[Chain, None]:
        step_size, length = chain.tuned["step_size"], chain.tuned["L"]
        tuned = {
            "L": microcanonical.decoherence_length(chain.tuning, self.steps, step_size, length),
            "step_size": step_size * program.step_scale,
        }
        return chain._replace(tuned=chain.tuned | tuned), None


@dataclass(frozen=True)
class MclmcProgram(FullBatchProgram):
    thin: int
    step_scale: float

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        """Tenths of the warm-up: 3 to reach the bulk, 3 for variances, 1 for the step, 3 for L."""
        tenth = math.ceil(max(warmup, LEAST_WARMUP) / 10 / STRIDE)
        steps: list[tuple[Callable, int]] = [
            (MclmcProgram.adapt, 3 * tenth),
            (MclmcProgram.forget, 1),
            (MclmcProgram.adapt, 3 * tenth),
            (MclmcProgram.set_mass, 1),
            (MclmcProgram.adapt, 4 * tenth),
            (Settle(3 * tenth * STRIDE), 1),
        ]
        return [
            *(Stage("warm-up", step, repeats) for step, repeats in steps),
            Stage("sampling", MclmcProgram.move, draws, keep=True),
        ]

    def start(self, rng_key: Key, data: Data, origin: Any = None) -> tuple[Chain, Record]:
        unbounded, record = self._first(origin, data)
        state = lazy.blackjax().mclmc.init(unbounded, partial(self.log_density, data=data), rng_key)
        root, ones = jnp.sqrt(len(unbounded)), jnp.ones_like(unbounded)
        tuned = {"L": root, "step_size": root / 4, "inverse_mass_matrix": ones}
        return Chain(state, tuned, microcanonical.Tuning.first(unbounded)), record

    def adapt(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, None]:
        def step(chain: Chain, key: Array) -> tuple[Chain, None]:
            kernel = lazy.blackjax().mclmc(partial(self.log_density, data=data), **chain.tuned)
            state, info = kernel.step(key, chain.state)
            is_sound = info.nonans & jnp.isfinite(info.energy_change)
            state = select(is_sound, state, chain.state._replace(momentum=-chain.state.momentum))
            excess = info.energy_change**2 / len(state.position) / ENERGY_VARIANCE
            tuning, step_size = microcanonical.update(
                chain.tuning, state.position, chain.tuned["step_size"], excess, is_sound
            )
            return Chain(state, chain.tuned | {"step_size": step_size}, tuning), None

        return jax.lax.scan(step, chain, jax.random.split(rng_key, STRIDE))

    def forget(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, None]:
        return chain._replace(tuning=chain.tuning._replace(exposure=jnp.zeros(()))), None

    def set_mass(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, None]:
        tuned = chain.tuned | {"inverse_mass_matrix": chain.tuning.variances}
        return Chain(chain.state, tuned, microcanonical.Tuning.first(chain.state.position)), None

    def move(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, Record]:
        kernel = lazy.blackjax().mclmc(partial(self.log_density, data=data), **chain.tuned)
        keys = jax.random.split(rng_key, self.thin)
        state, info = jax.lax.scan(lambda state, key: kernel.step(key, state), chain.state, keys)
        # BlackJAX undoes a step to non-finite values, and reports no change of energy for it.
        squares = jnp.where(info.nonans, info.energy_change**2 / len(state.position), 1)
        statistics = {"energy_error": squares.mean() / ENERGY_VARIANCE}
        moved = chain._replace(state=state)
        return moved, self._record(chain, moved, statistics, data)
