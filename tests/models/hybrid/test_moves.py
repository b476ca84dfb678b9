"""The whole hybrid sampler against independent draws from its prior, weighted by the likelihood."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lowering import assert_lowers
from monte_carlo import STANDARD_ERRORS, moments
from scipy import stats

from jaxbnn.core import variates as choice
from jaxbnn.core.data import Data
from jaxbnn.engine import loop
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.draws import HybridDraws
from jaxbnn.models.hybrid.program import HybridProgram
from jaxbnn.models.hybrid.simulation import simulate
from jaxbnn.models.hybrid.state import HybridDensity

# Repeated rows bound the likelihood. Two more rows pad the table, and there are too few ports.
POINTS = np.array([[-1.0, 0.3, 0.5], [0.2, -0.8, 0.5], [1.1, 0.9, -1.0]])
X, Y = POINTS.repeat(2, axis=0), np.array([-1.9, -0.7, 1.0, 1.5, 0.1, 1.6])
DENSE = Dense(ports=2, depth=2, width=4, largest_tilt=1.0)
MODEL = HybridDensity(DENSE, 8, learns_noise=True, pieces=2)


PROGRAM = HybridProgram(
    MODEL, 8, gradients=10, passes=1, flips=2, visits=6, step_scale=1.0, most_rounds=1
)
DATA = Data(X, Y, 1.0)
WIDEST_ERROR = 0.08  # In standard deviations. Wider error bars would let any sampler pass.
MOST_RUNS = 4


@pytest.fixture(autouse=True)
def two_blocks(monkeypatch):
    """Of slots and of rows, as on a very large table, whose passes also leave out empty slots."""
    monkeypatch.setattr("jaxbnn.models.hybrid.moves.corners.BLOCK", 3)
    monkeypatch.setattr("jaxbnn.core.rows.LONG", 5)
    monkeypatch.setattr("jaxbnn.core.rows.ROWS_AT_ONCE", 5)
    monkeypatch.setattr("jaxbnn.models.hybrid.warmup.birth_share", lambda *_: 0.7)


def parts(draws):
    """The dense part, the corners, the trend and the noise at POINTS, by plain NumPy."""
    ends = np.cumsum([fan_out * fan_in for fan_out, fan_in in MODEL.dense.shapes])
    units = POINTS.T[draws.ports]
    units = np.concatenate([units, np.ones_like(units[..., :1, :])], axis=-2)
    for weights in np.split(draws.dense_theta, ends[:-1], axis=-1):
        outputs = weights.reshape(*draws.constant.shape, -1, units.shape[-2]) @ units
        units = np.maximum(outputs, 0)
        units[..., -1, :] = 1
    outside = draws.slopes[..., None] * (draws.edges[..., None] - POINTS.T[draws.inputs])
    corners = np.maximum(1 - np.maximum(outside, 0).sum(axis=-2), 0)
    summed = np.sum(draws.weights[..., None] * corners, axis=-2)
    noise = draws.untilted_noise[..., None] * np.exp(np.tanh(outputs[..., 1, :]))
    slopes, rises, knots = draws.trend
    ramps = np.clip((POINTS[..., None] - knots[0, 0, :, :-1]) / np.diff(knots[0, 0]), 0, 1)
    return (
        outputs[..., 0, :],
        summed,
        slopes @ POINTS.T + np.einsum("cdip,rip->cdr", rises, ramps),
        noise,
    )


def features(draws):
    """Bounded functions of every kind of unknown, by name."""
    dense, corners, trend, noise = parts(draws)
    f = dense + corners + trend + draws.constant[..., None]
    faces, is_open = draws.slopes != 0, draws.ports[..., None] == np.arange(3)
    first_layer = draws.dense_theta[..., :12].reshape(*f.shape[:2], 4, 3)[..., :3, :2]
    on_open = (draws.inputs[..., None] == draws.ports[..., None, None, :]).any(axis=-1)
    named = {
        "f": np.tanh(f / 2),
        "f squared": np.tanh((f - [-1, 1, 1]) ** 2),
        "dense contrast": np.tanh(np.diff(dense) ** 2),
        "corner contrast": np.tanh(np.diff(corners) ** 2),
        "trend contrast": np.tanh(np.diff(trend) ** 2),
        "slopes": np.tanh(draws.trend.slopes),
        "size of the slopes": np.log(np.sum(draws.trend.slopes**2, axis=-1)),
        "size of the bends": np.log(np.sum(draws.trend.rises**2, axis=(-2, -1))),
        "noise": np.tanh(noise),
        "tilt": np.tanh(10 * np.diff(np.log(noise)) ** 2),
        "open": is_open.any(axis=-2),
        "open gates": is_open.sum(axis=(-2, -1)),
        "port scale": np.log(np.sum(first_layer**2, axis=(-2, -1))),
        "corners": faces.any(axis=-1).sum(axis=-1),
        "three faces": faces.all(axis=-1).sum(axis=-1),
        "faces along": np.sum(faces[..., None] & (draws.inputs[..., None] == [0, 1]), (-3, -2)),
        "faces on open gates": np.sum(faces & on_open, axis=(-2, -1)),
        "steep faces": np.sum(abs(draws.slopes) > 10, axis=(-2, -1)),
        "central faces": np.sum(faces & (abs(draws.edges) < 0.4), axis=(-2, -1)),
        "large weights": np.sum(abs(draws.weights) > 0.1, axis=-1),
    }
    return {name: np.reshape(values, (*f.shape[:2], -1)) for name, values in named.items()}


@cache
def reference():
    draws = simulate(np.random.default_rng(0), MODEL, X, 200_000)
    *terms, noise = (part[0].repeat(2, axis=-1) for part in parts(draws))
    likelihood = stats.norm.pdf(Y, sum(terms) + draws.constant.T, noise).prod(axis=-1)
    return features(draws), likelihood


def assert_sampler_matches(weights, program=PROGRAM):
    """Chains are added until the error bars are narrow, as rare states make their width erratic."""
    runs = []
    for seed in range(MOST_RUNS):
        run = loop.Engine().run(program, DATA, chains=4, warmup=200, draws=12000, seed=seed)
        runs.append(features(HybridDraws.of(3, MODEL.dense, run.draws.parameters)))
        found = jax.tree.map(lambda *parts: np.concatenate(parts), *runs)
        misses, too_wide = compare(found, weights / weights.sum())
        if not too_wide:
            break
    assert not too_wide, f"too few effective draws of {too_wide}"
    assert not misses, f"off by this many standard errors: {misses}"


def compare(found, weights):
    misses, too_wide = {}, []
    for name, values in reference()[0].items():
        mean = weights @ values[0]
        spread = np.sqrt(weights @ (values[0] - mean) ** 2)
        ours = moments(found[name])
        error = np.hypot(ours.mean_error, np.sqrt(weights**2 @ (values[0] - mean) ** 2))
        if np.any(abs(ours.mean - mean) > STANDARD_ERRORS * error):
            misses[name] = (ours.mean - mean) / error
        if not np.all(error < WIDEST_ERROR * spread):
            too_wide.append(name)
    return misses, too_wide


@pytest.mark.slow
def test_with_rows_that_do_not_count_the_sampler_returns_the_prior(monkeypatch):
    prepare = HybridData.of

    def without_rows(*arguments):
        data = prepare(*arguments)
        return data._replace(weights=0 * data.weights)

    monkeypatch.setattr(HybridData, "of", without_rows)
    assert_sampler_matches(np.ones_like(reference()[1]))


@pytest.mark.known_answer
def test_the_sampler_matches_importance_sampling():
    assert_sampler_matches(reference()[1])


@pytest.mark.slow
def test_a_tether_as_strong_as_the_rows_keeps_the_posterior(monkeypatch):
    monkeypatch.setattr("jaxbnn.models.hybrid.moves.tether.STRENGTH", 0.1 / np.finfo("f4").eps)
    assert_sampler_matches(reference()[1], replace(PROGRAM, gradients=11))  # Compiled afresh.


@pytest.mark.slow
def test_sweeps_that_move_the_dense_part_alone_keep_the_posterior():
    assert_sampler_matches(reference()[1], replace(PROGRAM, period=2))


def test_the_sweep_lowers_for_accelerators():
    assert_lowers(PROGRAM, DATA)


@pytest.mark.parametrize("shape", [1.0, 2.0, 300.0])
def test_gamma_draws_have_their_distribution(shape):
    uniforms = np.random.default_rng(0).uniform(1e-9, 1, (3, choice.GAMMA_TRIES, 20_000))
    draws = jax.jit(choice.gamma)(uniforms, np.full(20_000, shape))
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 1e-4


@settings(deadline=None, derandomize=True, max_examples=30)
@given(st.lists(st.sampled_from([0.0, 1.0, 3.0]), min_size=5, max_size=5).filter(any))
def test_choices_follow_their_weights_and_never_fall_on_a_zero(weights):
    uniforms = (np.arange(1000) + 0.5) / 1000
    counts = np.bincount(choice.choose(np.array(weights), uniforms), minlength=5)
    assert counts == pytest.approx(1000 * np.array(weights) / sum(weights), abs=1)
    assert not counts[np.equal(weights, 0)].any()
