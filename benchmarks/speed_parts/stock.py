"""Networks and samplers as the manuals of BlackJAX and NumPyro write them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from jax.sharding import Mesh
from numpyro import distributions
from numpyro.infer import MCMC, NUTS

CHAINS = 4
INTEGRATION_STEPS = 10  # BlackJAX's default.

Layers = list[tuple[Array, Array]]


def first_layers(key: Array, units: list[int]) -> Layers:
    keys = jax.random.split(key, len(units) - 1)
    return [
        (jax.random.normal(key, (fan_in, fan_out)) * fan_in**-0.5, jnp.zeros(fan_out))
        for key, (fan_in, fan_out) in zip(keys, pairwise(units), strict=True)
    ]


def apply(layers: Layers, x: Array) -> Array:
    for weights, biases in layers[:-1]:
        x = jax.nn.relu(x @ weights + biases)
    weights, biases = layers[-1]
    return (x @ weights + biases)[..., 0]


def over_chains(chain: Callable[..., Any], chains: int, sharded: bool = True) -> Callable[..., Any]:
    """Compile `chain(own, shared)`, vmapped, and split over as many devices as divide `chains`."""
    run = jax.vmap(chain, (0, None))
    if sharded:
        count = max(k for k in range(1, jax.local_device_count() + 1) if chains % k == 0)
        mesh, own = Mesh(jax.local_devices()[:count], "chains"), jax.P("chains")
        run = jax.shard_map(run, mesh=mesh, in_specs=(own, jax.P()), out_specs=own, check_vma=False)
    return jax.jit(run)


def sghmc_steps(
    key: Array,
    position: Any,
    data: tuple[Array, Array],
    densities: tuple[Callable, Callable],
    *,
    step_size: Array | float,
    batch_size: int,
    gradients: int,
) -> Any:
    """`densities` are the log prior, and the log-likelihood of one row."""
    import blackjax

    x, y = data
    estimator = blackjax.sgmcmc.gradients.grad_estimator(*densities, len(y))
    sghmc = blackjax.sghmc(estimator, INTEGRATION_STEPS)

    def step(position: Any, key: Array) -> tuple[Any, None]:
        batch_key, step_key = jax.random.split(key)
        rows = jax.random.randint(batch_key, (batch_size,), 0, len(y))
        return sghmc.step(step_key, position, (x[rows], y[rows]), step_size), None

    return jax.lax.scan(step, position, jax.random.split(key, gradients // INTEGRATION_STEPS))[0]


def nuts(
    x: Array,
    y: Array,
    units: list[int],
    *,
    scale: float,
    noise: float | None,
    warmup: int,
    draws: int,
    seed: int,
) -> tuple[Layers, Array | None]:
    """(chains, draws) layers under a normal prior, and the noise if it is learned."""

    def model(x: Array, y: Array) -> None:
        prior = distributions.Normal(0, scale)
        layers = [
            (
                numpyro.sample(f"weights{index}", prior.expand(shape)),
                numpyro.sample(f"biases{index}", prior.expand(shape[1:])),
            )
            for index, shape in enumerate(pairwise(units))
        ]
        spread = noise or numpyro.sample("noise", distributions.HalfNormal(1))
        numpyro.sample("y", distributions.Normal(apply(layers, x), spread), obs=y)

    # NumPyro runs chains side by side only if each has a device, so they go in groups.
    together = max(k for k in (1, 2, CHAINS) if k <= jax.local_device_count())
    method = "parallel"
    if together < CHAINS and jax.default_backend() != "cpu":
        together, method = CHAINS, "vectorized"
    mcmc = MCMC(
        NUTS(model),
        num_warmup=warmup,
        num_samples=draws,
        num_chains=together,
        chain_method=method,
        progress_bar=False,
    )
    groups = []
    for key in jax.random.split(jax.random.key(seed), CHAINS // together):
        mcmc.run(key, x, y)
        groups.append(jax.device_get(mcmc.get_samples(group_by_chain=True)))
    samples = jax.tree.map(lambda *parts: jnp.concatenate(parts), *groups)
    layers = [(samples[f"weights{k}"], samples[f"biases{k}"]) for k in range(len(units) - 1)]
    return layers, samples.get("noise")


@jax.jit
def sample(layers: Layers, x: Array) -> Array:
    """(chains, draws, rows) values of f."""
    return jax.vmap(jax.vmap(apply, (0, None)), (0, None))(layers, x)
