"""Stochastic-gradient Langevin dynamics."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key
from jaxbnn.mcmc import lazy
from jaxbnn.mcmc.langevin import Parameters, State, Target, reflect

HAS_MOMENTUM = False
GRADIENTS_A_STEP = 1
STIFFNESS = 0.15  # step · curvature in the stiffest direction; unstable beyond 2.


def step(rng_key: Key, state: State, minibatches: Any, target: Target, tuned: Parameters) -> State:
    """One preconditioned Euler step. The momentum is carried along unused."""
    position = state.position
    minibatch = jax.tree.map(lambda stack: stack[0], minibatches)
    gradient = target.log_likelihood_grad(position, minibatch) + target.log_prior_grad(position)
    displacement = lazy.blackjax().sgmcmc.diffusions.overdamped_langevin()(
        rng_key, jnp.zeros_like(position), tuned.scale * gradient, tuned.step_size
    )
    return reflect(state._replace(position=position + tuned.scale * displacement), target)


def largest_step_size(curvature: Array, gradient_noise: Array) -> Array:
    """The step at which the stiffest direction's variance is at most 8% too large."""
    return STIFFNESS / (curvature * (1 + gradient_noise))
