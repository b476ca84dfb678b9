"""The dynamics of `sghmc`, on a list of layers and with coin flips for noise.

A momentum sums hundreds of doses of noise, so only their variance matters. A coin costs one bit,
and a normal number nearly as much as the weight's share of a gradient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.network import matmul

COINS_A_WORD = 32


class Layer(NamedTuple):
    """What is fixed during a run, for one (outputs, inputs) matrix of weights."""

    stride: Array  # The step size times each weight's scale.
    root: Array  # (inputs, inputs): turns momenta into velocities.
    prior_precision: Array
    coins: Array  # (words, outputs, inputs) random uint32, with a bit for each gradient.


def run(
    log_likelihood_grad: Callable[[list[Array], Any], list[Array]],
    weights: list[Array],
    momenta: list[Array],
    minibatches: Array,
    layers: list[Layer],
    *,
    friction: float,
    gradient_noise: Array,
) -> tuple[list[Array], list[Array]]:
    """Take a step for each minibatch, and return the new weights and momenta.

    A run begins and ends halfway through a drift. There position and momentum are independent, so
    the target may change between runs: after a kick that would heat the stiff directions.
    """
    transposed_roots = jax.lax.optimization_barrier([layer.root.T for layer in layers])
    kept = 1 - friction

    def drifts(momenta: list[Array]) -> list[Array]:
        return [own.stride * matmul(m, own.root) for own, m in zip(layers, momenta, strict=True)]

    def moved(weights: list[Array], share: Array | float, drifts: list[Array]) -> list[Array]:
        return [old + share * drift for old, drift in zip(weights, drifts, strict=True)]

    def step(carry: tuple, item: tuple[Array, Array]) -> tuple[tuple, None]:
        (weights, momenta, drift), (count, minibatch) = carry, item
        weights = moved(weights, jnp.where(count == 0, 0.5, 1).astype(drift[0].dtype), drift)
        gradients = log_likelihood_grad(moved(weights, 0.5 * gradient_noise, drift), minibatch)

        def kicked(own: Layer, root: Array, weight: Array, old: Array, gradient: Array) -> Array:
            kick = matmul(own.stride * (gradient - own.prior_precision * weight), root)
            heads = (own.coins[count // COINS_A_WORD] >> (count % COINS_A_WORD)) & 1
            noise = (1 - kept**2) ** 0.5 * (2 * heads.astype(old.dtype) - 1)
            return kept * old + (1 - friction / 2) * kick + noise

        momenta = list(map(kicked, layers, transposed_roots, weights, momenta, gradients))
        return (weights, momenta, drifts(momenta)), None

    counts = jnp.arange(len(minibatches), dtype=jnp.uint32)
    first = weights, momenta, drifts(momenta)
    (weights, momenta, drift), _ = jax.lax.scan(step, first, (counts, minibatches))
    return moved(weights, 0.5, drift), momenta
