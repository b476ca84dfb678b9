"""What the stochastic-gradient kernels share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import stored_as


class Target(NamedTuple):
    """A log density, by its gradients, on the box [-bound, bound]."""

    log_likelihood_grad: Callable[[Any, Any], Any]  # (position, minibatch) -> estimate
    log_prior_grad: Callable[[Any], Any]
    bound: float | Array = math.inf
    needs_normal_noise: bool = False  # Coins would bias a scale that thousands of weights share.

    @property
    def is_bounded(self) -> bool:
        return not (isinstance(self.bound, float) and self.bound == math.inf)


class Parameters(NamedTuple):
    step_size: Array  # In the coordinates position / scale.
    scale: Array
    gradient_noise: Array  # Covariance of the gradient estimate, over the likelihood's curvature.


@stored_as("position momentum")
class State(NamedTuple):
    position: Any
    momentum: Any


def reflect(state: State, target: Target) -> State:
    """Bounce off the walls at ±bound, which keeps a uniform density uniform."""
    if not target.is_bounded:
        return state
    bound = target.bound
    inside = jnp.clip(state.position, -bound, bound)
    return State(
        jnp.clip(2 * inside - state.position, -bound, bound),
        jnp.where(inside == state.position, state.momentum, -state.momentum),
    )
