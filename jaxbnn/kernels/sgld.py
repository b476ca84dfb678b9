"""Stochastic-gradient Langevin dynamics."""

from typing import Any

import jax.numpy as jnp
from blackjax.sgmcmc import diffusions
from jax import Array

from jaxbnn.kernels.langevin import Parameters, State, Target, reflect

STIFFNESS = 0.15  # step · curvature in the stiffest direction; unstable beyond 2.


def step(
    rng_key: Array, state: State, minibatch: Any, target: Target, parameters: Parameters
) -> State:
    """One preconditioned Euler step. The momentum is carried along unused."""
    position = state.position
    gradient = target.log_likelihood_grad(position, minibatch) + target.log_prior_grad(position)
    displacement = diffusions.overdamped_langevin()(
        rng_key, jnp.zeros_like(position), parameters.scale * gradient, parameters.step_size
    )
    return reflect(
        state._replace(position=position + parameters.scale * displacement), target.bound
    )


def largest_step_size(curvature: Array, gradient_noise: Array) -> Array:
    """The step at which the stiffest direction's variance is at most 8% too large."""
    return STIFFNESS / (curvature * (1 + gradient_noise))
