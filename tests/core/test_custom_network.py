"""A user's own function, over any pytree, through the gradient samplers."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from monte_carlo import STEP_BIAS, Moments, assert_moments_agree, moments

import jaxbnn
from jaxbnn.core.custom_network import CustomNetwork
from jaxbnn.core.data import Data
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.models.weights.state import WeightDensity
from jaxbnn.models.weights.warmup import preconditioner
from jaxbnn.priors import Gaussian, Mixture, SpikeSlab
from jaxbnn.samplers import SGHMC

ROWS, FEW = 4096, 24  # With few rows the prior matters.
NOISE, PRIOR_SCALE = 2.0, 0.4
_rng = np.random.default_rng(0)
X = _rng.uniform(-1, 1, (ROWS, 2))
DESIGN = np.column_stack(
    [np.ones(ROWS), np.sin(3 * X[:, 0]), np.cos(2 * X[:, 1]), 5 * X.prod(axis=1)]
)
Y = DESIGN @ [0.3, 0.8, -0.5, 0.2] + NOISE * _rng.normal(size=ROWS)


class Waves(NamedTuple):
    heights: jax.Array
    product: jax.Array


def init(rng_key):
    return {"level": 0.0, "waves": Waves(jax.random.normal(rng_key, (2,)), jnp.zeros((1, 1)))}


def apply(params, x):
    heights, product = params["waves"]
    waves = heights[0] * jnp.sin(3 * x[:, 0]) + heights[1] * jnp.cos(2 * x[:, 1])
    return params["level"] + waves + 5 * product[0, 0] * x.prod(axis=1)


NETWORK = CustomNetwork(apply, init)


@cache
def fitted(sampler="coin_sghmc", rows=ROWS, batch_size=16):
    return jaxbnn.fit(
        X[:rows],
        Y[:rows],
        network=NETWORK,
        prior=Gaussian(PRIOR_SCALE),
        sampler=sampler,
        noise=NOISE,
        standardize=False,
        batch_size=batch_size,
        chains=1,
        draws=5000 if batch_size else 3000,
    )


def assert_matches_closed_form(posterior, bias):
    design, y = (part[: posterior.settings["rows"]] for part in (DESIGN, Y))
    covariance = np.linalg.inv(design.T @ design / NOISE**2 + np.eye(4) / PRIOR_SCALE**2)
    mean = covariance @ design.T @ y / NOISE**2
    params = posterior.network.unflatten(posterior.theta)
    heights, product = params["waves"]
    weights = np.concatenate([params["level"][..., None], heights, product[..., 0]], axis=-1)
    axes = np.column_stack([np.eye(4), np.linalg.eigh(covariance)[1]])
    truth = Moments(mean @ axes, np.diag(axes.T @ covariance @ axes))
    assert_moments_agree(moments(weights @ axes), truth, bias)


@pytest.mark.parametrize(
    ("arguments", "bias"),
    [
        pytest.param((), STEP_BIAS, id="coin_sghmc"),  # SGHMC and SGLD share its start and tuning.
        pytest.param(("nuts", FEW, None), 0, id="nuts"),
    ],
)
def test_draws_match_the_closed_form(arguments, bias):
    posterior = fitted(*arguments)
    assert_matches_closed_form(posterior, bias)
    assert posterior.summary().warnings == ()
    assert posterior.summary().rhat < 1.01


def test_predictions_are_the_function_at_the_drawn_params():
    posterior = fitted()
    params = NETWORK.unflatten(posterior.theta[0, 7])
    np.testing.assert_allclose(posterior.sample(X[:5])[0, 7], apply(params, X[:5]), atol=1e-5)
    np.testing.assert_array_equal(NETWORK.flatten(params), posterior.theta[0, 7])
    assert json.loads(json.dumps(posterior.settings))["network"]["leaves"] == {
        "params['level']": [],
        "params['waves'].heights": [2],
        "params['waves'].product": [1, 1],
    }


def test_log_posterior_and_prior_draws_take_a_custom_network():
    prior = Mixture()
    theta = prior.sample(jax.random.key(0), NETWORK)
    residuals = (Y - DESIGN @ np.asarray(theta)) / NOISE
    expected = prior.log_density(theta) - residuals @ residuals / 2
    expected -= ROWS * np.log(np.sqrt(2 * np.pi) * NOISE)
    found = jaxbnn.log_posterior(NETWORK, prior, X, Y, NOISE)(theta)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_curvature_equals_that_of_the_same_network_with_known_layers(monkeypatch):
    layered = jaxbnn.Network(2, depth=2, width=5)
    custom = CustomNetwork(
        lambda theta, x: layered.apply(theta, x).squeeze(), lambda _: jnp.zeros(layered.size)
    )
    # Several blocks, the last one padded.
    monkeypatch.setattr(preconditioner, "GRADIENT_ENTRIES_AT_ONCE", 900 * layered.size)
    theta = np.random.default_rng(1).normal(size=layered.size)
    data = Data(X[:1001], Y[:1001], NOISE)
    measure = jax.jit(preconditioner.measure_curvature, static_argnums=(0, 3))
    known, found = (
        measure(WeightDensity(network, Mixture(), 1001, False), theta, data, 32)
        for network in (layered, custom)
    )
    np.testing.assert_allclose(found.diagonal, known.diagonal, rtol=1e-4)
    np.testing.assert_allclose(found.gradient_variance, known.gradient_variance, rtol=1e-4)


def test_a_name_means_the_dense_prior_even_with_one_input():
    network = CustomNetwork(lambda slope, x: slope * x[:, 0], lambda _: 0.0)
    settings = describe_fit(500, 1, network=network, prior="mixture")
    assert settings["prior"] == describe_fit(500, 1, prior=Mixture())["prior"]
    assert settings["sampler"]["start"] == "adam"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "atoms"}, "atoms prior needs the layers"),
        ({"prior": "adaptive"}, "adaptive prior needs the layers"),
        ({"prior": SpikeSlab(2, 1.0)}, "spike_slab prior needs the layers"),
        ({"prior": Mixture(0.2, 0.01, 1.0)}, "raise spike_scale to 0.035"),
        ({"sampler": SGHMC(start="atoms")}, "cannot start a CustomNetwork"),
        ({"network": apply}, "or a jaxbnn.CustomNetwork"),
    ],
)
def test_options_that_need_layers_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jaxbnn.fit(X, Y, **{"network": NETWORK} | options)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda w, x: x @ w[:, None], r"got \(15, 1\). Return outputs\[:, 0\]"),
        (lambda w, x: (x * w).sum(axis=0), r"one value a row.*got \(2,\)"),
        (lambda w, x: (x @ w).sum(), r"one value a row.*got \(\)"),
        (lambda w, x: (x @ w, w), "one array, got a tuple"),
        (lambda w, x: x @ w > 0, "floating-point values, got bool"),
        (lambda w, x: x @ w + Y, "could not trace.*any number of rows"),
        (lambda w, x: np.sin(x) @ w, "could not trace.*TracerArrayConversionError"),
        (
            lambda w, x: jax.lax.while_loop(lambda f: f.sum() < 1, jnp.exp, x @ w),
            "could not differentiate",
        ),
    ],
)
def test_a_bad_apply_is_explained(function, message):
    with pytest.raises(ValueError, match=message):
        jaxbnn.fit(X, Y, network=CustomNetwork(function, lambda _: jnp.zeros(2)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ({"w": np.zeros(2)}, r"function init\(rng_key\), not a dict"),
        (lambda: 0.0, "must take one random key"),
        (lambda _: {"w": 0.0, "activation": jnp.tanh}, "arrays alone"),
        (lambda _: {"steps": 3}, r"params\['steps'\] of type int32"),
        (lambda _: {}, "no parameters"),
    ],
)
def test_a_bad_init_is_explained(function, message):
    with pytest.raises(ValueError, match=message):
        CustomNetwork(apply, function)


def test_a_saved_posterior_takes_its_own_function_back(tmp_path):
    posterior, path = fitted(), tmp_path / "posterior"
    posterior.save(path)
    loaded = jaxbnn.load(path, network=CustomNetwork(lambda params, x: apply(params, x), init))
    np.testing.assert_array_equal(loaded.predict(X[:9]), posterior.predict(X[:9]))
    for given, message in [
        (None, "files hold no code"),
        (CustomNetwork(apply, lambda _: jnp.zeros(4)), "saved parameters have shapes"),
        (CustomNetwork(lambda params, x: apply(params, x[:, ::-1]), init), "other values"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxbnn.load(path, network=given)


def test_an_ordinary_file_takes_no_network():
    path = Path(__file__).parents[1] / "stored" / "posterior-1-mixture.safetensors"
    with pytest.raises(ValueError, match="Leave network out"):
        jaxbnn.load(path, network=NETWORK)
