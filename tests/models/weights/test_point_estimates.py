"""Least squares and MAP against enumeration and closed forms, and what they refuse to claim."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interrupted import fit_in_pieces
from optimised import (
    INPUTS,
    NETWORK,
    NOISE,
    PRIOR_SCALE,
    ROWS,
    assert_lowers,
    design,
    fit,
    linear_data,
    ridge,
)
from scipy import optimize, stats

import jaxbnn
from jaxbnn.core.data import Data
from jaxbnn.core.program import Record
from jaxbnn.core.scaling import Scaling
from jaxbnn.fitting.assembly import _best_restart
from jaxbnn.fitting.fit import default_settings, describe_fit
from jaxbnn.models.weights.program.descent import project
from jaxbnn.priors import Gaussian, Mixture, Relaxed, SpikeSlab
from jaxbnn.report.page import render_page
from jaxbnn.samplers import MAP, LeastSquares
from jaxbnn.study.protocol import simulate

pytestmark = [
    pytest.mark.filterwarnings("error::jaxbnn.SamplingWarning"),
    pytest.mark.usefixtures("unoptimised"),
]

X, Y = linear_data()
SIZE, NONZEROS = INPUTS + 1, 3
BOUND = 1.7  # It binds, and the nearest float32 lies above it.
# One step of Adam is no start at all, so the descent must do the work.
BARE = {"start_steps": 1}


def subsets(sizes):
    return [list(own) for size in sizes for own in combinations(range(SIZE), size)]


def spread_out(values, columns):
    theta = np.zeros(SIZE)
    theta[columns] = values
    return theta


def assert_near(theta, expected, noise=NOISE):
    """Within 0.05 posterior standard deviations, in every direction together."""
    assert np.linalg.norm(design(X) @ (theta - expected)) < 0.05 * noise


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.floats(-8, 8), st.floats(0.01, 100)), min_size=5, max_size=5),
    st.integers(1, 5),
    st.floats(0.01, 10),
)
def test_the_projection_is_the_nearest_allowed_point(pairs, nonzeros, bound):
    theta, metric = np.array(pairs, np.float32).T
    found = np.asarray(project(theta, nonzeros, bound, metric), float)
    assert np.count_nonzero(found) <= nonzeros and abs(found).max() <= bound
    nearest = min(
        metric @ (np.isin(range(5), kept) * theta.clip(-bound, bound) - theta) ** 2
        for kept in combinations(range(5), nonzeros)
    )
    assert metric @ (found - theta) ** 2 <= nearest + 1e-5 * (1 + metric @ theta**2)


def least_squares(x=X, y=Y, **options):
    return fit(x, y, prior=SpikeSlab(NONZEROS, BOUND), sampler=LeastSquares(), **options)


@pytest.mark.parametrize("seed", range(3))
def test_least_squares_finds_the_best_bounded_subset(seed):
    x, y = linear_data(seed)
    solutions = [
        (optimize.lsq_linear(design(x)[:, own], y, (-BOUND, BOUND), tol=1e-12), own)
        for own in subsets([NONZEROS])
    ]
    best, columns = min(solutions, key=lambda pair: pair[0].cost)

    theta = least_squares(x, y).theta[0, 0].astype(float)

    assert list(np.flatnonzero(theta)) == columns
    np.testing.assert_allclose(theta[columns], best.x, atol=0.005)
    assert BOUND - 1e-6 < abs(theta).max() <= BOUND


def test_a_weight_that_the_start_left_at_zero_can_enter():
    found = fit(X, Y, prior=SpikeSlab(NONZEROS, BOUND), sampler=LeastSquares(**BARE))
    started = np.linalg.lstsq(design(X), found.sample_start(X)[0])[0]
    assert np.any((abs(started) < 1e-5) & (abs(found.theta[0, 0]) > 0.1))


def test_map_under_a_normal_prior_is_ridge_regression_at_the_learned_noise():
    found = fit(X, Y, prior=Gaussian(PRIOR_SCALE), sampler=MAP(**BARE), noise=None)
    used = found.noise.item()
    assert_near(found.theta[0, 0], ridge(X, Y, used)[0], used)


def test_map_under_a_wide_spike_is_a_mode_within_the_bound():
    def objective(theta):
        prior = 0.7 * stats.norm.pdf(theta, 0, 0.3) + 0.3 / (2 * BOUND)
        return np.sum((Y - design(X) @ theta) ** 2) / 2 / NOISE**2 - np.log(prior).sum()

    theta = fit(X, Y, prior=Relaxed(0.3, 0.3, bound=BOUND), sampler="map").theta[0, 0].astype(float)

    assert_near(theta, optimize.minimize(objective, theta, bounds=[(-BOUND, BOUND)] * SIZE).x)
    assert BOUND - 1e-6 < abs(theta).max() <= BOUND


def test_a_narrow_spike_counts_by_its_probability_and_not_its_height():
    def objective(theta):
        misfit = np.sum((Y - design(X) @ theta) ** 2) / 2 / NOISE**2
        slab = np.log(0.7) + stats.norm.logpdf(theta, 0, 2)
        return misfit - np.where(theta == 0, np.log(0.3), slab).sum()

    modes = [spread_out(ridge(X, Y, NOISE, 2, own)[0], own) for own in subsets(range(1, SIZE + 1))]
    expected = min(modes, key=objective)

    prior = Mixture(0.7, log_spike_scale=-650, slab_scale=2)
    theta = fit(X, Y, prior=prior, sampler="map").theta[0, 0]

    np.testing.assert_array_equal(theta != 0, expected != 0)
    assert_near(theta, expected)


def test_a_learned_noise_does_not_collapse_when_f_can_interpolate():
    network = jaxbnn.Network(INPUTS, depth=1, width=16)
    found = fit(X, Y, prior=Gaussian(3.0), sampler="map", network=network, noise=None, warmup=1000)
    assert found.summary().statistics["training_error"] < NOISE / 3
    assert found.summary().noise > NOISE / 2


def test_least_squares_keeps_the_jumps_of_its_start_and_is_clipped():
    data = simulate("blocks", 256, 0)
    sampler = LeastSquares(start_steps=3000)
    found = jaxbnn.fit(data.x, data.y, sampler=sampler, noise=0.2, chains=2, warmup=1000)
    prior, statistics = found.settings["prior"], found.summary().statistics
    assert np.sqrt(np.mean((found.predict(data.x) - data.f0) ** 2)) < 0.12
    assert statistics["training_error"] < np.std(found.sample_start(data.x) - data.y)
    assert np.count_nonzero(found.theta) == statistics["nonzeros"] <= prior["nonzeros"]
    assert abs(found.theta).max() <= prior["bound"]
    assert found.network.clip == np.ceil(abs(stats.zscore(data.y)).max())
    assert statistics["clipped_below"] < data.y.min() < data.y.max() < statistics["clipped_above"]


def test_the_restart_with_the_least_objective_is_the_estimate():
    settings = default_settings(ROWS, INPUTS, sampler="map", network=NETWORK)
    thetas = np.zeros((3, 1, SIZE), np.float32)
    # Restart 0 fits best and restart 2 has the least penalty. A large noise must not favour it.
    noises, errors, penalties = np.array([[1, 1, 9], [1, 1.5, 3], [20, 5, 0]])[..., None]
    records = Record(thetas, noises, errors, {"penalty": penalties})
    best, statistics = _best_restart(records, Data(X, Y, 1), Scaling.identity(INPUTS), settings)
    assert (best, statistics["training_error"]) == (1, pytest.approx(1.5**0.5))


def test_a_point_estimate_does_not_pose_as_a_posterior(tmp_path):
    least_squares().save(tmp_path / "fit", training_data=True)
    found = jaxbnn.load(tmp_path / "fit")
    summary = found.summary()
    assert found.sample(X).shape == (1, 1, ROWS)
    assert summary.kind == "point" and np.isnan([summary.rhat, summary.ess]).all()
    assert "R-hat" not in str(summary)
    page = render_page(found)
    assert all("point estimate" in text for text in (str(summary), repr(found), page))
    assert "left out" not in page and "R-hat" not in page
    for claim in (partial(found.interval, X), found.to_arviz):
        with pytest.raises(ValueError, match="least_squares gives a point estimate"):
            claim()
    high = found.interval(X, 0.9, of="y")[1]
    np.testing.assert_allclose(high, stats.norm.ppf(0.95, found.predict(X), NOISE), atol=1e-4)


def test_a_descent_is_resumed_part_way(tmp_path):
    resumed, launches = fit_in_pieces(partial(least_squares, warmup=20_000), tmp_path)
    assert launches > 3
    np.testing.assert_array_equal(resumed.theta, least_squares(warmup=20_000).theta)


def test_with_one_input_map_takes_the_samplers_prior_and_start():
    found, sampled = describe_fit(512, 1, sampler="map"), describe_fit(512, 1, prior="mixture")
    assert (found["prior"], found["network"]) == (sampled["prior"], sampled["network"])
    assert (found["sampler"]["start"], found["draws"]) == ("atoms", 1)


@pytest.mark.parametrize(
    ("sampler", "prior"), [("least_squares", "auto"), ("map", Relaxed(0.2, 1e-3))]
)
def test_every_step_lowers_for_accelerators(sampler, prior):
    assert_lowers(sampler, prior)
