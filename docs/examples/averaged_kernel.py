"""A new stochastic-gradient kernel. Use it as `jaxbnn.fit(x, y, sampler=Averaged())`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxbnn.mcmc import sgld
from jaxbnn.mcmc.langevin import State, reflect
from jaxbnn.models.weights.sampler import StochasticGradient


class AveragedKernel:
    """SGLD with each noise averaged with the last. A kernel has these four members."""

    HAS_MOMENTUM = False  # If true, the momentum's temperature is watched.
    GRADIENTS_A_STEP = 1  # The length of the stack of minibatches.
    largest_step_size = sgld.largest_step_size  # (curvature, gradient_noise) -> step

    @staticmethod
    def step(rng_key, state, minibatches, target, tuned):
        position, last_noise = state
        batch = jax.tree.map(lambda stack: stack[0], minibatches)
        gradient = target.log_likelihood_grad(position, batch) + target.log_prior_grad(position)
        noise = jax.random.normal(rng_key, position.shape)
        drift = tuned.step_size * tuned.scale * gradient
        spread = jnp.sqrt(tuned.step_size / 2) * (noise + last_noise)
        return reflect(State(position + tuned.scale * (drift + spread), noise), target)


@dataclass(frozen=True)
class Averaged(StochasticGradient):
    name = "averaged"
    kernel = AveragedKernel
