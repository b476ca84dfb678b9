"""A Gibbs step on the size of f as a whole.

Where classes barely overlap, the rows say where f changes sign and hardly how steeply. Their
normal form hides that freedom from the other exact moves, so this one takes them as they are.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxbnn.core.arrays import Scalar
from jaxbnn.core.augmentation import Odds
from jaxbnn.core.variates import along_lattice, log_uniform
from jaxbnn.models.hybrid import prior
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.levels import Effects
from jaxbnn.models.hybrid.state import HybridDensity, Position
from jaxbnn.models.hybrid.trend import Terms

VARIATES = 3
SPACINGS = 0.002, 0.1  # In the factor's logarithm.


def step(
    uniforms: Float[Array, "3"],
    density: HybridDensity,
    position: Position,
    rows: Odds,
    power: Scalar,
    data: HybridData,
) -> Position:
    """Learned scales grow with their weights, so only the others' priors enter."""
    dense, own, terms, levels = density.dense, position.corners, position.trend, position.levels
    # Repeated factors would let the rounding errors in the carried values grow without bound.
    position = position._replace(corner_values=own.at(data.quantiles, data.x))
    *hidden, last = dense.unflatten(position.theta)
    is_filled = own.band > 0
    weights = is_filled * own.weights / jnp.asarray(prior.WEIGHT_SCALES)[own.band - 1]
    fixed = jnp.hstack(
        [weights, own.constant / prior.CONSTANT_SCALE, last[0, -1] / prior.OUTPUT_BIAS]
    )
    learned = [(position.log_output_scales[0], prior.OUTPUT_SCALES)]
    learned += [(part.log_scales, density.trend_scales) for part in (terms, levels) if part]
    present = rows.log_likelihood(position.f, 1.0, 0.0)

    def log_density(change: Scalar) -> Scalar:
        stretched = rows.log_likelihood(jnp.exp(change) * position.f, 1.0, 0.0)
        value = power * jnp.sum(stretched - present)
        value += (is_filled.sum() + 2) * change - 0.5 * jnp.exp(2 * change) * (fixed @ fixed)
        for logs, (low, high) in learned:
            is_inside = (math.log(low) <= logs + change) & (logs + change <= math.log(high))
            value = jnp.where(jnp.all(is_inside) | (change == 0), value, -jnp.inf)
        return value

    spacing = log_uniform(uniforms[2], *SPACINGS)
    change = along_lattice(uniforms[:2], jnp.zeros(()), jax.vmap(log_density), spacing)
    factor, is_value = jnp.exp(change), np.array([True, False])
    last = jnp.where(is_value[:, None], factor * last, last).astype(last.dtype)

    def grown(weights: Array, log_scales: Array, values: Array) -> tuple[Array, Array, Array]:
        return factor * weights, log_scales + change, factor * values

    return position._replace(
        theta=dense.flatten([*hidden, last]),
        log_output_scales=position.log_output_scales + is_value * change,
        corners=own._replace(weights=factor * own.weights, constant=factor * own.constant),
        dense_values=factor * position.dense_values,
        corner_values=factor * position.corner_values,
        trend=terms and Terms(*grown(*terms)),
        levels=levels and Effects(*grown(*levels)),
    )
