"""Classes, counts and weights against closed forms and importance sampling."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lowering import assert_lowers
from monte_carlo import STANDARD_ERRORS, STEP_BIAS, Moments, assert_moments_agree, moments
from scipy import special, stats

import jaxbnn
from jaxbnn.core import polya_gamma
from jaxbnn.core.data import Data
from jaxbnn.core.noise import NOISE_FLOOR
from jaxbnn.engine.loop import Engine
from jaxbnn.likelihoods import Classes, Count, Normal
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.draws import HybridDraws
from jaxbnn.models.hybrid.moves import stretch
from jaxbnn.models.hybrid.program import HybridProgram
from jaxbnn.models.hybrid.simulation import simulate
from jaxbnn.models.hybrid.state import HybridDensity

pytestmark = pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning")

POINTS = np.array([[-1.0, 0.3], [0.2, -0.8], [1.1, 0.9]])
X, WEIGHTS = POINTS.repeat(2, axis=0), np.array([0.3, 1.5, 2.5, 0, 1, 0.6])
CASES = {
    "classes": (Classes(), [0, 0, 1, 0, 1, 0], WEIGHTS),
    "count": (Count(2), [0, 0, 0, 9, 3, 5], None),
    "weighted count": (Count(2, extra_zeros=False), [0, 1, 6, 90, 3, 0], WEIGHTS),
    "weighted normal": (Normal(), [-1.9, -0.7, 1.0, 9.0, 0.1, 1.6], WEIGHTS),
}


def log_likelihood(likelihood, y, f, noise, shape):
    """By SciPy, from the documented formulas."""
    if isinstance(likelihood, Normal):
        return stats.norm.logpdf(y, f, noise)
    if isinstance(likelihood, Classes):
        return special.log_expit((2 * np.array(y) - 1) * 3 * f)
    size, rate = 1 / (0.005 + np.exp(2 * shape[0] - 1)), 2 * np.exp(f)
    zeros = special.expit(2.5 * shape[1] - 4) * likelihood.extra_zeros
    counted = stats.nbinom.pmf(y, size, size / (size + rate))
    return np.log((1 - zeros) * counted + zeros * np.equal(y, 0) + 1e-300)


def weighted(values, log_weights):
    weights = special.softmax(log_weights)
    mean = weights @ values
    squares = (values - mean) ** 2
    variance = weights @ squares
    errors = (np.sqrt(weights**2 @ own) for own in (squares, (squares - variance) ** 2))
    return Moments(mean, variance, *errors)


@pytest.mark.parametrize("shape", [0.05, 1, 40, 1e5])
@pytest.mark.parametrize("tilt", [0, 2, 30])
def test_polya_gamma_draws_have_their_laplace_transform(shape, tilt):
    uniforms = np.random.default_rng(0).uniform(1e-7, 1 - 1e-7, (polya_gamma.VARIATES, 50_000))
    given = (np.full(50_000, own, np.float32) for own in (shape, tilt))
    draws = np.float64(jax.jit(polya_gamma.polya_gamma)(uniforms, *given))
    rate, mean = min(0.7 / draws.std(), 50), draws.mean()
    ends = np.array([tilt / 2, np.sqrt(tilt**2 / 4 + rate / 2)])
    truth = np.exp(rate * mean - shape * np.diff(np.logaddexp(ends, -ends))[0])
    found = np.exp(-rate * (draws - mean))
    assert abs(found.mean() - truth) < STANDARD_ERRORS * found.std() / np.sqrt(len(found))


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(0, 10**6), st.floats(-4, 12), st.floats(-3, 3), st.floats(-3, 3))
def test_the_forms_of_a_count_agree(count, f, first, second):
    own, shape, y = Count(2), np.array([first, second]), np.array([0.0, 3, count])
    variable, f = own.predictive(np.full(3, f), 1, shape), np.full(3, f)
    logs = variable.logpmf(y)
    np.testing.assert_allclose(
        np.exp(logs), np.exp(log_likelihood(own, y, f, 1, shape)), 1e-6, 1e-290
    )
    np.testing.assert_allclose(variable.cdf(y) - variable.cdf(y - 1), np.exp(logs), atol=1e-9)
    np.testing.assert_allclose(jax.jit(own.log_density)(y, f, 1, shape), logs, 1e-4, 2e-3)
    np.testing.assert_allclose(own.curve(f, 1, shape), variable.mean(), 1e-4)


@pytest.mark.parametrize(("typical", "size"), [(1, 0.05), (1024, 1e4), (2**20, 1e5), (2**20, 3)])
def test_float32_keeps_the_likelihood_of_many_counts(typical, size):
    own, f = Count(typical), np.zeros(10_000, np.float32)
    shape = np.float32([(np.log(1 / size) + 1) / 2, 0])
    variable = own.predictive(np.float64(f), 1, np.float64(shape))
    y = variable.sample(rng=np.random.default_rng(0))
    found = jax.jit(own.log_density)(np.float32(y), f, 1, shape)
    assert abs(np.sum(found - variable.logpmf(y))) < 0.05


def test_new_counts_have_the_stated_moments():
    variable = Count(2).predictive(np.ones(200_000), 1, np.array([0.2, 1.3]))
    found = moments(variable.sample(rng=np.random.default_rng(0))[None])
    assert_moments_agree(found, Moments(variable.mean()[0], variable.variance()[0]))


@settings(deadline=None, derandomize=True, max_examples=30)
@given(st.integers(2, 9), st.integers(0, 3))
def test_the_choices_give_every_class_a_chance_whatever_the_rows_order(count, inputs):
    rng = np.random.default_rng(count)
    y, x = np.arange(30) % count, np.column_stack([rng.normal(size=(30, inputs)), np.ones(30)])
    own = Classes().suited(x, y)
    assert own == Classes().suited(x[::-1], y[::-1]) == Classes.from_description(own.describe())
    f = rng.normal(size=(30, own.functions))
    variable = own.predictive(f if count > 2 else f[:, 0], 1, None)
    np.testing.assert_allclose(np.exp(variable.log_chances).sum(axis=1), 1)
    parts = zip(own.parts(y), f.T, strict=True)
    expected = sum(
        counts * log_likelihood(own, side, one, 1, None) for (side, counts), one in parts
    )
    np.testing.assert_allclose(variable.logpmf(y), expected)


@pytest.mark.parametrize("splits", [(), ("++",), ("-+0", "0-+"), ("--+", "-+"), ("-x",)])
def test_choices_that_are_no_tree_are_refused(splits):
    with pytest.raises(ValueError, match="must part all classes"):
        Classes(splits=splits)


def hybrid(case):
    likelihood, y, weights = CASES[case]
    is_normal = isinstance(likelihood, Normal)
    density = HybridDensity(Dense(2, 2, 4, 1.0 * is_normal), 8, is_normal, likelihood, pieces=2)
    program = HybridProgram(density, 8, 10, 1, 1, 8, step_scale=1.0, most_rounds=1)
    return program, Data(X, np.array(y, float), 1.0, weights=weights)


def assert_hybrid_matches(program, data):
    def features(draws, shape):
        f, noise = (np.float64(own) for own in draws.evaluate(POINTS))
        sizes = [draws.trend.slopes, draws.weights, draws.dense_theta[..., -8:-5]]
        logs = [np.log(1e-4 + np.sum(own**2, axis=-1)) for own in sizes]
        noises = [np.tanh(noise)] * program.density.learns_noise
        return np.dstack([np.tanh(f), np.tanh(f**2), *logs, *noises, shape]), f, noise

    density, rng = program.density, np.random.default_rng(0)
    shape = rng.normal(size=(1, 150_000, density.likelihood.shape_size))
    values, *fits = features(simulate(rng, density, X, 150_000), shape)
    f, noise = (own[0].repeat(2, axis=-1) for own in fits)
    logs = log_likelihood(density.likelihood, data.y, f, noise, shape.T)
    truth = weighted(values[0], logs @ (np.ones(6) if data.weights is None else data.weights))
    run = Engine().run(program, data, chains=2, warmup=200, draws=12_000, seed=0).draws
    shape = np.zeros((2, 12_000, 0)) if run.shape is None else run.shape
    found, f, _ = features(HybridDraws.of(2, density.dense, run.parameters), shape)
    assert abs(run.diagnosed[..., 0] - f[..., 0]).max() < 0.01, "the carried f has drifted"
    ours, spread = moments(found), np.sqrt(truth.variance)
    errors = np.hypot(ours.mean_error, truth.mean_error)
    shifts = (ours.mean - truth.mean) / errors
    assert np.all(abs(shifts) < STANDARD_ERRORS), f"wrong by {shifts} standard errors"
    assert np.all(errors < 0.1 * spread), f"too few effective draws: ± {errors / spread}"


@pytest.mark.slow
@pytest.mark.known_answer
@pytest.mark.parametrize("case", CASES)
def test_the_hybrid_matches_importance_sampling(case):
    assert_hybrid_matches(*hybrid(case))


@pytest.mark.slow
def test_a_stretch_without_its_jacobian_is_caught(monkeypatch):
    lattice, (program, data) = stretch.along_lattice, hybrid("classes")

    def lopsided(uniforms, value, log_density, spacing):
        return lattice(uniforms, value, lambda own: log_density(own) - 4 * own, spacing)

    monkeypatch.setattr(stretch, "along_lattice", lopsided)
    with pytest.raises(AssertionError, match="wrong"):
        assert_hybrid_matches(replace(program, gradients=11), data)


@pytest.mark.slow
def test_a_sweep_of_counts_lowers_for_accelerators():
    assert_lowers(*hybrid("count"))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_prior_on_weights_matches_importance_sampling(case):
    likelihood, y, weights = CASES[case]
    weights = np.ones(6) if weights is None else weights
    slope, bias, noise, *shape = np.random.default_rng(0).normal(size=(5, 400_000, 1))
    noise = np.std(np.array(y)[weights > 0]) * (NOISE_FLOOR + abs(noise))
    logs = log_likelihood(likelihood, y, slope * X[:, 0] + bias, noise, shape) @ weights
    linear = {"network": jaxbnn.Network(1, depth=0), "prior": jaxbnn.priors.Gaussian(1.0)}
    options = {"sample_weight": weights, "likelihood": likelihood, "standardize": False}
    posterior = jaxbnn.fit(X[:, 0], y, **linear, **options, draws=3000)
    truth = weighted(np.hstack([slope, bias]), logs)
    assert_moments_agree(moments(posterior.theta), truth, STEP_BIAS)
