"""The modulus of smoothness, the Besov norm, and random functions of prescribed smoothness."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbnn import theory
from jaxbnn.theory import besov


def jump(x):
    return 1.0 * (x > 0.4)


@pytest.mark.parametrize("p", [0.5, 1, 2, math.inf])
def test_the_first_modulus_of_a_jump_is_a_power_of_t(p):
    t, w = theory.modulus_of_smoothness(jump, 1, p)
    assert w[t < 0.4] == pytest.approx(t[t < 0.4] ** (1 / p))


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_difference_of_a_power_is_constant_and_the_next_vanishes(order):
    t, w = theory.modulus_of_smoothness(lambda x: x**order, order, math.inf)
    assert w == pytest.approx(math.factorial(order) * t**order, abs=1e-14)
    assert theory.modulus_of_smoothness(lambda x: x**order, order + 1, 1).w.max() < 1e-14


def test_in_the_plane_the_steepest_direction_counts():
    t, w = theory.modulus_of_smoothness(lambda x: x[:, 0] - x[:, 1], 1, math.inf, d=2)
    assert np.max(w / t) == pytest.approx(math.sqrt(2))


@pytest.mark.parametrize(("q", "seminorm"), [(math.inf, 1), (1, 4), (2, math.sqrt(2))])
def test_the_norm_of_a_line(q, seminorm):
    # w(t) = min(t, 1), so w / √t peaks at 1, and its power q integrates to 4 / q.
    norm = theory.besov_norm(lambda x: x, 0.5, math.inf, q)
    assert norm == pytest.approx(1 + seminorm, rel=0.005)


@pytest.mark.parametrize(("s", "growth"), [(0.6, 1), (0.8, 2 ** (6 * (0.8 - math.log(2, 3))))])
def test_the_cantor_functions_norm_grows_with_the_grid_only_beyond_its_smoothness(
    s, growth, monkeypatch
):
    fine = theory.besov_norm(theory.FUNCTIONS["cantor"], s, math.inf) - 1
    monkeypatch.setitem(besov.CELLS, 1, 2**12)
    coarse = theory.besov_norm(theory.FUNCTIONS["cantor"], s, math.inf) - 1
    assert fine / coarse == pytest.approx(growth, rel=0.15)


@pytest.mark.parametrize(
    ("f", "p", "s"),
    [
        (theory.FUNCTIONS["cantor"], math.inf, math.log(2, 3)),
        (jump, 1, 1),
        (jump, 2, 0.5),
        (jump, math.inf, 0),
        (lambda x: abs(x - 0.4), 1, 2),
        (np.square, 1, 4),
    ],
)
def test_the_smoothness_of_known_functions_is_estimated(f, p, s):
    assert theory.estimate_smoothness(f, p) == pytest.approx(s, abs=0.05)


@pytest.mark.parametrize(
    ("s", "p", "d", "tolerance"),
    [
        (0.5, math.inf, 1, 0.08),
        (1.5, math.inf, 1, 0.08),
        (1, 1, 1, 0.15),
        (1, math.inf, 2, 0.15),
        (1.5, 1, 2, 0.3),  # A grid of 512 a side spans few octaves.
    ],
)
def test_a_random_function_has_the_smoothness_asked_for(s, p, d, tolerance):
    estimate = theory.estimate_smoothness(theory.random_function(s, p, d), p, d)
    assert estimate == pytest.approx(s, abs=tolerance)


def test_a_sparse_function_is_rougher_in_the_largest_value_than_in_the_mean():
    estimate = theory.estimate_smoothness(theory.random_function(1, 1), math.inf)
    assert estimate == pytest.approx(0.5, abs=0.1)


@settings(max_examples=5, derandomize=True, deadline=None)
@given(scale=st.floats(1e-100, 1e100), p=st.sampled_from([0.5, 1, 300, math.inf]))
def test_the_norm_scales_with_the_function(scale, p):
    scaled = theory.besov_norm(lambda x: -scale * jump(x), 0.3, p, 2)
    assert scaled == pytest.approx(scale * theory.besov_norm(jump, 0.3, p, 2))


def test_a_seed_decides_the_function():
    first, again, other = (theory.random_function(1, seed=k)([0.2, 0.7]) for k in (3, 3, 4))
    assert list(first) == list(again) != list(other)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.random_function(0.5, 1), "above d/2"),
        (lambda: theory.random_function(1, 2), "p = 1 or inf"),
        (lambda: theory.random_function(3), "s below 3"),
        (lambda: theory.random_function(1, d=2)([0.1, 0.2, 0.3]), r"takes \(m, 2\) points"),
        (lambda: theory.modulus_of_smoothness(jump, 0, 1), "order of a difference"),
        (lambda: theory.besov_norm(jump, 1, 1, q=0), "integrability q"),
        (lambda: theory.estimate_smoothness(jump, 1, d=3), "d = 1 or 2 only"),
        (lambda: theory.estimate_smoothness(lambda x: x * np.nan, 1), "one finite number"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
