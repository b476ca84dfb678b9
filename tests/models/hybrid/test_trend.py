"""The hybrid's trend: its Gibbs step against quadrature, its basis, and what it lets a fit do."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monte_carlo import STANDARD_ERRORS, moments
from scipy import special
from small_fit import rms

import jaxbnn
from jaxbnn.core.data import Data
from jaxbnn.models.hybrid import prior, warmup
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.moves import trend
from jaxbnn.models.hybrid.state import HybridDensity
from jaxbnn.models.hybrid.trend import Basis
from jaxbnn.posterior.inclusion import stands_out


def by_quadrature(basis, targets, precisions):
    """The posterior means of the two log scales, of the fitted values and of their squares."""
    edges = np.linspace(*np.log(prior.TREND_SCALES), 61)
    grid = np.stack(np.meshgrid(*[(edges[1:] + edges[:-1]) / 2] * 2), axis=-1).reshape(-1, 2)
    values, variances = np.asarray(basis.values, float), np.exp(2 * grid[:, basis.kinds])
    signal = np.einsum("ti,gt,tj->gij", values, variances, values) + prior.CONSTANT_SCALE**2
    inverse = np.linalg.inv(signal + np.diag(1 / precisions))
    weights = special.softmax(0.5 * (np.linalg.slogdet(inverse)[1] - targets @ inverse @ targets))
    means = signal @ inverse @ targets
    spreads = np.diagonal(signal - signal @ inverse @ signal, axis1=1, axis2=2)
    return weights @ np.hstack([grid, means, means**2 + spreads])


@pytest.mark.known_answer
@pytest.mark.parametrize(("is_sound", "strength"), [(True, 32), (True, 1e6), (False, 32)])
def test_the_step_matches_quadrature_unless_its_lattice_is_lopsided(
    is_sound, strength, monkeypatch
):
    monkeypatch.setattr(trend.tether, "STRENGTH", strength)
    if not is_sound:
        monkeypatch.setattr(trend, "lattice", lambda points, _: jnp.arange(points) - 1.0)
    rng, density = np.random.default_rng(0), HybridDensity(Dense(2, 2, 2, 0.0), 1, False)
    x, precisions = rng.normal(size=(8, 2)), rng.uniform(2, 20, 8)
    data = HybridData.of(Data(x, 1 + x[:, 0] + abs(x[:, 1]), 1.0), 2, 8, pieces=2)

    def step(position, uniforms):
        new = trend.step(uniforms, position, (data.y, precisions), data.basis)
        fitted = new.trend.values + new.corners.constant
        return new, jnp.hstack([new.trend.log_scales, fitted, fitted**2])

    first = warmup.blank(density, jnp.zeros(density.dense.size, jnp.float32), data)
    uniforms = rng.uniform(size=(40_000, *trend.variates(data.basis)))
    found = moments(np.asarray(jax.lax.scan(step, first, uniforms)[1])[None, 200:])
    truth = by_quadrature(data.basis, np.asarray(data.y), precisions)
    assert found.mean_error.max() < 0.15  # The log scales range over 8.
    assert np.all(abs(found.mean - truth) < STANDARD_ERRORS * found.mean_error) == is_sound


COLUMNS = {
    "constant": lambda rng, rows: np.full(rows, 3.0),
    "rare": lambda rng, rows: np.arange(rows) == 0,
    "three values": lambda rng, rows: rng.integers(3, size=rows),
    "skewed": lambda rng, rows: rng.lognormal(0, 4, rows),
    "normal": lambda rng, rows: rng.normal(size=rows),
}


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4),
    st.integers(1, 40),
    st.integers(1, 4),
)
def test_a_written_trend_has_the_values_of_its_terms_and_no_copy_of_a_cell(kinds, rows, pieces):
    rng = np.random.default_rng(rows)
    x = np.float32([COLUMNS[kind](rng, rows) for kind in kinds])
    basis = Basis.of(x.T, pieces)
    constant, written = basis.written(weights := rng.normal(size=len(basis.kinds)))
    np.testing.assert_allclose(constant + written.at(x, np), weights @ basis.values, atol=1e-4)
    assert abs(basis.values.mean(axis=1)).max() < 1e-5
    assert not np.isin(basis.knots, x[np.isin(kinds, ["skewed", "normal"])]).any()


@pytest.mark.parametrize("freedom", [1, 20])
def test_an_effect_stands_out_if_it_is_beyond_chance_however_small(freedom):
    rng = np.random.default_rng(0)
    terms, scatter = rng.normal(size=(freedom, 256)), rng.normal(size=(4, 200, freedom))
    chance, real = ((scatter + size) @ terms for size in (1, 5))
    assert stands_out(chance, np.inf).mean() < 0.05 and stands_out(real, np.inf).mean() > 0.9
    assert not stands_out(chance[:1, :1], np.inf).any()
    real[2:] = 0
    assert stands_out(real, 0.1)[:2].mean() > 0.99


def fit(x, y, **options):
    with warnings.catch_warnings(action="ignore", category=jaxbnn.SamplingWarning):
        return jaxbnn.fit(x, y, **{"chains": 2, "draws": 100} | options)


@pytest.mark.slow
def test_many_weak_effects_are_found_about_as_well_as_by_the_best_ridge():
    rng = np.random.default_rng(0)
    x, new, slopes = rng.normal(size=(100, 30)), rng.normal(size=(500, 30)), rng.normal(0, 0.2, 30)
    y = x @ slopes + rng.normal(size=100)
    best = np.linalg.solve(x.T @ x + np.eye(30) / 0.2**2, x.T @ y)
    found = fit(x, y, chains=8).predict(new)  # One short chain in four errs a fifth more.
    assert rms(found - new @ slopes) < 1.15 * rms(new @ (best - slopes))


@pytest.mark.slow
def test_columns_that_the_trend_alone_could_carry_are_included():
    rng = np.random.default_rng(0)
    size, kind = rng.normal(size=400), rng.integers(3, size=400)
    x = pd.DataFrame({"size": size, "twin": size + rng.normal(0, 1e-3, 400), "grade": kind[::-1]})
    x = x.assign(kind=np.array(list("abc"))[kind], luck=rng.normal(size=400))
    y = size + (kind == 1) + 0.5 * x["grade"] + rng.normal(0, 0.3, 400)
    assert (fit(x, y).inclusion() > 0.5).tolist() == [True, True, True, True, False]


def test_settings_from_before_the_trend_restore_a_prior_without_one():
    for pieces in 0, 4:
        own = prior.Hybrid(pieces=pieces)
        assert prior.Hybrid.from_description(own.describe()) == own
        assert ("pieces" in own.describe()) == bool(pieces)
