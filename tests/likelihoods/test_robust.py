"""The robust likelihood's two forms agree, and its move keeps the joint law of parameters and y."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monte_carlo import STANDARD_ERRORS
from scipy import stats

from jaxbnn.core.augmentation import Trial
from jaxbnn.core.likelihood import Fit
from jaxbnn.core.noise import noise_from_log
from jaxbnn.core.scaling import Scaling
from jaxbnn.likelihoods import Robust, robust
from jaxbnn.posterior.predictive import Predictive

ROWS, CHAINS, SWEEPS = 12, 6000, 3
TILTS = np.linspace(-0.7, 0.7, ROWS)
shapes = st.lists(st.floats(-2.5, 2.5), min_size=9, max_size=9).map(np.array)
quickly = settings(deadline=None, derandomize=True, max_examples=25)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def predictive(likelihood, shape, f=0.3, unit=1.0):
    scaling = Scaling(np.zeros(1), np.ones(1), np.zeros(()), np.asarray(unit))
    parts = np.full((1, 1), f * unit), np.full((1, 1), 0.4 * unit)
    return Predictive(likelihood, *parts, likelihood.in_units(shape, unit)[:, None, None], scaling)


@quickly
@given(shapes, st.sampled_from([None, 0.0]), st.sampled_from([0.0, 0.5, 7.0, 300.0]))
def test_the_chains_and_the_posterior_have_one_density_in_any_units(shape, floor, y):
    likelihood, y, unit = Robust(floor), np.array([y]), 1e-3
    expected = likelihood.log_density(*map(jnp.asarray, (y, 0.3, 0.4, shape)))
    found = predictive(likelihood, shape, unit=unit).log_densities(unit * y)[0]
    assert found + np.log(unit) * (y != floor) == pytest.approx(np.asarray(expected))


@quickly
@given(shapes)
def test_f_is_the_mean(shape):
    assert predictive(Robust(), shape).each.mean() == pytest.approx(0.3)


@quickly
@given(shapes, st.sampled_from([None, 0.0]))
def test_draws_of_y_follow_its_quantiles_and_mean(shape, floor):
    one, count = predictive(Robust(floor), shape), 40_000
    many = one._replace(f=np.repeat(one.f, count, 1), noise=np.repeat(one.noise, count, 1))
    y = many.sample(np.random.default_rng(0))[0]
    assert np.mean(y < one.quantiles([0.95])[0]) == pytest.approx(0.95, abs=0.005)
    assert abs(y.mean() - one.means()) < STANDARD_ERRORS * np.sqrt(one.each.variance() / count)
    assert stats.kstest(many.ranks(y, np.random.default_rng(1))[0], "uniform").pvalue > 1e-5


def drifts(likelihood):
    """Chains start from the prior, with y drawn given them. These statistics must not move."""
    rng = np.random.default_rng(0)
    constant, log_noise = rng.normal(size=CHAINS), np.log(abs(rng.normal(size=CHAINS)))
    shape = rng.normal(size=(CHAINS, likelihood.shape_size))
    noise = np.asarray(noise_from_log(log_noise, 1.0))[:, None] * np.exp(TILTS)
    y = likelihood.simulate(rng, constant[:, None], noise, shape.T[..., None])

    def sweep(y, state, uniforms):
        constant, log_noise, shape = state
        rows = y, jnp.ones(ROWS), jnp.ones(ROWS, bool), jnp.full(ROWS, constant), TILTS
        fit = Fit(*rows, constant, 1.0, True, 1.0, log_noise, shape)
        new = likelihood.redraw(uniforms, fit, Trial())
        scores = new.rows.scores(constant + new.lift, fit.noise(new.log_noise) * np.exp(TILTS))
        excess = jnp.sum(scores**2 - 1, where=new.rows.precisions > 0)
        return (constant + new.lift, new.log_noise, new.shape), (scores.sum(), excess)

    def statistics(constant, log_noise, shape):
        noise = noise_from_log(log_noise, 1.0)[:, None] * np.exp(TILTS)
        fit = jax.vmap(likelihood.log_density)(y, constant, noise, shape).sum(axis=1)
        own = np.column_stack([constant, log_noise, shape])
        return np.column_stack([own, own**2, own[:, :1] * own[:, 1:], fit])

    uniforms = [rng.uniform(size=(CHAINS, SWEEPS, *own)) for own in likelihood.variates(ROWS)]
    start = constant, log_noise, shape
    run = jax.jit(jax.vmap(lambda y, *rest: jax.lax.scan(partial(sweep, y), *rest)))
    end, scores = run(y, start, uniforms)
    assert np.mean(abs(end[2] - shape)) > 0.5
    changes = np.column_stack([statistics(*end) - statistics(*start), *scores])
    changes = np.clip(changes, -50, 50)
    return np.flatnonzero(abs(changes.mean(axis=0)) > STANDARD_ERRORS * stats.sem(changes))


@pytest.fixture
def crowded(monkeypatch):
    """Every label gets rows."""
    monkeypatch.setattr(robust, "LOGITS", np.zeros(5))


@pytest.mark.parametrize("likelihood", [Robust(), Robust(floor=0, most_gross=0)])
@pytest.mark.known_answer
def test_the_move_keeps_the_posterior(likelihood, crowded):
    assert drifts(likelihood).tolist() == []


def test_a_move_that_forgets_the_mean_of_the_surprises_is_caught(crowded):
    class Forgetful(Robust):
        def redraw(self, uniforms, fit, trial):
            new = super().redraw(uniforms, fit, trial)
            change = self.components(new.shape).offset - self.components(fit.shape).offset
            return new._replace(lift=new.lift - change)

    assert len(drifts(Forgetful()))


def test_the_name_suits_the_targets():
    y, usual = np.linspace(0, 1, 100), np.ones(100, bool)
    assert Robust.by_name(y, usual) == Robust(floor=0)
    assert Robust.by_name(y - 0.5, usual) == Robust()
    assert Robust.by_name(y.round() - 0.5, usual) == Robust(None, 0, 0)


def test_a_target_below_a_given_floor_is_refused():
    with pytest.raises(ValueError, match="-2 at position 1, below the likelihood's floor"):
        Robust(floor=0).standardised(Scaling.identity(1), np.array([1.0, -2]))
