"""The network and its minibatches, against NumPy."""

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxbnn import Network
from jaxbnn.mcmc.minibatch import stratified_rows

pytestmark = pytest.mark.usefixtures("unoptimised")


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(st.integers(1, 5), st.integers(0, 4), st.integers(1, 7), st.none() | st.floats(0.1, 3))
@example(3, 3, 5, 0.5)
def test_apply_matches_numpy(inputs, depth, width, clip):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9, inputs))
    values, parts = x, []
    for layer, units in enumerate([width] * depth + [1]):
        weights, biases = rng.normal(size=(units, values.shape[1])), rng.normal(size=units)
        parts += [weights.ravel(), biases]
        values = values @ weights.T + biases
        if layer < depth:
            values = np.maximum(values, 0)
    expected = values[:, 0] if clip is None else np.clip(values[:, 0], -clip, clip)
    network, theta = Network(inputs, depth, width, clip), np.concatenate(parts)

    assert network.size == len(theta)
    np.testing.assert_allclose(jax.jit(network.apply)(theta, x), expected, rtol=1e-4, atol=1e-4)


def test_flatten_undoes_unflatten():
    network = Network(2, 2, 3)
    theta = np.arange(network.size, dtype=np.float32)
    np.testing.assert_array_equal(network.flatten(network.unflatten(theta)), theta)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Network(inputs=0), "inputs must be a whole number"),
        (lambda: Network(depth=1.5), "depth must be a whole number"),
        (lambda: Network(clip=0), "clip must be a finite number above 0"),
        (lambda: Network(1, 0).apply(np.zeros((4, 2)), np.zeros(3)), "jax.vmap"),
        (lambda: Network(2, 0).apply(np.zeros(3), np.zeros(2)), r"shape \(rows, 2\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("rows", "batch_size"), [(10, 3), (7, 6), (64, 16), (5, 1)])
def test_every_row_is_drawn_equally_often(rows, batch_size):
    drawn = np.asarray(stratified_rows(jax.random.key(0), rows, batch_size, (20000,)))
    counts = np.bincount(drawn.ravel())
    assert len(counts) == rows
    assert stats.chisquare(counts).pvalue > 1e-4


def test_strata_do_not_overflow_on_a_large_table():
    rows, batch_size = 10**9, 512
    drawn = np.asarray(stratified_rows(jax.random.key(0), rows, batch_size), np.int64)
    np.testing.assert_array_equal(drawn * batch_size // rows, np.arange(batch_size))
