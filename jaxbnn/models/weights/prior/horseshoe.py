"""A shrinkage prior that learns its own sparsity. No theorem of the paper covers it."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key
from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.network import Network
from jaxbnn.models.weights.prior import horseshoe_density, practical
from jaxbnn.models.weights.prior.base import Components, ContinuousPrior
from jaxbnn.support.options import between

GLOBAL_SCALE_FOR_JUMPS = 0.01  # Amid the values learned from a few ramps.
LARGE = 0.1  # Of the slab's scale: the size from which the summary counts a weight.
Scale = Annotated[float, between(1e-10, 1e10)]  # Well within what float32 can square.
LOG_GLOBAL_SCALES = -55.0, 45.0  # The integral over them misses under 1e-8 of the density.
NODES, ZOOMS, NEGLIGIBLE = 96, 3, 20.0


@dataclass(frozen=True)
class Horseshoe(ContinuousPrior):
    """Each weight is Normal(0, s²), with a local scale s of its own.

    The local scales are half-Cauchy with scale τ, cut off at `slab_scale`. The global scale τ is
    half-Cauchy too, so the data decide how many weights are large. No theorem covers this prior.
    τ mixes far more slowly than f, so read the statistic `global_scale` as an order of magnitude.
    Where "mixture" stands for a sparse prior, "horseshoe" has its slab and a global scale of 0.01.

    Parameters
    ----------
    global_scale
        The prior median of τ.
    slab_scale
        The largest local scale. It gives large weights normal tails.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, prior=jaxbnn.priors.Horseshoe(0.03, slab_scale=1.5))
    """

    global_scale: Scale = 0.1
    slab_scale: Scale = 1.0

    name = "horseshoe"
    has_spike = False

    @classmethod
    def for_jumps(cls, rows: int, network: Network) -> Self:
        return cls(GLOBAL_SCALE_FOR_JUMPS, practical.slab_scale(rows))

    def has_few_paths(self, network: AnyNetwork) -> bool:
        return isinstance(network, Network) and self.suits_ramps(network.inputs)

    def components(self, in_slab: Array | None = None) -> Components:
        """The widest that a weight can be, as a slab with no spike."""
        return Components(self.slab_scale, self.slab_scale, log_odds=math.inf)

    def sample(self, rng_key: Key, network: AnyNetwork) -> Array:
        global_key, local_key, normal_key = jax.random.split(rng_key, 3)
        global_scale = self.global_scale * jnp.abs(jax.random.cauchy(global_key))
        shares = jax.random.uniform(local_key, (network.size,))
        scales = horseshoe_density.local_scale(shares, global_scale, self.slab_scale)
        return scales * jax.random.normal(normal_key, (network.size,))

    def log_density(self, theta: Array) -> Array:
        """With every scale integrated out: the global one by quadrature."""
        on_grid = jax.vmap(self.log_joint_density, (None, 0))

        def zoom(nodes: Array, _: None) -> tuple[Array, None]:
            # The more weights there are, the narrower is the integrand.
            heights, gap = on_grid(jax.lax.stop_gradient(theta), nodes), nodes[1] - nodes[0]
            matters = heights >= heights.max() - NEGLIGIBLE
            low, high = nodes[jnp.argmax(matters)], nodes[::-1][jnp.argmax(matters[::-1])]
            return jnp.linspace(low - gap, high + gap, NODES), None

        nodes, _ = jax.lax.scan(zoom, jnp.linspace(*LOG_GLOBAL_SCALES, NODES), length=ZOOMS)
        gap = (nodes[-1] - nodes[0]) / (NODES - 1)
        return jax.nn.logsumexp(on_grid(theta, nodes)) + jnp.log(gap)

    def log_joint_density(self, theta: Array, log_global_scale: Array) -> Array:
        """Of the weights and log τ, with the local scales integrated out."""
        weights = horseshoe_density.log_density(theta, log_global_scale, self.slab_scale)
        return weights.sum() + self.log_global_density(log_global_scale)

    def log_global_density(self, log_global_scale: Array) -> Array:
        """The prior's log density of log τ."""
        excess = log_global_scale - math.log(self.global_scale)
        return math.log(2 / math.pi) - jnp.logaddexp(excess, -excess)

    def statistics(self, theta: Array, log_global_scale: Array) -> dict[str, Array]:
        """What a draw has learned about sparsity."""
        is_large = jnp.abs(theta) > LARGE * self.slab_scale
        # Far above the slab's scale the data cannot tell values of τ apart, so it has no mean.
        capped = jnp.minimum(jnp.exp(log_global_scale), self.slab_scale)
        return {"global_scale": capped, "large_share": jnp.mean(is_large)}
