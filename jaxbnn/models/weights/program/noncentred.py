"""The horseshoe in coordinates where its prior is independent and smooth, for NUTS and MCLMC.

They are a position whose weights are divided by their local scales, then each scale's logit of
`horseshoe_density.share_above`, then the log global scale.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.data import Data
from jaxbnn.models.weights.prior import horseshoe_density
from jaxbnn.models.weights.prior.horseshoe import Horseshoe
from jaxbnn.models.weights.state import WeightDensity


def log_global_scale(coordinates: Array) -> Array:
    return coordinates[-1]


def to_position(density: WeightDensity, coordinates: Array) -> Array:
    shares = jax.nn.sigmoid(_logits(density, coordinates))
    global_scale = jnp.exp(log_global_scale(coordinates))
    scales = horseshoe_density.local_scale(shares, global_scale, _prior(density).slab_scale)
    return density.join(scales * density.theta(coordinates), density.extras(coordinates))


def from_position(density: WeightDensity, position: Array) -> Array:
    """Likely coordinates for these weights."""
    theta, slab_scale = density.theta(position), _prior(density).slab_scale
    global_scale = jnp.clip(jnp.median(jnp.abs(theta)), 1e-3 * slab_scale, slab_scale / 2)
    scales = jnp.clip(jnp.abs(theta), global_scale, 0.9 * slab_scale)
    logits = jax.scipy.special.logit(
        horseshoe_density.share_above(scales, global_scale, slab_scale)
    )
    scaled = density.join(theta / scales, density.extras(position))
    return jnp.concatenate([scaled, logits, jnp.log(global_scale)[None]])


def log_density(density: WeightDensity, coordinates: Array, data: Data) -> Array:
    """The unnormalised log-posterior."""
    logits = _logits(density, coordinates)
    log_uniform = jax.nn.log_sigmoid(logits) + jax.nn.log_sigmoid(-logits)
    log_prior = jnp.sum(log_uniform - 0.5 * density.theta(coordinates) ** 2)
    log_prior += _prior(density).log_global_density(log_global_scale(coordinates))
    log_prior += density.log_extras_prior(density.extras(coordinates))
    return log_prior + density.log_likelihood(to_position(density, coordinates), data)


def _logits(density: WeightDensity, coordinates: Array) -> Array:
    return coordinates[-1 - density.network.size : -1]


def _prior(density: WeightDensity) -> Horseshoe:
    assert isinstance(density.prior, Horseshoe)
    return density.prior
