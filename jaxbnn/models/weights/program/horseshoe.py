"""SGHMC or SGLD under the horseshoe, whose scales take the place of the indicators."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key
from jaxbnn.core.data import Data
from jaxbnn.core.program import Record
from jaxbnn.models.weights.moves import horseshoe_scales, horseshoe_stretch, mask, output_layer
from jaxbnn.models.weights.prior.base import Components
from jaxbnn.models.weights.prior.horseshoe import Horseshoe
from jaxbnn.models.weights.program.langevin import Chain, LangevinProgram


@dataclass(frozen=True)
class HorseshoeProgram(LangevinProgram):
    """The chain keeps only the global scale: each use of the local ones draws them."""

    @property
    def prior(self) -> Horseshoe:
        assert isinstance(self.density.prior, Horseshoe)
        return self.density.prior

    @property
    def _has_sweeps(self) -> bool:
        return True

    def start(self, rng_key: Key, data: Data, origin: Any = None) -> tuple[Chain, Record]:
        chain, record = super().start(rng_key, data, origin)
        # A start from atoms is mostly zeros. They must not grow so fast that they spoil its ramps.
        typical = jnp.median(jnp.abs(record.parameters))
        small = min(self.prior.global_scale, self.density.rows**-0.5 / self.prior.slab_scale)
        log_global_scale = jnp.log(jnp.maximum(typical, small))
        return chain._replace(log_global_scale=log_global_scale), record

    def _components(self, rng_key: Key, chain: Chain) -> Components:
        assert chain.log_global_scale is not None
        theta = self.density.theta(chain.state.position)
        scales = horseshoe_scales.draw_local(rng_key, self.prior, theta, chain.log_global_scale)
        return self.prior.components()._replace(slab_scale=scales)

    def _block(self, chain: Chain, rng_key: Key, data: Data, gradients: int) -> tuple[Chain, None]:
        assert chain.log_global_scale is not None
        scale_key, block_key = jax.random.split(rng_key)
        theta = self.density.theta(chain.state.position)
        moved = horseshoe_scales.step_global(scale_key, self.prior, theta, chain.log_global_scale)
        return super()._block(chain._replace(log_global_scale=moved), block_key, data, gradients)

    def _sweep(self, rng_key: Key, chain: Chain, data: Data) -> Chain:
        """Stretch the small weights, and redraw a steep network's output layer."""
        assert chain.log_global_scale is not None
        density, position = self.density, chain.state.position
        stretch_key, scales_key, output_key = jax.random.split(rng_key, 3)
        target = mask.Target.at(density, position, data)
        unseen = jax.lax.rsqrt(chain.tuning.precision + self.prior.slab_scale**-2)
        state = density.theta(position), chain.log_global_scale
        (theta, log_scale), rate = horseshoe_stretch.step(
            stretch_key, target, self.prior, state, unseen
        )
        # The stretch is this prior's move on idle weights.
        chain = chain._replace(log_global_scale=log_scale, rates=chain.rates._replace(idle=rate))
        if not self.is_steep:
            position = position.at[: len(theta)].set(theta)
            return chain._replace(state=chain.state._replace(position=position))

        last = theta[-1 - density.layered.shapes[-1][1] :]
        scales = horseshoe_scales.draw_local(scales_key, self.prior, last, log_scale)
        target = target._replace(prior=target.prior._replace(slab_scale=scales))
        new, _, is_new = output_layer.step(
            output_key, target, mask.State(theta, chain.in_slab), False
        )
        rates = chain.rates._replace(output=is_new.astype(rate.dtype))
        return self._moved(chain._replace(rates=rates), new, chain.tuning.precision, data)

    def _statistics(self, before: Array, chain: Chain) -> dict[str, Array]:
        assert chain.log_global_scale is not None
        theta = self.density.theta(chain.state.position)
        learned = self.prior.statistics(theta, chain.log_global_scale)
        return (
            super()._statistics(before, chain) | learned | {"stretch_acceptance": chain.rates.idle}
        )
