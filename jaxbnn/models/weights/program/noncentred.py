"""The horseshoe in coordinates where its prior is independent and smooth, for NUTS and MCLMC.

They are a position whose weights are divided by their local scales, then each scale's logit of
`horseshoe_density.share_above`, then the log global scale.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core import noise as likelihood
from jaxbnn.models.weights.prior import horseshoe_density
from jaxbnn.models.weights.prior.horseshoe import Horseshoe
from jaxbnn.models.weights.state import Data, Model


def log_global_scale(coordinates: Array) -> Array:
    return coordinates[-1]


def to_position(model: Model, coordinates: Array) -> Array:
    shares = jax.nn.sigmoid(_logits(model, coordinates))
    global_scale = jnp.exp(log_global_scale(coordinates))
    scales = horseshoe_density.local_scale(shares, global_scale, _prior(model).slab_scale)
    return model.join(scales * model.theta(coordinates), model.log_noise(coordinates))


def from_position(model: Model, position: Array) -> Array:
    """Likely coordinates for these weights."""
    theta, slab_scale = model.theta(position), _prior(model).slab_scale
    global_scale = jnp.clip(jnp.median(jnp.abs(theta)), 1e-3 * slab_scale, slab_scale / 2)
    scales = jnp.clip(jnp.abs(theta), global_scale, 0.9 * slab_scale)
    logits = jax.scipy.special.logit(
        horseshoe_density.share_above(scales, global_scale, slab_scale)
    )
    scaled = model.join(theta / scales, model.log_noise(position))
    return jnp.concatenate([scaled, logits, jnp.log(global_scale)[None]])


def log_density(model: Model, coordinates: Array, data: Data) -> Array:
    """The unnormalised log-posterior."""
    logits = _logits(model, coordinates)
    log_uniform = jax.nn.log_sigmoid(logits) + jax.nn.log_sigmoid(-logits)
    log_prior = jnp.sum(log_uniform - 0.5 * model.theta(coordinates) ** 2)
    log_prior += _prior(model).log_global_density(log_global_scale(coordinates))
    if model.learns_noise:
        log_prior += likelihood.log_noise_prior(model.log_noise(coordinates))
    return log_prior + model.log_likelihood(to_position(model, coordinates), data)


def _logits(model: Model, coordinates: Array) -> Array:
    return coordinates[-1 - model.network.size : -1]


def _prior(model: Model) -> Horseshoe:
    assert isinstance(model.prior, Horseshoe)
    return model.prior
