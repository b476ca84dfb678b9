"""The hybrid's dynamics against a correlated normal whose gradients are noisy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from monte_carlo import STEP_BIAS, Moments, assert_moments_agree, moments

from jaxbnn.kernels import coin_sghmc

CURVATURE = np.array([[4.0, 3.0, 0.0], [3.0, 4.0, 1.0], [0.0, 1.0, 1.0]])
PULL, PRIOR_PRECISION = np.array([1.0, -2.0, 0.5]), np.array([0.5, 1.0, 2.0])
ROOT = np.array([[1.0, 0.0, 0.0], [-0.7, 1.2, 0.0], [0.3, -0.4, 0.9]])  # Not its own transpose.
STRIDE, GRADIENT_NOISE = np.array([0.06, 0.05, 0.1]), 8.0
CHAINS, RUNS, GRADIENTS = 16, 600, 40  # A run needs a second word of coins.


def sample(assumed_gradient_noise):
    def gradient(weights, error):
        return [PULL - weights[0] @ CURVATURE + error]

    def run(state, key):
        coin_key, error_key = jax.random.split(key)
        errors = jax.random.multivariate_normal(
            error_key, np.zeros(3), GRADIENT_NOISE * CURVATURE, (GRADIENTS, CHAINS)
        )
        coins = jax.random.bits(coin_key, (2, CHAINS, 3))
        layers = [coin_sghmc.Layer(STRIDE, ROOT, PRIOR_PRECISION, coins)]
        state = coin_sghmc.run(
            gradient, *state, errors, layers, friction=0.02, gradient_noise=assumed_gradient_noise
        )
        return state, state[0][0]

    zeros = [jnp.zeros((CHAINS, 3))]  # Each row of the layer is a chain of its own.
    draws = jax.lax.scan(run, (zeros, zeros), jax.random.split(jax.random.key(0), RUNS))[1]
    return np.swapaxes(draws[20:], 0, 1)


def assert_is_the_normal(draws):
    covariance = np.linalg.inv(CURVATURE + np.diag(PRIOR_PRECISION))
    axes = np.column_stack([np.eye(3), np.linalg.eigh(covariance)[1]])
    truth = Moments(covariance @ PULL @ axes, np.diag(axes.T @ covariance @ axes))
    assert_moments_agree(moments(draws @ axes), truth, STEP_BIAS)


def test_draws_have_the_exact_moments():
    assert_is_the_normal(sample(GRADIENT_NOISE))


def test_the_comparison_fails_if_the_gradients_noise_is_ignored():
    with pytest.raises(AssertionError, match="wrong variance"):
        assert_is_the_normal(sample(0.0))
