"""Ramps written into a network, the step that keeps them in place, and a fit that needs both."""

import warnings

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_fit import rms

import jaxbnn
from jaxbnn import Network
from jaxbnn.core import rows as blocks
from jaxbnn.core.data import Data
from jaxbnn.models.weights.state import WeightDensity
from jaxbnn.models.weights.warmup import preconditioner
from jaxbnn.models.weights.warmup.embedding import Ramps, embed, most_ramps
from jaxbnn.priors import SpikeSlab
from jaxbnn.samplers import CoinSGHMC


def evaluate(network, theta, x):
    values, used = x, 0
    for layer, (rows, columns) in enumerate(network.shapes):
        weights, biases = np.split(theta[used : used + rows * (columns + 1)], [rows * columns])
        values = values @ weights.reshape(rows, columns).T + biases
        values = np.maximum(values, 0) if layer < network.depth else values[:, 0]
        used += rows * (columns + 1)
    return values


def random_problem(seed, inputs, count):
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(count, inputs)) if inputs > 1 else np.ones((count, 1))
    low = rng.uniform(-1, 1, count)
    ramps = Ramps(directions, low, low + 10 ** rng.uniform(-2, 0, count))
    x = rng.uniform(-2, 2, (300, inputs))
    return ramps, Data(x, ramps.features(x) @ rng.normal(size=count + 1), 1.0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(2, 6), st.integers(0, 8))
def test_ramps_that_have_room_are_written_exactly(seed, inputs, depth, count):
    ramps, data = random_problem(seed, inputs, count)
    network = Network(inputs, depth, 10)
    theta = embed(network, SpikeSlab(90, 50.0), ramps, data, noise=1e-6)
    np.testing.assert_allclose(evaluate(network, theta, data.x), data.y, atol=1e-4)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(2, 6), st.integers(2, 12), st.floats(0.2, 20), st.data())
def test_any_ramps_end_within_the_priors_support(inputs, depth, width, bound, draw):
    ramps, data = random_problem(width, inputs, 12)
    network = Network(inputs, depth, width)
    prior = SpikeSlab(draw.draw(st.integers(1, min(80, network.size))), bound)
    theta = embed(network, prior, ramps, data, noise=0.1)
    assert np.count_nonzero(theta) <= prior.nonzeros and abs(theta).max() <= bound
    assert rms(evaluate(network, theta, data.x) - data.y) <= rms(data.y)
    if inputs == 1:
        assert np.count_nonzero(theta[-width - 1 : -1]) == most_ramps(network, prior)


def test_the_ramps_that_matter_least_are_dropped():
    ramps = Ramps(np.ones((3, 1)), np.array([-1, 0, 1.0]), np.array([-0.9, 0.1, 1.1]))
    x, network = np.linspace(-2, 2, 200)[:, None], Network(1, 2, 8)
    y = ramps.features(x) @ [1, 0.01, -1, 0]
    theta = embed(network, SpikeSlab(11, 20.0), ramps, Data(x, y, 1.0), noise=0.01)
    assert rms(evaluate(network, theta, x) - y) < 0.01


def test_a_ramp_between_two_inputs_has_no_curvature_but_keeps_a_short_step():
    x, network, prior = np.linspace(-1, 1, 20)[:, None], Network(1, 2, 2), SpikeSlab(6, 30.0)
    data = Data(x, 2.0 * (x[:, 0] > 0), 0.2)
    theta = embed(network, prior, Ramps(np.ones((1, 1)), *np.array([[-1e-3], [1e-3]])), data, 0.2)
    model, slope, bias = WeightDensity(network, prior, 20, False), 0, 2
    measure = jax.jit(preconditioner.measure_curvature, static_argnums=(0, 3))
    curvature = measure(model, theta, data, 20)
    assert curvature.diagonal[bias] == 0
    # One standard deviation of the bias moves the ramp by noise / height of its own width.
    assert 0.2 / np.sqrt(curvature.reserve[bias]) / abs(theta[slope]) == pytest.approx(2e-4, 0.01)


def test_curvature_over_padded_blocks_is_the_jacobians():
    rows, network = blocks.ROWS_AT_ONCE + 7, Network(2, 2, 3, clip=0.9)
    rng = np.random.default_rng(3)
    x, theta = np.float32(rng.normal(size=(rows, 2))), np.float32(rng.normal(size=network.size))
    model = WeightDensity(network, SpikeSlab(network.size, 5.0), rows, False)

    @jax.jit
    def both(theta):
        measured = preconditioner.measure_curvature(model, theta, Data(x, x[:, 0], 1.0), rows)
        outputs = blocks.map_rows(lambda x: network.apply(theta, x), x, axis=0)
        return measured.diagonal, jax.jacfwd(network.apply)(theta, x), outputs

    diagonal, jacobian, outputs = map(np.asarray, both(theta))
    assert 0.05 < np.mean(abs(outputs) > 0.8999) < 0.95
    np.testing.assert_allclose(diagonal, np.sum(jacobian**2, axis=0), rtol=1e-3)
    np.testing.assert_allclose(outputs, np.clip(evaluate(network, theta, x), -0.9, 0.9), atol=1e-5)


def test_a_fit_in_the_users_units_keeps_its_jumps_and_moves(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(100, 300, 500)
    truth = 40 + 30 * (x > 150) - 50 * (x > 160) + 20 * (x > 240)
    y = truth + rng.normal(0, 3, len(x))
    with warnings.catch_warnings(action="error", category=jaxbnn.SamplingWarning):
        posterior = jaxbnn.fit(
            x,
            y,
            prior="mixture",
            sampler=CoinSGHMC(start_steps=1000),
            chains=3,
            draws=80,
            warmup=3000,
        )
    # Four levels fitted to 500 rows err by about 0.27; a jump off by one row would add 0.9.
    assert rms(posterior.predict(x) - truth) < 0.6
    assert posterior.summary().noise == pytest.approx(3, rel=0.12)
    figures = posterior.summary().statistics
    assert figures["connected_turnover"] > 0 and figures["output_acceptance"] > 0.5
    assert len(np.unique(posterior.sample_start(x[:1]))) == 3
    posterior.save(tmp_path / "fit")
    assert jaxbnn.load(tmp_path / "fit").settings == posterior.settings
