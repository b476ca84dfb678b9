"""A starting point near a mode, by Adam."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy
from jax import Array

from jaxbnn.core.arrays import Key, stored_as
from jaxbnn.core.custom_network import CustomNetwork
from jaxbnn.core.data import Data
from jaxbnn.core.network import Network, affine
from jaxbnn.core.program import Program, Record, Stage
from jaxbnn.mcmc.minibatch import minibatch
from jaxbnn.models.weights import wiring
from jaxbnn.models.weights.state import WeightDensity

LEARNING_RATE = 0.02
BATCH_SIZE = 128
STRIDE = 25  # Steps between prunings.
HELD_OUT_EVERY = 8
MOST_HELD_OUT = 2048


@stored_as("position optimiser kept steps")
class State(NamedTuple):
    position: Array
    optimiser: optax.OptState
    kept: Array  # The weights that are not pruned.
    steps: Array


@dataclass(frozen=True)
class Adam(Program):
    """It sees the rows that are not held out, and its one record holds the last position."""

    density: WeightDensity
    steps: int
    needs_float64: bool = False

    def prepare(self, data: Data) -> Data:
        seen = data.bare().take(np.delete(np.arange(len(data.y)), held_out_rows(self.density)))
        return jax.tree.map(lambda part: jnp.asarray(part, float), seen)

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        stage = Stage("start", Adam.stride, math.ceil(self.steps / STRIDE) - 1)
        return [stage, stage._replace(repeats=1, keep=True)]

    def start(self, rng_key: Key, data: Data, origin: Any = None) -> tuple[State, Record]:
        network = self.density.network
        if isinstance(network, CustomNetwork):
            theta = network.init(rng_key)
        else:
            theta = _random_theta(rng_key, network, data.x)
        position = self.density.join(theta, 0.0)
        return _recorded(
            State(position, self._optimiser.init(position), self._exists, jnp.zeros((), int))
        )

    def stride(self, rng_key: Key, state: State, data: Data) -> tuple[State, Record]:
        density = self.density
        # The slab alone shrinks the weights: a spike would trap them at zero.
        slab, end = density.prior.components(), jnp.minimum(state.steps + STRIDE, self.steps)
        bound = density.join(jnp.where(state.kept, slab.bound, 0), jnp.inf)

        def step(index: Array, carry: tuple[Array, optax.OptState]) -> tuple:
            position, optimiser_state = carry
            batch = minibatch(jax.random.fold_in(rng_key, index), data, BATCH_SIZE)
            gradient = jax.grad(density.log_likelihood)(position, batch)
            gradient += density.log_prior_grad(position, jnp.asarray(1 / slab.slab_variance))
            update, optimiser_state = self._optimiser.update(
                -gradient / density.rows, optimiser_state
            )
            return jnp.clip(position + update, -bound, bound), optimiser_state

        position, optimiser_state = jax.lax.fori_loop(state.steps, end, step, state[:2])
        kept = self._pruned(State(position, optimiser_state, state.kept, end))
        return _recorded(State(position * density.join(kept, True), optimiser_state, kept, end))

    def _pruned(self, state: State) -> Array:
        """Keep ever fewer weights, from a fifth of the way until four fifths."""
        density, exists = self.density, self._exists
        nonzeros = density.prior.moving_weights(density.network)
        if nonzeros >= density.network.size:
            return exists
        # By size alone, a dead unit's weights would keep their places.
        saliency = density.theta(
            state.position**2 * optax.tree_utils.tree_get(state.optimiser, "nu")
        )
        left = jnp.clip((0.8 - state.steps / self.steps) / 0.6, 0, 1) ** 3
        count = nonzeros + left * (exists.sum() - nonzeros)
        return wiring.largest(jnp.where(exists, saliency, -1), count)

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        return optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, self.steps), b2=0.99)

    @property
    def _exists(self) -> Array:
        network = self.density.network
        if isinstance(network, CustomNetwork):
            return jnp.ones(network.size, bool)
        return wiring.first_units(network, self.density.prior.room(network).width)


def _recorded(state: State) -> tuple[State, Record]:
    return state, Record(state.position, jnp.zeros(()), jnp.zeros(()), {})


def held_out_rows(density: WeightDensity) -> np.ndarray:
    """Adam overfits small tables, so an unknown noise starts from rows that it has not seen."""
    spacing = max(HELD_OUT_EVERY, density.rows // MOST_HELD_OUT)
    return np.arange(spacing // 2, density.rows if density.learns_noise else 0, spacing)


def with_noise(density: WeightDensity, position: Array, data: Data) -> tuple[Array, Array]:
    """Adam's position with a first noise, and the mean squared residual to expect of draws."""
    held_out = held_out_rows(density)
    if not density.learns_noise:
        return position, jnp.maximum(
            density.mean_squared_error(position, data), data.noise_scale**2
        )
    if len(held_out) == 0:
        return density.join(density.theta(position), 0.0), jnp.asarray(jnp.inf)
    # The held-out rows may miss the outliers that make up most of the noise.
    error = jnp.maximum(
        density.mean_squared_error(position, data.take(held_out)),
        density.mean_squared_error(position, data),
    )
    position = density.with_noise(position, jnp.sqrt(error), data)
    luck = len(held_out) / scipy.stats.chi2.ppf(0.02, len(held_out))
    return position, luck * density.noise(position, data) ** 2


def _random_theta(rng_key: Key, network: Network, x: Array) -> Array:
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
