"""The effects of many levels: their Gibbs steps against quadrature, and fits that use them."""

import pickle
import warnings
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interrupted import fit_in_pieces
from lowering import assert_lowers
from monte_carlo import STANDARD_ERRORS, moments
from scipy import special
from small_fit import rms

import jaxbnn
from jaxbnn.core.data import Data
from jaxbnn.fitting.problem import Problem
from jaxbnn.fitting.refit import refit
from jaxbnn.models.hybrid import prior, warmup
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.levels import Levels
from jaxbnn.models.hybrid.moves import levels
from jaxbnn.models.hybrid.program import HybridProgram
from jaxbnn.models.hybrid.state import HybridDensity
from jaxbnn.report.effects import effects
from jaxbnn.tables.training import read_training

pytestmark = pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning")

# Two columns. The last slot of each has no row.
SLOTS = np.array([[0, 0, 0, 1, 1, 2, 2, 3], [5, 6, 7, 5, 6, 5, 7, 6]]).T
OWNERS = np.repeat([0, 1], [5, 4])
# Two values an input leave the trend one scale. The first input is constant within levels.
INPUTS = np.array([[1.0, 1, 1, -1, -1, 1, 1, -1], [1, -1, 1, -1, 1, -1, 1, 1]]).T
TARGETS = np.array([2.5, 1.9, 2.8, -0.6, 0.1, 0.9, 1.5, 1.2])
PRECISIONS = np.array([4, 9, 2, 5, 12, 3, 0, 6.0])
DATA = Data(INPUTS, TARGETS, 1.0, slots=SLOTS, owners=OWNERS)


def program(pieces):
    density = HybridDensity(Dense(2, 2, 2, 0.0), 8, False, pieces=pieces)
    return HybridProgram(density, 16, 1, 1, 1, 8, step_scale=1.0, most_rounds=1)


def by_quadrature(slopes):
    """Posterior means of the columns' log scales, and of f, of the effects and of their squares."""
    edges = np.linspace(*np.log(prior.TREND_SCALES), 31)
    grid = np.stack(np.meshgrid(*[(edges[1:] + edges[:-1]) / 2] * 3), axis=-1).reshape(-1, 3)
    design = np.column_stack([np.eye(9)[SLOTS].sum(axis=1), slopes, np.ones(8)])
    logs = np.column_stack([grid[:, [*OWNERS, *[2] * slopes.shape[1]]], 0 * grid[:, 0]])
    logs[:, -1] = np.log(prior.CONSTANT_SCALE)
    precision = design.T * PRECISIONS @ design + np.exp(-2 * logs)[:, None] * np.eye(len(logs.T))
    covariance, pulls = np.linalg.inv(precision), design.T @ (PRECISIONS * TARGETS)
    evidence = 0.5 * (pulls @ covariance @ pulls - np.linalg.slogdet(precision)[1]) - logs.sum(1)
    read = np.vstack([design, np.eye(len(logs.T))[:9]])
    means, variances = covariance @ pulls @ read.T, np.sum(read @ covariance * read, axis=-1)
    return special.softmax(evidence) @ np.hstack([grid[:, :2], means, means**2 + variances])


@pytest.mark.known_answer
@pytest.mark.parametrize(("pieces", "is_sound"), [(1, True), (0, True), (1, False)])
def test_the_steps_match_quadrature_unless_the_wrong_column_comes_first(
    pieces, is_sound, monkeypatch
):
    if not is_sound:
        sound = levels.step
        monkeypatch.setattr(levels, "step", lambda u, first, *rest: sound(u, first + 1, *rest))
    own = program(pieces)
    data, precisions = own.prepare(DATA), np.pad(PRECISIONS, (0, 8))

    def step(position, varied):
        key, phase = varied
        u = own._variates(key, data)
        new = own._move_additive(u, position, (data.y, precisions), data, phase)
        values = jnp.append(new.f[:8], new.levels.effects[:9])
        return new, jnp.hstack([new.levels.log_scales, values, values**2])

    first = warmup.blank(own.density, jnp.zeros(own.density.dense.size, jnp.float32), data)
    varied = (
        jax.random.split(jax.random.key(0), 60_000),
        warmup.schedule(0, 0, 0, np.arange(60_000)),
    )
    found = moments(np.asarray(jax.lax.scan(step, first, varied)[1])[None, 200:])
    slopes = data.basis.values[data.basis.kinds == 0, :8].T if pieces else np.empty((8, 0))
    shifts = (found.mean - by_quadrature(np.float64(slopes))) / found.mean_error
    assert np.all(abs(shifts) < STANDARD_ERRORS) == is_sound, shifts
    assert found.mean_error[:2].max() < 0.15  # The log scales range over 8.


