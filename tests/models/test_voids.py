"""The part of f where there are no rows, against the Gaussian process that it states."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monte_carlo import Moments, assert_moments_agree, moments

from jaxbnn.models import voids

VALUES = np.r_[0:0.4:30j, 0.7:1:20j]


def added(own, weights, x):
    return weights @ np.clip((x[:, None] - own.starts) / (own.ends - own.starts), 0, 1).T


@settings(deadline=None, derandomize=True, max_examples=20)
@given(st.sets(st.integers(-1000, 1000), min_size=3, max_size=30), st.integers(1, 3))
def test_the_ramps_change_no_training_row_and_copy_none(values, power):
    values, rng = (
        np.sign(own := np.array(sorted(values))) * abs(own / 7) ** power,
        np.random.default_rng(0),
    )
    own = voids.Voids.of(values)
    weights = own.weights(rng, rng.normal(size=(1, 3, len(own.line))))
    assert added(own, weights, values) == pytest.approx(0, abs=1e-9 * abs(weights).max())
    assert np.all(abs(added(own, weights, own.knots)) > 0)
    assert not np.isin([own.starts, own.ends], values).any()


def test_a_random_walk_gives_a_bridge_in_the_gap_and_spreads_beyond(monkeypatch):
    """At a vast length, the roughest Matérn process is Brownian motion."""
    only = {"ORDERS": [[1]], "LENGTHS": [1e5], "NUGGETS": [0], "TRENDS": [0]}
    for name, value in (only | {"GAP_BREAKS": (0.5, 0), "OUTER_BREAKS": (0, 0)}).items():
        monkeypatch.setattr(voids, name, value)
    own = voids.Voids.of(VALUES)
    known, lines = np.sin(9 * own.known), np.zeros((1, 40_000, len(own.line)))
    lines[..., : len(own.known)] = known
    found = added(own, own.weights(np.random.default_rng(0), lines), own.knots)
    rate, x = np.mean(np.diff(known) ** 2 / np.diff(own.known)), own.knots
    spans = np.select([x < 0, x > 1], [-x, x - 1], (x - 0.4) * (0.7 - x) / 0.3)
    inflation = 1 + 2 / (len(known) - 1)
    truth = Moments(np.interp(x, own.known, known), rate * inflation * spans)
    assert_moments_agree(moments(found), truth)
