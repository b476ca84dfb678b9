"""Priors and log-posteriors against SciPy, and closed-form gradients against autodiff."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import jaxbnn
from jaxbnn import theory
from jaxbnn.core import noise as likelihood
from jaxbnn.core.data import Data
from jaxbnn.models.weights.state import WeightDensity
from jaxbnn.priors import Gaussian, Mixture, Relaxed
from jaxbnn.samplers import NUTS

pytestmark = pytest.mark.usefixtures("unoptimised")

NETWORK = jaxbnn.Network(2, depth=1, width=3)
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(7, 2)), RNG.normal(size=7)
THETA = np.linspace(-0.9, 0.8, NETWORK.size, dtype=np.float32)
DATA = Data(np.float32(X), np.float32(Y), np.float32(0.5))
FAMILIES = [Gaussian, Mixture, Relaxed]
SIZES = [theory.sizes(1000, s, 1) for s in (1, 0.55)]  # The second has B = 1e31.


def exact_log_density(prior, theta):
    """The log density of each weight, in float64."""
    theta = np.asarray(theta, float)
    if isinstance(prior, Gaussian):
        return stats.norm.logpdf(theta, scale=prior.scale)
    if isinstance(prior, Mixture):
        slab = stats.norm.logpdf(theta, scale=prior.slab_scale)
    else:
        slab = stats.uniform.logpdf(theta, -prior.bound, 2 * prior.bound)
    log_width = prior.log_spike_scale or math.log(prior.spike_scale)
    with np.errstate(divide="ignore", over="ignore"):
        spike = stats.norm.logpdf(np.exp(np.log(abs(theta)) - log_width)) - log_width
    share = prior.slab_probability
    return np.logaddexp(np.log1p(-share) + spike, np.log(share) + slab)


@pytest.mark.parametrize(
    "prior",
    [
        *(family() for family in FAMILIES),
        *(family(0.2, width) for family in FAMILIES[1:] for width in (1e-3, 1e-20, 1e-45, 1e-283)),
        *(family.from_paper(sizes) for family in FAMILIES for sizes in SIZES),
    ],
    ids=repr,
)
def test_log_density_is_exact_for_any_spike(prior):
    weights = np.float32([0, 1e-25, -2e-20, 1e-10, 1e-3, -0.05, 0.3, 1.99])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(prior.log_density)))(weights)
    np.testing.assert_allclose(values, exact_log_density(prior, weights), rtol=1e-5, atol=1e-5)
    assert np.isfinite(gradients).all()


def test_from_paper_takes_the_examples_values():
    sizes = SIZES[0]
    mixture, relaxed = theory.mixture_example(sizes), theory.relaxed_example(sizes)
    assert Gaussian.from_paper(sizes).scale == theory.gaussian_example(sizes).sigma
    assert Mixture.from_paper(sizes) == Mixture(
        mixture.pi2, log_spike_scale=mixture.log_sigma1, slab_scale=mixture.sigma2
    )
    assert Relaxed.from_paper(sizes) == Relaxed(
        relaxed.pi2, log_spike_scale=relaxed.log_sigma1, bound=sizes.B
    )


def test_beyond_the_bound_only_the_spike_is_left():
    prior, weight = Relaxed(bound=1.0), jnp.array([1.01])
    assert prior.log_density(weight) == pytest.approx(exact_log_density(prior, weight)[0])
    assert prior.slab_log_odds(weight) == -np.inf


@pytest.mark.parametrize("family", FAMILIES)
def test_samples_follow_the_density(family):
    prior = family()
    theta = np.asarray(prior.sample(jax.random.key(0), jaxbnn.Network(1, 2, 200)), float)
    grid = np.linspace(-5, 5, 20001)
    density = np.exp(exact_log_density(prior, grid))
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert stats.kstest(theta, lambda values: np.interp(values, grid, cdf)).pvalue > 1e-4
    for power in (1, 2, 4):
        moment = integrate.trapezoid(density * grid**power, grid)
        assert stats.ttest_1samp(theta**power, moment).pvalue > 1e-4


@pytest.mark.parametrize("prior", [Gaussian(), Mixture(), Relaxed(), Mixture(0.2, 0.02)], ids=repr)
@pytest.mark.parametrize("learns_noise", [False, True])
def test_closed_form_gradient_averages_to_autodiff(prior, learns_noise):
    model = WeightDensity(NETWORK, prior, len(Y), learns_noise, alignment=8)

    @jax.jit
    def both(position):
        spike, slab = (
            model.log_prior_grad(
                position, prior.components().precision(jnp.full(NETWORK.size, in_slab))
            )
            for in_slab in (False, True)
        )
        share = model.join(jax.nn.sigmoid(prior.slab_log_odds(THETA)), 1.0)
        closed = share * slab + (1 - share) * spike + jax.grad(model.log_likelihood)(position, DATA)
        return closed, jax.grad(model.log_density)(position, DATA)

    np.testing.assert_allclose(*both(model.join(THETA, -0.4)), rtol=1e-4, atol=1e-4)


def test_the_noise_prior_is_half_normal():
    log_noise = np.linspace(-6, 2, 9)
    expected = stats.halfnorm.logpdf(np.exp(log_noise)) + log_noise
    np.testing.assert_allclose(likelihood.log_noise_prior(log_noise), expected, rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_log_posterior_under_jit_grad_and_vmap(family):
    def exact(theta):
        hidden = np.maximum(X @ theta[:6].reshape(3, 2).T + theta[6:9], 0)
        fit = stats.norm.logpdf(Y, hidden @ theta[9:12] + theta[12], 0.5).sum()
        return fit + exact_log_density(family(), theta).sum()

    logdensity_fn = jaxbnn.log_posterior(NETWORK, family(), X, Y, noise=0.5)
    thetas = np.stack([THETA, -THETA[::-1]]).astype(float)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(logdensity_fn)))(thetas)

    for theta, value, gradient in zip(thetas, values, gradients, strict=True):
        slopes = [(exact(theta + h) - exact(theta - h)) / 2e-6 for h in 1e-6 * np.eye(len(theta))]
        assert value == pytest.approx(exact(theta), rel=1e-5)
        np.testing.assert_allclose(gradient, slopes, rtol=1e-3, atol=1e-3)


def test_log_posterior_takes_traced_data():
    def value(x, y, noise):
        return jaxbnn.log_posterior(NETWORK, Mixture(), x, y, noise)(THETA)

    assert jax.jit(value)(X, Y, 0.5) == pytest.approx(float(value(X, Y, 0.5)))


@pytest.mark.parametrize("bound", [1.0, 3e8])
def test_nuts_sees_the_same_density_under_any_bound(bound):
    model = WeightDensity(NETWORK, Relaxed(bound=bound), len(Y), learns_noise=False)
    unbounded = bound * np.arctanh(THETA.astype(float) / bound)
    expected = model.log_density(jnp.asarray(THETA), DATA) + np.log1p(-((THETA / bound) ** 2)).sum()
    found = NUTS().program(model, len(Y)).log_density(jnp.asarray(unbounded), DATA)
    assert found == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian(-1), "scale must be a finite number above 0"),
        (lambda: Mixture(1.0), "slab_probability must be .* between 0 and 1"),
        (lambda: Mixture(spike_scale=2.0), "wider than the slab"),
        (lambda: Mixture(spike_scale=0.1, log_spike_scale=-3), "not both"),
        (lambda: Relaxed(bound=0.2), "spills over the bound"),
        (lambda: jaxbnn.log_posterior(NETWORK, "mixture", X, Y, 1.0), "prior with a density"),
        (lambda: jaxbnn.log_posterior(NETWORK, Mixture(), X, Y, 0.0), "noise must be"),
        (lambda: jaxbnn.log_posterior(NETWORK, Mixture(), X, Y, 1.0)(np.zeros(20)), "shape"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
