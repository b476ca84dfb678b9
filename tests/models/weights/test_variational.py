"""Mean-field inference against its closed form on a linear model."""

from functools import cache, partial

import numpy as np
import pytest
from interrupted import fit_in_pieces
from monte_carlo import Moments, assert_moments_agree, moments
from optimised import NOISE, PRIOR_SCALE, assert_lowers, fit, linear_data, ridge
from scipy import stats

import jaxbnn
from jaxbnn.posterior import diagnostics
from jaxbnn.priors import Gaussian, Relaxed

pytestmark = [
    pytest.mark.filterwarnings("error::jaxbnn.SamplingWarning"),
    pytest.mark.usefixtures("unoptimised"),
]

X, Y = linear_data()
# What the last noisy gradients leave: a share of the variance, and of the standard deviation.
JITTER = 0.1
approximate = partial(fit, X, Y, prior=Gaussian(PRIOR_SCALE), sampler="svi", batch_size=12)


@cache
def converged():
    return approximate(warmup=40_000, draws=2000)


def test_the_means_are_exact_and_the_variances_invert_the_precisions_diagonal():
    mean, precision = ridge(X, Y, NOISE)
    variance = 1 / np.diag(precision)
    assert max(np.diag(np.linalg.inv(precision)) / variance) > 1.5  # Unlike the posterior's.
    assert_moments_agree(moments(converged().theta), Moments(mean, variance), JITTER, JITTER)


def test_the_elbo_is_the_evidence_less_the_divergence():
    _, precision = ridge(X, Y, NOISE)
    covariance = PRIOR_SCALE**2 * (X @ X.T + 1) + NOISE**2 * np.eye(len(Y))
    divergence = (np.log(np.diag(precision)).sum() - np.linalg.slogdet(precision)[1]) / 2
    expected = stats.multivariate_normal.logpdf(Y, cov=covariance) - divergence
    # The mean of 100 estimates from half of the rows, each with a standard deviation of about 4.
    assert converged().summary().statistics["elbo"] == pytest.approx(expected, abs=2)


def test_the_draws_are_marked_as_approximate(tmp_path):
    converged().save(tmp_path / "fit")
    summary = jaxbnn.load(tmp_path / "fit").summary()
    assert summary.kind == "approximate" and np.isnan([summary.rhat, summary.ess]).all()
    assert "variational approximation" in str(summary) and summary.warnings == ()


def test_underfitting_is_named():
    kept, (warning,) = diagnostics.triage(["lost the fit"] * 2, "approximate")
    assert kept == [0, 1] and "underfits" in warning


def test_the_guide_is_resumed_part_way(tmp_path):
    resumed, launches = fit_in_pieces(partial(approximate, warmup=40_000, draws=40), tmp_path)
    assert launches > 5
    np.testing.assert_array_equal(resumed.theta, converged().theta[:, :40])


def test_every_step_lowers_for_accelerators():
    assert_lowers("svi", Relaxed())
