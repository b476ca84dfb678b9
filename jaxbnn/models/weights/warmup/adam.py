"""A starting point near a mode, by Adam."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy import stats

from jaxbnn.core import noise as likelihood
from jaxbnn.core.custom_network import CustomNetwork
from jaxbnn.core.network import Network, affine
from jaxbnn.mcmc.minibatch import stratified_rows
from jaxbnn.models.weights import wiring
from jaxbnn.models.weights.state import Data, Model

LEARNING_RATE = 0.02
BATCH_SIZE = 128
STRIDE = 25  # Steps between prunings.
HELD_OUT_EVERY = 8
MOST_HELD_OUT = 2048


class State(NamedTuple):
    position: Array
    optimiser: optax.OptState
    kept: Array  # The weights that are not pruned.
    steps: Array


@dataclass(frozen=True)
class Adam:
    """`init`, then `strides` calls of `stride`, on the rows that are not held out."""

    model: Model
    steps: int

    @property
    def strides(self) -> int:
        return math.ceil(self.steps / STRIDE)

    def init(self, rng_key: Array, data: Data) -> State:
        network = self.model.network
        if isinstance(network, CustomNetwork):
            theta = network.init(rng_key)
        else:
            theta = _random_theta(rng_key, network, data.x)
        position = self.model.join(theta, 0.0)
        return State(position, self._optimiser.init(position), self._exists, jnp.zeros((), int))

    def stride(self, rng_key: Array, state: State, data: Data) -> State:
        model, rows = self.model, len(data.y)
        # The slab alone shrinks the weights: a spike would trap them at zero.
        slab, end = model.prior.components(), jnp.minimum(state.steps + STRIDE, self.steps)
        bound = model.join(jnp.where(state.kept, slab.bound, 0), jnp.inf)

        def step(index: Array, carry: tuple[Array, optax.OptState]) -> tuple:
            (position, optimiser_state), batch = carry, data
            if rows > BATCH_SIZE:
                key = jax.random.fold_in(rng_key, index)
                batch = data.take(stratified_rows(key, rows, BATCH_SIZE))
            gradient = jax.grad(model.log_likelihood)(position, batch)
            gradient += model.log_prior_grad(position, jnp.asarray(1 / slab.slab_variance))
            update, optimiser_state = self._optimiser.update(
                -gradient / model.rows, optimiser_state
            )
            return jnp.clip(position + update, -bound, bound), optimiser_state

        position, optimiser_state = jax.lax.fori_loop(state.steps, end, step, state[:2])
        kept = self._pruned(State(position, optimiser_state, state.kept, end))
        return State(position * model.join(kept, True), optimiser_state, kept, end)

    def _pruned(self, state: State) -> Array:
        """Keep ever fewer weights, from a fifth of the way until four fifths."""
        model, exists = self.model, self._exists
        nonzeros = model.prior.moving_weights(model.network)
        if nonzeros >= model.network.size:
            return exists
        # By size alone, a dead unit's weights would keep their places.
        saliency = model.theta(state.position**2 * optax.tree_utils.tree_get(state.optimiser, "nu"))
        left = jnp.clip((0.8 - state.steps / self.steps) / 0.6, 0, 1) ** 3
        count = nonzeros + left * (exists.sum() - nonzeros)
        return wiring.largest(jnp.where(exists, saliency, -1), count)

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        return optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, self.steps), b2=0.99)

    @property
    def _exists(self) -> Array:
        network = self.model.network
        if isinstance(network, CustomNetwork):
            return jnp.ones(network.size, bool)
        return wiring.first_units(network, self.model.prior.room(network).width)


def held_out_rows(model: Model) -> np.ndarray:
    """Adam overfits small tables, so an unknown noise starts from rows that it has not seen."""
    spacing = max(HELD_OUT_EVERY, model.rows // MOST_HELD_OUT)
    return np.arange(spacing // 2, model.rows if model.learns_noise else 0, spacing)


def with_noise(model: Model, position: Array, data: Data) -> tuple[Array, Array]:
    """Adam's position with a first noise, and the mean squared residual to expect of draws."""
    held_out = held_out_rows(model)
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
