"""A likelihood needs only its own file and a line in the registry."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from monte_carlo import STEP_BIAS, Moments, assert_moments_agree, moments
from scipy import special, stats
from toy_likelihoods import Probit, StudentT

import jaxbnn
from jaxbnn.core.noise import NOISE_FLOOR
from jaxbnn.likelihoods import BY_NAME
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.models.hybrid.simulation import simulate
from jaxbnn.models.hybrid.state import HybridDensity
from jaxbnn.report.page import render_page

pytestmark = pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning")

X = np.linspace(-1, 1, 8)
CLASSES, TAILED = np.array([0, 0, 1, 0, 1, 1, 1, 1]), np.array([-1, -1, 0, 3, 0, 0.5, 1, 0.5])
LINEAR = {"network": jaxbnn.Network(1, depth=0), "prior": jaxbnn.priors.Gaussian(1.0)}
LONG = {"standardize": False, "draws": 3000}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(BY_NAME, "probit", Probit)
    monkeypatch.setitem(BY_NAME, "student", StudentT)


def weighted(values, log_weights):
    weights = special.softmax(log_weights)
    mean = weights @ values
    variance = weights @ (values - mean) ** 2
    return Moments(mean, variance, np.sqrt(weights**2 @ (values - mean) ** 2))


@pytest.mark.parametrize("likelihood", [Normal(), Probit(), StudentT()])
def test_the_two_forms_of_a_density_agree(likelihood):
    f, noise, shape = X / 2, np.full(8, 0.7), np.array([0.3])
    own = likelihood.predictive(f, noise, shape)
    expected = (own.logpmf if likelihood.is_discrete else own.logpdf)(CLASSES)
    found = likelihood.log_density(*map(jnp.asarray, (1.0 * CLASSES, f, noise, shape)))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_shape_is_sampled_with_the_weights_and_saved(tmp_path):
    slope, bias, noise, shape = np.random.default_rng(0).normal(size=(4, 400_000, 1))
    noise = TAILED.std() * (NOISE_FLOOR + abs(noise))
    each = stats.t(2 + np.exp(shape), slope * X + bias, noise)
    fit = each.logpdf(TAILED).sum(axis=1)
    posterior = jaxbnn.fit(X, TAILED, likelihood="student", **LINEAR, **LONG)
    found = np.dstack([posterior.theta, posterior.noise, posterior.at_codes(X[:1, None]).shape[0]])
    truth = weighted(np.hstack([slope, bias, noise, shape]), fit)
    assert_moments_agree(moments(found), truth, STEP_BIAS)

    posterior.save(tmp_path / "saved")
    high = jaxbnn.load(tmp_path / "saved").interval(X, of="y")[1]
    assert special.softmax(fit) @ each.cdf(high) == pytest.approx(0.95, abs=0.01)


@pytest.mark.slow
def test_the_default_model_takes_a_likelihood_with_an_augmentation():
    # A steep trend nearly separates these classes, and the pseudo-targets would then move slowly.
    prior = jaxbnn.priors.Hybrid(width=4, depth=2, corners=16, pieces=0)
    posterior = jaxbnn.fit(X, CLASSES, likelihood="probit", prior=prior, **LONG)
    density = HybridDensity.of(prior.complete(8, 1, None)[0], learns_noise=False)
    draws = simulate(np.random.default_rng(0), density, X[:, None], 60_000)
    chances = special.ndtr(draws.evaluate(X[:, None]).f[0].astype(float))
    truth = weighted(chances, stats.bernoulli.logpmf(CLASSES, chances).sum(axis=1))
    assert_moments_agree(moments(posterior.sample(X)), truth, STEP_BIAS)

    again = pickle.loads(pickle.dumps(posterior))
    assert again.predict(X) == pytest.approx(truth.mean, abs=0.02)
    assert np.exp(again.log_density(X, np.ones(8))) == pytest.approx(again.predict(X))
    assert set(again.sample_y(X).ravel()) == {0, 1}
    np.testing.assert_array_equal(again.interval(X, 0.5, "y")[0], again.predict(X) > 0.75)
    assert "Calibration" in render_page(posterior, None)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (2 * CLASSES, {"likelihood": "probit"}, "y has 2 at position 2"),
        (CLASSES, {"likelihood": "probit", "noise": 1}, "has no noise level"),
        (TAILED, {"likelihood": "student", "prior": "hybrid"}, "cannot use the student"),
        (TAILED, {"likelihood": "student", "prior": "atoms"}, "cannot use the student"),
        (X**3, {"likelihood": "robust", "prior": "mixture"}, "cannot use the robust"),
        (TAILED, {"likelihood": "normla"}, "Did you mean 'normal'"),
    ],
)
def test_what_a_likelihood_cannot_do_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        jaxbnn.fit(X, y, **options)
