"""The priors as NumPyro distributions, and a network inside a user's model."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer.util import potential_energy
from scipy import stats

import jaxbnn
from jaxbnn import priors
from jaxbnn.interop.numpyro import Gaussian, Mixture, Relaxed, distribution, sample_network

pytestmark = pytest.mark.usefixtures("unoptimised")

KEY = jax.random.key(0)
NETWORK = jaxbnn.Network(2, depth=1, width=3)
log_prob = jax.jit(lambda weights, value: weights.log_prob(value))
sample = jax.jit(lambda weights, shape: weights.sample(KEY, shape), static_argnums=1)

# Each distribution, with its slab's share, its spike and its slab in SciPy.
CASES = {
    "gaussian": (Gaussian(0.8), 1.0, stats.norm(), stats.norm(0, 0.8)),
    "mixture": (Mixture(0.2, 0.3, 1.5), 0.2, stats.norm(0, 0.3), stats.norm(0, 1.5)),
    # So wide a spike shows whether it is cut off at the bound.
    "relaxed": (Relaxed(0.2, 0.5, 1.0), 0.2, stats.truncnorm(-2, 2, 0, 0.5), stats.uniform(-1, 2)),
}


@pytest.mark.parametrize(("weights", "share", "spike", "slab"), CASES.values(), ids=CASES)
def test_density_and_draws_match_scipy(weights, share, spike, slab):
    grid = np.linspace(-2.05, 2.05, 42)
    density = (1 - share) * spike.pdf(grid) + share * slab.pdf(grid)
    np.testing.assert_allclose(np.exp(log_prob(weights, grid)), density, rtol=1e-5)
    np.testing.assert_array_equal(weights.support(grid), density > 0)
    draws = np.asarray(sample(weights, (20_000,)))
    test = stats.kstest(draws, lambda at: (1 - share) * spike.cdf(at) + share * slab.cdf(at))
    assert test.pvalue > 1e-4


@pytest.mark.parametrize(
    "prior",
    [
        priors.Gaussian(0.3),
        priors.Mixture(0.4, 0.05, 2.0),
        priors.Relaxed(0.4, 0.6, 3.0),
        priors.Mixture(0.1, 1e-60),
        priors.Relaxed(1e-5, log_spike_scale=-650.0, bound=1e6),
    ],
)
def test_a_prior_keeps_its_density(prior):
    theta = np.float32([0, 1e-3, -0.2, 1.9])
    found = jax.value_and_grad(lambda theta: distribution(prior).log_prob(theta).sum())
    expected = jax.value_and_grad(prior.log_density)
    for ours, theirs in zip(*jax.jit(lambda at: (found(at), expected(at)))(theta), strict=True):
        assert np.isfinite(ours).all()
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", [Gaussian, Mixture, Relaxed])
def test_defaults_are_those_of_the_named_prior(kind):
    named = distribution(kind.__name__)
    assert type(named) is kind
    assert named.get_args() == kind().get_args()


@pytest.mark.parametrize("kind", [Mixture, Relaxed])
def test_arguments_broadcast_to_a_batch(kind):
    shares, slabs = np.array([[0.1], [0.9]]), np.array([1.0, 2.0, 30.0])
    weights = kind(shares, 0.1, slabs)
    assert (weights.batch_shape, weights.event_shape) == ((2, 3), ())
    draws = np.asarray(sample(weights, (2000,)))
    variance = (1 - shares) * 0.01 + shares * slabs**2 / (3 if kind is Relaxed else 1)
    np.testing.assert_allclose(draws.var(axis=0), variance, rtol=0.5)
    made_inside = jax.jit(jax.vmap(lambda slab: kind(0.9, 0.1, slab).log_prob(0.5)))
    np.testing.assert_allclose(log_prob(weights, 0.5)[1], made_inside(slabs), rtol=1e-5)


@pytest.mark.parametrize("kind", [Mixture, Relaxed])
def test_the_density_that_nuts_sees_integrates_to_one_under_sampled_arguments(kind):
    def model(share, slab):
        numpyro.sample("weight", kind(share, 0.5, slab))

    def mass(arguments):
        grid = jnp.linspace(-15, 15, 1501)
        energies = jax.vmap(lambda at: potential_energy(model, arguments, {}, {"weight": at}))
        return jnp.trapezoid(jnp.exp(-energies(grid)), grid)

    total, slopes = jax.jit(jax.value_and_grad(mass))((0.2, 1.0))
    np.testing.assert_allclose([total, *slopes], [1, 0, 0], atol=1e-4)


@pytest.mark.parametrize(
    "prior",
    ["relaxed", dist.Laplace(), Gaussian(np.ones(13)), dist.Normal().expand((13,)).to_event(1)],
)
@pytest.mark.parametrize(
    "network", [NETWORK, jaxbnn.CustomNetwork(NETWORK.apply, lambda _: jnp.zeros(13))]
)
def test_a_network_is_one_site(network, prior):
    theta, x = np.linspace(-1, 1, 13), np.array([[0.5, -3.0], [-1.0, 2.0]])
    with handlers.trace() as trace, handlers.substitute(data={"weights": theta}):
        f = sample_network("weights", network, prior)
    assert list(trace) == ["weights"]
    assert (trace["weights"]["fn"].batch_shape, trace["weights"]["fn"].event_shape) == ((), (13,))
    np.testing.assert_allclose(f(x), NETWORK.apply(theta, x))


def inside_a_plate():
    with handlers.seed(rng_seed=0), numpyro.plate("rows", 4):
        sample_network("theta", NETWORK, "gaussian")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: distribution(priors.SpikeSlab(3, 1.0)), "not a NumPyro distribution"),
        (lambda: distribution("atoms"), "Choose from: gaussian, mixture, relaxed"),
        (lambda: distribution("horseshoe"), "Pass it to sample_network"),
        (lambda: Mixture(1.5), "invalid slab_probability"),
        (lambda: Mixture(spike_scale=0), "spike_scale must be above 0"),
        (lambda: Mixture(spike_scale=0.1, log_spike_scale=-2), "not both"),
        (lambda: Relaxed(bound=-1.0), "invalid bound"),
        (lambda: sample_network("theta", NETWORK, Gaussian(np.ones(5))), "one weight or all 13"),
        (lambda: sample_network("theta", NETWORK.apply), "must be a jaxbnn.Network"),
        (inside_a_plate, "outside any plate"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
