"""Stochastic-gradient Hamiltonian Monte Carlo with persistent momentum."""

from typing import Any

import jax.numpy as jnp
from blackjax.sgmcmc import diffusions
from jax import Array

from jaxbnn.kernels.langevin import Parameters, State, Target, reflect

LEAST_FRICTION = 0.02  # Share of the momentum lost a step.
STIFFNESS = 0.25  # step² · curvature in the stiffest direction; unstable beyond about 2.


def step(
    rng_key: Array, state: State, minibatch: Any, target: Target, parameters: Parameters
) -> State:
    """Move the position, then update the momentum with the gradient there.

    Minibatch noise heats each direction in proportion to its curvature, so friction that is
    the same in all directions cannot remove it. Taking the likelihood's gradient a little
    ahead, at `position + lead * momentum`, adds friction `lead * curvature` at no cost, and
    `lead = step_size * gradient_noise / 2` balances the heating in every direction.
    """
    stride = parameters.step_size * parameters.scale
    position, momentum = reflect(
        State(state.position + stride * state.momentum, state.momentum), target.bound
    )
    ahead = position + 0.5 * parameters.gradient_noise * stride * momentum
    gradient = target.log_likelihood_grad(ahead, minibatch) + target.log_prior_grad(position)
    friction = jnp.maximum(LEAST_FRICTION, 0.5 * parameters.step_size)
    # BlackJAX's own position update is unused: the gradient was needed after it, not before.
    _, momentum = diffusions.sghmc(friction)(rng_key, position, momentum, stride * gradient, 1.0)
    return State(position, momentum)


def largest_step_size(curvature: Array, gradient_noise: Array) -> Array:
    """The step at which the stiffest direction's variance is at most 8% too large."""
    return jnp.sqrt(STIFFNESS / (curvature * jnp.maximum(1, gradient_noise / 2)))
