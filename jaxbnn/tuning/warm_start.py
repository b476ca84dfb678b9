"""A starting point near a mode, by Adam."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy import stats

from jaxbnn import likelihood, wiring
from jaxbnn.custom_network import CustomNetwork
from jaxbnn.kernels.minibatch import stratified_rows
from jaxbnn.model import Data, Model
from jaxbnn.network import Network, affine

LEARNING_RATE = 0.02
BATCH_SIZE = 128
PRUNE_EVERY = 25
HELD_OUT_EVERY = 8
MOST_HELD_OUT = 2048


def warm_start(rng_key: Array, model: Model, data: Data, steps: int) -> tuple[Array, Array]:
    """Return a position, and a mean squared residual that posterior draws should not exceed.

    The optimiser overfits small tables, so its residuals say little about an unknown noise.
    Some rows are then held out, and their residuals give the noise's starting value.
    """
    held_out = np.arange(0)
    if model.learns_noise:
        spacing = max(HELD_OUT_EVERY, model.rows // MOST_HELD_OUT)
        held_out = np.arange(spacing // 2, model.rows, spacing)
    position = _optimise(
        rng_key, model, data.take(np.delete(np.arange(model.rows), held_out)), steps
    )
    if not model.learns_noise:
        return position, jnp.maximum(model.mean_squared_error(position, data), data.noise_scale**2)
    if len(held_out) == 0:
        return model.join(model.theta(position), 0.0), jnp.asarray(jnp.inf)
    # The held-out rows may miss the outliers that make up most of the noise.
    error = jnp.maximum(
        model.mean_squared_error(position, data.take(held_out)),
        model.mean_squared_error(position, data),
    )
    log_noise = likelihood.log_from_noise(jnp.sqrt(error), data.noise_scale)
    position = model.join(model.theta(position), log_noise)
    luck = len(held_out) / stats.chi2.ppf(0.02, len(held_out))
    return position, luck * model.noise(position, data) ** 2


def _optimise(rng_key: Array, model: Model, data: Data, steps: int) -> Array:
    weights_key, batch_key = jax.random.split(rng_key)
    rows = len(data.y)
    # The slab alone shrinks the weights: a spike would trap them at zero.
    network, slab = model.network, model.prior.components()
    nonzeros = model.prior.moving_weights(network)
    precision = jnp.asarray(1 / slab.slab_variance)
    optimiser = optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, steps), b2=0.99)

    def step(carry: tuple[Array, optax.OptState, Array], index: Array) -> tuple[tuple, None]:
        position, optimiser_state, kept = carry
        if prunes:
            is_due = (index % PRUNE_EVERY == 0) | (index == steps - 1)
            # By size alone, a dead unit's weights would keep their places.
            saliency = model.theta(position**2 * optax.tree_utils.tree_get(optimiser_state, "nu"))
            kept = jax.lax.cond(is_due, prune, lambda *_: kept, saliency, (index + 1) / steps)
        bound = model.join(jnp.where(kept, slab.bound, 0), jnp.inf)
        batch = data
        if rows > BATCH_SIZE:
            key = jax.random.fold_in(batch_key, index)
            batch = data.take(stratified_rows(key, rows, BATCH_SIZE))
        gradient = jax.grad(model.log_likelihood)(position, batch)
        gradient += model.log_prior_grad(position, precision)
        update, optimiser_state = optimiser.update(-gradient / model.rows, optimiser_state)
        return (jnp.clip(position + update, -bound, bound), optimiser_state, kept), None

    def prune(saliency: Array, progress: Array) -> Array:
        """Keep ever fewer weights, from a fifth of the way until four fifths."""
        left = jnp.clip((0.8 - progress) / 0.6, 0, 1) ** 3
        count = nonzeros + left * (exists.sum() - nonzeros)
        return wiring.largest(jnp.where(exists, saliency, -1), count)

    if isinstance(network, CustomNetwork):
        exists, theta = jnp.ones(network.size, bool), network.init(weights_key)
    else:
        exists = wiring.first_units(network, model.prior.room(network).width)
        theta = _random_theta(weights_key, network, data.x)
    position, prunes = model.join(theta, 0.0), nonzeros < network.size
    carry = position, optimiser.init(position), exists
    return jax.lax.scan(step, carry, jnp.arange(steps))[0][0]


def _random_theta(rng_key: Array, network: Network, x: Array) -> Array:
    """Random weights, with each hidden unit's kink at a data point so that none starts dead."""
    weights_key, rows_key = jax.random.split(rng_key)
    *hidden, (last_weights, _) = network.unflatten(jax.random.normal(weights_key, (network.size,)))
    picked = jax.random.randint(rows_key, (network.depth * network.width,), 0, len(x))
    activations = x[picked].T
    layers = []
    for index, (weights, _) in enumerate(hidden):
        weights *= (2 / weights.shape[1]) ** 0.5
        unbiased = affine((weights, jnp.zeros(network.width)), activations)
        biases = -jnp.diagonal(unbiased, offset=index * network.width)
        activations = jax.nn.relu(unbiased + biases[:, None])
        layers.append((weights, biases))
    # A small output starts inside any clipping range, where gradients flow.
    return network.flatten([*layers, (0.01 * last_weights / last_weights.size, jnp.zeros(1))])