@settings(deadline=None, derandomize=True, max_examples=10)
@given(st.lists(st.integers(0, 8), min_size=20, max_size=20))
def test_sums_by_slot_are_those_of_a_count(codes):
    slots, terms = np.column_stack([codes, 9 + np.arange(20) // 19]), np.arange(40.0).reshape(2, 20)
    data = DATA._replace(slots=slots, owners=np.repeat([0, 1], [9, 3]))
    own = jax.device_put(Levels.of(data, 0))
    for column in 0, 1:
        expected = [np.bincount(slots[:, column], term, len(own.owners)) for term in terms]
        np.testing.assert_array_equal(own.sums(column, terms), expected)


@pytest.mark.parametrize("weight", [1, 2])
def test_a_column_that_names_the_rows_gets_no_effects(weight):
    rows = np.arange(200)
    x = pd.DataFrame({"name": rows, "shop": rows % 40}).astype("category")
    encoding, training, _ = read_training(x, np.sin(rows), np.full(200, weight))
    sizes = prior.Hybrid().with_levels(Problem.of(encoding, training).level_counts())[1]
    assert sizes == (0, 41)
    (note,) = encoding.with_effects(sizes).merged_levels()
    assert "'name' has 200 categories" in note


SHOPS, NOISE = 300, 0.5
EFFECTS, SIZES = np.random.default_rng(0).normal(size=(2, 2 * SHOPS))
fit = partial(jaxbnn.fit, chains=2, draws=100)


def sales(seed, rows, first=0):
    rng = np.random.default_rng(seed)
    shop = first + (SHOPS * rng.uniform(size=rows) ** 2).astype(int)
    x = pd.DataFrame({"shop": [f"shop {own}" for own in shop], "size": SIZES[shop]})
    x = x.assign(
        price=rng.normal(size=rows), till=[f"t{own}" for own in rng.integers(50, size=rows)]
    )
    truth = (EFFECTS[shop] + x["size"] + np.sin(2 * x["price"])).to_numpy()
    return x, truth + NOISE * rng.normal(size=rows), truth


X, Y, _ = sales(1, 1500)
NEW, NEW_Y, TRUTH = sales(2, 1000)


@cache
def posterior():
    with warnings.catch_warnings(action="error", category=jaxbnn.DataWarning):
        return fit(X, Y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column 'shop' has 'shop")
class TestFits:
    def test_levels_are_found_almost_as_well_as_if_all_else_were_known(self):
        by_shop = (Y - X["size"] - np.sin(2 * X["price"])).groupby(X["shop"])
        best = NEW["shop"].map(by_shop.sum() / (by_shop.size() + NOISE**2)).fillna(0)
        best += NEW["size"] + np.sin(2 * NEW["price"])
        assert rms(posterior().predict(NEW) - TRUTH) < 1.3 * rms(best - TRUTH)
        assert (posterior().inclusion() > 0.5).tolist() == [True, True, True, False]

    @pytest.mark.parametrize("first", [0, SHOPS])
    def test_bands_hold_for_seen_and_unseen_levels(self, first):
        x, _, truth = sales(3, 3000, first)
        low, high = posterior().interval(x, 0.9)
        is_held = pd.Series((low < truth) & (truth < high)).groupby(x["shop"]).mean()
        assert is_held.mean() == pytest.approx(0.9, abs=0.06)

    def test_a_shared_posterior_predicts_alike_and_names_no_rare_level(self):
        content, rare = pickle.dumps(posterior()), X["shop"].value_counts().index[-1]
        assert rare.encode() not in content
        np.testing.assert_array_equal(pickle.loads(content).sample(NEW), posterior().sample(NEW))

    def test_a_shared_posterior_shows_the_effects_of_named_levels_alone(self):
        shared = pickle.loads(pickle.dumps(posterior()))
        codes = np.zeros((30, 4))
        codes[:, 0] = np.repeat([0, 1, 100], 10)
        (found,) = effects(shared, codes, 0)
        assert list(found.values) == shared.encoding.columns[0].levels[:2]

    def test_the_pure_function_has_the_effects(self):
        found = jax.jit(posterior().as_function())(posterior().encoding.read(NEW)[0])
        np.testing.assert_allclose(found, posterior().sample(NEW), atol=1e-4)

    def test_a_fit_resumes_whatever_the_order_of_its_rows(self, tmp_path):
        resumed, launches = fit_in_pieces(partial(fit, X[::-1], Y[::-1]), tmp_path)
        assert launches > 1
        np.testing.assert_allclose(resumed.sample(NEW), posterior().sample(NEW), atol=1e-12)

    def test_a_continued_fit_begins_with_the_effects(self):
        x, y = pd.concat([X, NEW[:30]]), np.r_[Y, NEW_Y[:30]]
        begun = fit(x, y, start=posterior(), draws=1).sample_start(X)
        assert rms(begun - posterior().sample(X)[:, -1]) < NOISE / 2

    def test_a_level_whose_rows_are_left_out_is_like_an_unseen_one(self):
        is_left = (X["shop"] == "shop 90").to_numpy()
        spreads = [
            own.sample(X[is_left]).std() for own in (posterior(), refit(posterior(), ~is_left))
        ]
        assert spreads[1] > 0.8 and spreads[1] > spreads[0]

    def test_classes_have_effects_too(self):
        chances = special.expit(2 * TRUTH)
        labels = np.random.default_rng(0).uniform(size=len(Y)) < special.expit(
            2 * sales(1, 1500)[2]
        )
        with pytest.warns(jaxbnn.DataWarning, match="commonest 31 are told apart"):
            merged = fit(X, labels, prior=jaxbnn.priors.Hybrid(levels=0))
        errors = [rms(own.predict(NEW) - chances) for own in (fit(X, labels), merged)]
        assert errors[0] < 0.9 * errors[1]

    def test_a_pilot_hands_its_effects_over(self):
        sampler = jaxbnn.samplers.Alternating(pilot_rows=512, most_rounds=1)
        found = fit(X, Y, sampler=sampler, prior=jaxbnn.priors.Hybrid(pieces=0))
        assert rms(found.sample_start(X) - Y) < 1.3
        assert rms(found.predict(NEW) - TRUTH) < 1.15 * rms(posterior().predict(NEW) - TRUTH)


@pytest.mark.slow
def test_a_sweep_lowers_for_accelerators():
    assert_lowers(program(1), DATA)
