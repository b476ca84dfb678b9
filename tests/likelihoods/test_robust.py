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

import jaxbnn
from jaxbnn.core.augmentation import Trial
from jaxbnn.core.likelihood import Fit
from jaxbnn.core.noise import noise_from_log
from jaxbnn.core.scaling import Scaling
from jaxbnn.likelihoods import Robust, robust
from jaxbnn.posterior.predictive import Predictive

ROWS, CHAINS, SWEEPS = 12, 6000, 3
TILTS = np.linspace(-0.7, 0.7, ROWS)
shapes = st.lists(st.floats(-2.5, 2.5), min_size=9, max_size=9).map(np.array)
limited = st.builds(Robust, st.sampled_from([None, 0.0]), ceiling=st.sampled_from([None, 0.5]))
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
@given(shapes, limited, st.sampled_from([0.0, 0.25, 0.5, 7.0, 300.0]))
def test_the_chains_and_the_posterior_have_one_density_in_any_units(shape, likelihood, y):
    y, unit = np.clip([y], *likelihood.limits), 1e-3
    in_units = Robust(likelihood.floor, ceiling=likelihood.ceiling and unit * likelihood.ceiling)
    expected = likelihood.log_density(*map(jnp.asarray, (y, 0.3, 0.4, shape)))
    found = predictive(in_units, shape, unit=unit).log_densities(unit * y)[0]
    assert found + np.log(unit) * ~np.isin(y, likelihood.limits) == pytest.approx(
        np.asarray(expected)
    )


@quickly
@given(shapes)
def test_f_is_the_mean(shape):
    assert predictive(Robust(), shape).each.mean() == pytest.approx(0.3)


@quickly
@given(shapes, limited)
def test_draws_of_y_follow_its_quantiles_and_moments(shape, likelihood):
    one, count = predictive(likelihood, shape), 40_000
    many = one._replace(f=np.repeat(one.f, count, 1), noise=np.repeat(one.noise, count, 1))
    y = many.sample(np.random.default_rng(0))[0]
    high, squares = one.quantiles([0.95])[0], (y - one.means()[0]) ** 2
    assert np.mean(y < high) - 0.005 < 0.95 < np.mean(y <= high) + 0.005
    if np.isfinite(likelihood.limits).all():  # Otherwise rare draws decide the variance.
        assert abs(squares.mean() - one.each.variance()) < STANDARD_ERRORS * stats.sem(squares)
    assert likelihood.curve(one.f[0], one.noise[0], shape) == pytest.approx(one.means()[0])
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


@pytest.mark.parametrize(
    "likelihood",
    [Robust(), Robust(floor=0, most_gross=0), Robust(floor=0, most_gross=0, ceiling=1)],
)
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


def by_name(y, x=None):
    return Robust.by_name(np.c_[np.arange(len(y)) if x is None else x], y, np.ones(len(y), bool))


def test_copies_of_the_greatest_row_make_no_ceiling():
    y = np.r_[np.arange(100.0), [99] * 20]
    assert (by_name(y).ceiling, by_name(y, x=y).ceiling) == (99, None)


def test_the_name_suits_the_targets():
    y = np.linspace(0, 1, 100)
    assert by_name(y) == Robust(floor=0)
    assert by_name(y - 0.5) == Robust()
    assert by_name(y.round() - 0.5) == Robust(None, 0, 0)


@pytest.mark.parametrize(
    ("change", "floor", "ceiling"),
    [
        (lambda y: np.minimum(y, 2), None, 2),
        (lambda y: np.clip(y + 9, 7.5, 11), 7.5, 11),
        (lambda y: np.clip(np.round(y + 5.2), 1, 5), 0, 5),  # Most ratings are the best.
        (lambda y: np.clip(np.round(y + 3), 1, 5), 0, None),
        (lambda y: np.round(y, 1), None, None),
        (lambda y: 1.0 * (y > -1), 0, None),
        (lambda y: np.where(y > 2, 999, y), None, None),  # Marks for gaps.
        (lambda y: np.where(y > 2, -1, 1e4 + np.exp(9 + y)), None, None),
    ],
)
def test_the_name_finds_where_targets_were_cut_off(change, floor, ceiling):
    y = change(np.random.default_rng(0).normal(size=1000))
    found = by_name(y)
    assert (found.floor, found.ceiling) == (floor, ceiling)
    assert Robust.from_description(found.describe()) == found


@settings(deadline=None, derandomize=True)
@given(st.integers(5, 3000), st.sampled_from([1, 3, 10, 100]), st.integers(0, 10**6))
def test_rounding_alone_makes_no_limit(rows, steps, seed):
    rng = np.random.default_rng(seed)
    for y in rng.normal(size=rows), rng.uniform(-1, 1, rows):
        found = by_name(np.round(steps * y) - 1000)
        assert found.limits == (-np.inf, np.inf)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning")
@pytest.mark.parametrize("inputs", [1, 3])
def test_a_capped_target_is_predicted_up_to_its_cap(inputs, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1600, inputs))
    y = np.minimum(70.1 + 10 * x[:, 0] + rng.normal(0, 2, 1600), 74.3)
    with jax.enable_x64(False):
        with pytest.warns(jaxbnn.DataWarning, match="74.3 and none lies above"):
            jaxbnn.fit(x[:600], y[:600], chains=2, draws=100).save(tmp_path / "fit")
        posterior, x, y = jaxbnn.load(tmp_path / "fit"), x[600:], y[600:]
        is_capped = posterior.sample_y(x) == 74.3
        chances = stats.norm.sf(74.3, 70.1 + 10 * x[:, 0], 2)
        assert abs(is_capped.mean(axis=(0, 1)) - chances).mean() < 0.03
        assert posterior.interval(x, of="y")[1].max() == 74.3 >= posterior.predict(x).max()
        assert posterior.noise.mean() == pytest.approx(2, rel=0.15)


def test_a_target_beyond_a_given_limit_is_refused():
    with pytest.raises(ValueError, match="1 at position 0, above the likelihood's ceiling"):
        Robust(ceiling=0).standardised(Scaling.identity(1), np.array([1.0, -2]))
    with pytest.raises(ValueError, match="ceiling"):
        Robust(floor=1, ceiling=0)
    with pytest.raises(ValueError, match="-2 at position 1, below the likelihood's floor"):
        Robust(floor=0).standardised(Scaling.identity(1), np.array([1.0, -2]))


def test_draws_in_pieces_give_what_all_at_once_do(monkeypatch):
    rng = np.random.default_rng(0)
    f, noise, y = rng.normal(size=(7, 5)), rng.uniform(1, 2, (7, 5)), rng.uniform(size=5)
    own = Predictive(Robust(0.0), f, noise, rng.normal(size=(Robust.shape_size, 7, 1)))
    whole = own.means(), own.log_densities(y)
    monkeypatch.setattr("jaxbnn.posterior.predictive.VALUES_IN_CACHE", 10)
    np.testing.assert_allclose((own.means(), own.log_densities(y)), whole)
