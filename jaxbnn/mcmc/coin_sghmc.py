"""The dynamics of `sghmc`, with coin flips for noise.

A momentum sums dozens of doses of noise, so only their variance matters. A coin costs one bit,
and a normal number nearly as much as the weight's share of a gradient.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Key
from jaxbnn.core.network import matmul
from jaxbnn.core.together import unfused
from jaxbnn.mcmc import sghmc
from jaxbnn.mcmc.langevin import Parameters, State, Target, reflect

HAS_MOMENTUM = True
GRADIENTS_A_STEP = 25
COINS_A_WORD = 32

largest_step_size = sghmc.largest_step_size


def step(rng_key: Key, state: State, minibatches: Any, target: Target, tuned: Parameters) -> State:
    """Take GRADIENTS_A_STEP steps: one for each stacked minibatch, unless they are None."""
    shape = state.position.shape
    if target.needs_normal_noise:
        coins = jax.random.normal(rng_key, (GRADIENTS_A_STEP, *shape), state.position.dtype)
    else:
        coins = jax.random.bits(rng_key, (1, *shape), jnp.uint32)
    return run(
        state,
        minibatches,
        target,
        GRADIENTS_A_STEP,
        coins=coins,
        strides=tuned.step_size * tuned.scale,
        friction=-jnp.expm1(-sghmc.friction_rate(tuned.step_size)),
        gradient_noise=tuned.gradient_noise,
    )


def run(
    state: State,
    minibatches: Any,
    target: Target,
    gradients: int,
    *,
    coins: Any,
    strides: Any,
    friction: Array | float,
    gradient_noise: Array,
    roots: list[Array] | None = None,
) -> State:
    """Take `gradients` steps from a position that is an array, or a list of layers.

    `coins` are (words, ...) random uint32, with a bit for each weight and gradient, or (gradients,
    ...) normal numbers if the target needs those. `strides` are the step size times each weight's
    scale. `roots`, one a layer, turn momenta into velocities.

    A run begins and ends halfway through a drift. There position and momentum are independent, so
    the target may change between runs: after a kick that would heat the stiff directions.
    """
    each, kept = jax.tree.map, 1 - friction
    transposed_roots = unfused(each(jnp.matrix_transpose, roots))

    def mixed(parts: Any, matrices: list[Array] | None) -> Any:
        return parts if matrices is None else each(matmul, parts, matrices)

    def drift_of(momentum: Any) -> Any:
        return each(jnp.multiply, strides, mixed(momentum, roots))

    def moved(position: Any, share: Array | float, drift: Any) -> Any:
        return each(lambda old, own: old + jnp.asarray(share, old.dtype) * own, position, drift)

    def advance(carry: tuple[State, Any], item: tuple[Array, Any]) -> tuple[tuple, None]:
        ((position, momentum), drift), (count, minibatch) = carry, item
        position = moved(position, jnp.where(count == 0, 0.5, 1), drift)
        position, momentum = reflect(State(position, momentum), target)
        if target.is_bounded:
            drift = drift_of(momentum)
        # See `sghmc.step` for why the likelihood's gradient is taken ahead.
        ahead = moved(position, 0.5 * gradient_noise, drift)
        slopes = target.log_likelihood_grad(ahead, minibatch), target.log_prior_grad(position)
        kicks = each(lambda stride, *parts: stride * (parts[0] + parts[1]), strides, *slopes)

        def kicked(old: Array, kick: Array, words: Array) -> Array:
            if target.needs_normal_noise:
                dose = words[count]
            else:
                heads = (words[count // COINS_A_WORD] >> (count % COINS_A_WORD)) & 1
                dose = 2 * heads.astype(old.dtype) - 1
            noise = (1 - kept**2) ** 0.5 * dose
            return (kept * old + (1 - friction / 2) * kick + noise).astype(old.dtype)

        momentum = each(kicked, momentum, mixed(kicks, transposed_roots), coins)
        return (State(position, momentum), drift_of(momentum)), None

    items = jnp.arange(gradients, dtype=jnp.uint32), minibatches
    (state, drift), _ = jax.lax.scan(advance, (state, drift_of(state.momentum)), items)
    return reflect(state._replace(position=moved(state.position, 0.5, drift)), target)
