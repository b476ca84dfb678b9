"""Stochastic-gradient Hamiltonian Monte Carlo with persistent momentum."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key
from jaxbnn.mcmc import lazy
from jaxbnn.mcmc.langevin import Parameters, State, Target, reflect

HAS_MOMENTUM = True
LEAST_FRICTION = 0.02  # Share of the momentum lost a gradient.
# Normal noise costs half as much as a gradient, so several gradients share one dose of it.
GRADIENTS_A_STEP = 5
# Where the data say little, units fall idle and the curvature is low until they wake together.
# Steps allow for that: this much curvature a hidden unit is usual once they are awake.
LEAST_CURVATURE_A_UNIT = 2
STIFFNESS = 0.25  # step² · curvature in the stiffest direction; unstable beyond about 2.


def step(rng_key: Key, state: State, minibatches: Any, target: Target, tuned: Parameters) -> State:
    """Leapfrog through GRADIENTS_A_STEP stacked minibatches, then add friction and noise.

    Minibatch noise heats each direction in proportion to its curvature, so friction that is
    the same in all directions cannot remove it. Taking the likelihood's gradient a little
    ahead, at `position + lead * momentum`, adds friction `lead * curvature` at no cost, and
    `lead = step_size * gradient_noise / 2` balances the heating in every direction.
    """
    stride = tuned.step_size * tuned.scale

    def leapfrog(carry: tuple[State, Array], minibatch: Any) -> tuple[tuple[State, Array], None]:
        (position, momentum), kick = carry
        momentum += kick
        state = reflect(State(position + stride * momentum, momentum), target)
        lead = 0.5 * tuned.gradient_noise * stride * state.momentum
        gradient = target.log_likelihood_grad(state.position + lead, minibatch)
        gradient += target.log_prior_grad(state.position)
        return (state, stride * gradient), None

    ((position, momentum), kick), _ = jax.lax.scan(
        leapfrog, (state, jnp.zeros_like(stride)), minibatches, length=GRADIENTS_A_STEP
    )
    friction = -jnp.expm1(-GRADIENTS_A_STEP * friction_rate(tuned.step_size))
    diffusion = lazy.blackjax().sgmcmc.diffusions.sghmc(friction)
    # This factor turns BlackJAX's Euler step into half a kick, an exact thermalisation and half
    # a kick. Its position update is unused: ours comes before the gradient, not after.
    midpoint = 1 - friction / 2
    _, momentum = diffusion(rng_key, position, momentum, midpoint * kick, 1.0, midpoint)
    return State(position, momentum.astype(position.dtype))


def friction_rate(step_size: Array) -> Array:
    return jnp.maximum(LEAST_FRICTION, 0.5 * step_size)


def largest_step_size(curvature: Array, gradient_noise: Array) -> Array:
    """The step at which the stiffest direction's variance is at most 8% too large."""
    return jnp.sqrt(STIFFNESS / (curvature * jnp.maximum(1, gradient_noise / 2)))
