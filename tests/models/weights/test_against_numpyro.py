"""Each prior on a tiny ReLU network, against a model that shares no code with jaxbnn."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from monte_carlo import STEP_BIAS, assert_moments_agree, moments
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density

import jaxbnn
from jaxbnn.priors import Gaussian, Mixture, Relaxed

WIDTH, NOISE, BOUND = 3, 0.5, 0.8
NETWORK = jaxbnn.Network(1, depth=1, width=WIDTH)
X = np.linspace(-2, 2, 12)
Y = 1.2 * np.maximum(X, 0) - 0.5 + 0.3 * np.random.default_rng(0).normal(size=12)
GRID = np.array([-2.5, -1, 0, 1, 2.5])
SHAPES = {"w": (WIDTH,), "b": (WIDTH,), "v": (WIDTH,), "c": (1,)}  # In the order of theta.
PRIORS = {
    "gaussian": Gaussian(0.6),
    "mixture": Mixture(0.4, spike_scale=0.2, slab_scale=0.9),
    "relaxed": Relaxed(0.6, spike_scale=0.15, bound=BOUND),  # No one unit reaches Y's slope.
}


def function(weights, x):
    hidden = jnp.maximum(x[:, None] * weights["w"] + weights["b"], 0)
    return hidden @ weights["v"] + weights["c"]


def weight(prior, name, shape):
    if prior == "gaussian":
        return numpyro.sample(name, dist.Normal(0, 0.6).expand(shape))
    if prior == "mixture":
        shares, scales = dist.Categorical(jnp.array([0.6, 0.4])), jnp.array([0.2, 0.9])
        mixture = dist.MixtureSameFamily(shares, dist.Normal(0, scales))
        return numpyro.sample(name, mixture.expand(shape))
    value = numpyro.sample(name, dist.Uniform(-BOUND, BOUND).expand(shape))
    density = 0.4 * jnp.exp(dist.Normal(0, 0.15).log_prob(value)) + 0.6 / (2 * BOUND)
    numpyro.factor(f"{name}_spike", jnp.log(density))
    return value


def model(prior):
    weights = {name: weight(prior, name, shape) for name, shape in SHAPES.items()}
    numpyro.deterministic("f", function(weights, GRID))
    numpyro.sample("y", dist.Normal(function(weights, X), NOISE), obs=Y)


@cache
def reference(prior):
    # One long chain compiles once; its quarters then serve as chains.
    kernel = NUTS(model, max_tree_depth=6)
    mcmc = MCMC(kernel, num_warmup=1000, num_samples=12000, progress_bar=False)
    mcmc.run(jax.random.key(0), prior)
    return moments(np.reshape(mcmc.get_samples()["f"], (4, -1, len(GRID))))


@pytest.mark.filterwarnings("error::jaxbnn.SamplingWarning")
@pytest.mark.parametrize(
    ("prior", "sampler"),
    [
        ("mixture", "coin_sghmc"),
        ("relaxed", "coin_sghmc"),
        ("relaxed", "sghmc"),
        ("relaxed", "sgld"),
        ("relaxed", "nuts"),
    ],
)
@pytest.mark.slow
def test_function_values(prior, sampler):
    posterior = jaxbnn.fit(
        X,
        Y,
        network=NETWORK,
        prior=PRIORS[prior],
        sampler=sampler,
        noise=NOISE,
        standardize=False,
        draws=8000 if sampler == "sgld" else 3000,
    )
    bias = 0 if sampler == "nuts" else STEP_BIAS
    assert_moments_agree(moments(posterior.sample(GRID)), reference(prior), bias, bias / 2)
    if prior == "relaxed":
        size = abs(posterior.theta)
        assert size.max() <= np.float32(BOUND)
        # The bound binds: the data push more weights against it than the prior alone does.
        assert np.mean(size > 0.9 * BOUND) > 1.5 * 0.06


@pytest.mark.parametrize("prior", PRIORS)
def test_log_densities_differ_by_a_constant(prior):
    def theirs(theta):
        weights = dict(zip(SHAPES, jnp.split(theta, WIDTH * np.arange(1, 4)), strict=True))
        return log_density(model, (prior,), {}, weights)[0]

    ours = jaxbnn.log_posterior(NETWORK, PRIORS[prior], X, Y, NOISE)
    thetas = np.random.default_rng(1).uniform(-BOUND, BOUND, (50, NETWORK.size))
    assert np.ptp(jax.vmap(ours)(thetas) - jax.jit(jax.vmap(theirs))(thetas)) < 1e-3
