"""Each move on the mask leaves the prior, and the joint distribution with the data, as it is.

Thousands of (theta, y) are drawn exactly in NumPy and moved given y. Whatever a sound move does
to one of them, no statistic changes on average.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sparse_reference as reference
from hypothesis import example, given, settings
from hypothesis import strategies as st
from monte_carlo import STANDARD_ERRORS
from scipy import stats
from sparse_reference import Sample, Shape

from jaxbnn import Network
from jaxbnn.core.likelihood import Observed
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.models.weights import wiring
from jaxbnn.models.weights.moves import mask, output_layer, rescale, resize
from jaxbnn.models.weights.prior.base import WeightPrior
from jaxbnn.priors import Adaptive, Mixture, Relaxed, SpikeSlab

DRAWS, STEPS, FLIPS = 4000, 4, 12  # A flip costs little and changes little.
X = np.linspace(-1.5, 1.5, 5)[:, None]
# These models are so small that optimising their code takes longer than running it.
quick_jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
NOISES = {"prior": 1e4, "joint": 0.5}


class Case(NamedTuple):
    prior: WeightPrior
    shape: Shape
    draw: Callable


def case(prior, shape, draw, *arguments):
    return Case(prior, shape, lambda rng: draw(rng, DRAWS, shape, *arguments))


def adaptive_case(*arguments):
    shape = reference.adaptive_shape(arguments[0], *arguments[2:])
    return Case(Adaptive(*arguments), shape, lambda rng: reference.adaptive(rng, DRAWS, *arguments))


DEEP, CLIPPED = Shape(1, 2, 3), Shape(1, 1, 4, clip=1.5)
CASES = {
    "spike_slab": case(SpikeSlab(8, 2.0), DEEP, reference.spike_slab, 8, 2.0),
    "adaptive": adaptive_case(1, 7.0, 4, 6),
    "mixture": case(
        Mixture(0.35, 0.01, slab_scale=1.5), DEEP, reference.shrinkage, 0.35, 0.01, 1.5
    ),
    "relaxed": case(
        Relaxed(0.3, 0.01, bound=2.0), CLIPPED, reference.shrinkage, 0.3, 0.01, 2, True
    ),
    # Idle weights reach f through this spike, so redrawing them must often be refused.
    "wide_spike": case(
        Mixture(0.3, 0.4, slab_scale=2.0), CLIPPED, reference.shrinkage, 0.3, 0.4, 2
    ),
    "adaptive_squared": adaptive_case(2, 2.0, 3, 3),
}


def refresh_idle(key, prior, target, state, f):
    return target.prior, *mask.refresh_idle(key, target, state, f)


def flip(key, prior, target, state, f):
    variates = jax.tree.map(jnp.squeeze, mask.Variates.roll(key, target, 1))
    return target.prior, *mask.flip(target, state, f, variates)


def output(key, prior, target, state, f):
    state, flipped, _ = output_layer.step(key, target, state, flips=True)
    return target.prior, state, target.f(state.theta), flipped


def change_size(key, prior, target, state, f):
    new, components = resize.step(key, target.network, prior, state)
    return components, new, f, new.in_slab.sum() != state.in_slab.sum()


def change_scales(key, prior, target, state, f):
    def step(carry, key):
        return rescale.step(key, target.network, target.prior.bound, *carry)[:2], None

    first, *others = jax.random.split(key, 5)
    places = rescale.draw_places(first, target.network)
    (new, places), _ = jax.lax.scan(step, (state, places), jnp.stack(others))
    return target.prior, new, f, jnp.all(abs(places - 0.5) < 0.5001)


def compile_steps(move, name):
    """(networks, y, noise) -> the moved networks, their f and each step's acceptance."""
    prior, network = CASES[name].prior, Network(*CASES[name].shape)

    def chain(key, sample, y, noise):
        def target(sample):
            parts = prior.components()._replace(exists=sample.exists, slab_scale=sample.slab_scale)
            return mask.Target(network, parts, X, Observed(Normal(), y, noise))

        def step(carry, key):
            sample, f = carry
            parts, state, f, rate = move(key, prior, target(sample), mask.State(*sample[:2]), f)
            return (Sample(*state, parts.exists, parts.slab_scale), f), rate

        first = sample, target(sample).f(sample.theta)
        return jax.lax.scan(step, first, jax.random.split(key, FLIPS if move is flip else STEPS))

    # Under vmap, jaxlib's batched factorisations can deadlock a small CPU thread pool.
    @quick_jit
    def steps(sample, y, noise):
        keys = jax.random.split(jax.random.key(0), DRAWS)
        return jax.lax.map(lambda each: chain(*each, noise), (keys, sample, y))

    return steps


compiled_steps = cache(compile_steps)


class Outcome(NamedTuple):
    before: Sample
    after: Sample
    y: np.ndarray
    noise: float
    f: np.ndarray
    acceptance: float


def run(steps, name, noise):
    rng = np.random.default_rng(0)
    before = CASES[name].draw(rng)
    y = rng.normal(reference.apply(CASES[name].shape, before.theta, X), noise)
    (after, f), rates = jax.tree.map(np.asarray, steps(before, y, noise))
    return Outcome(before, after, y, noise, f, rates.mean())


def statistics(name, sample, y, noise):
    """Bounded summaries: a heavy tail would hide a shift."""
    shape, spike = CASES[name].shape, CASES[name].prior.components().spike_scale
    f = reference.apply(shape, sample.theta, X)
    misfit = np.mean((y - f) ** 2, axis=1) / noise**2
    found = {
        "slab count": sample.in_slab.sum(axis=1),
        "misfit": misfit / (1 + misfit),
        "agreement": np.tanh(f * y / noise).mean(axis=1),
        "mean of f": np.tanh(f).mean(axis=1),
        "size of f": np.tanh(abs(f)).mean(axis=1),
        "f varies": np.ptp(f, axis=1) > 0.1,
    }
    size = np.tanh(abs(sample.theta) / sample.slab_scale[:, None])
    for label, values in {
        "mask": sample.in_slab,
        "slab": size * sample.in_slab,
        "sign": np.sign(sample.theta) * sample.in_slab,
        "spike": np.tanh(abs(sample.theta) / (spike or 1)) * ~sample.in_slab,
    }.items():
        for layer, (weights, biases) in enumerate(reference.layers(shape, values)):
            found[f"{label} of weights {layer}"] = weights.sum(axis=(1, 2))
            found[f"{label} of biases {layer}"] = biases.sum(axis=1)
            found[f"{label} of first weight {layer}"] = weights[:, 0, 0]
    return {label: np.asarray(values, float) for label, values in found.items()}


def shifts(name, outcome):
    """The statistics whose mean moved by more than chance, with their z-scores."""
    old, new = (statistics(name, sample, outcome.y, outcome.noise) for sample in outcome[:2])
    # The constant covers float32 rounding in a statistic that the move keeps.
    scores = {
        label: np.mean(new[label] - old[label]) / (stats.sem(new[label] - old[label]) + 1e-6)
        for label in old
    }
    return {label: score for label, score in scores.items() if not abs(score) < STANDARD_ERRORS}


def assert_sound(name, outcome):
    prior, shape, _ = CASES[name]
    theta, in_slab, exists, slab_scale = outcome.after
    assert shifts(name, outcome) == {}
    np.testing.assert_allclose(outcome.f, reference.apply(shape, theta, X), rtol=1e-4, atol=1e-3)
    if not isinstance(prior, Mixture):
        assert np.all(abs(theta) <= slab_scale[:, None])
    if isinstance(prior, SpikeSlab | Adaptive):
        assert np.array_equal(theta != 0, in_slab) and np.all(exists[in_slab])
    if isinstance(prior, SpikeSlab):
        assert np.all(in_slab.sum(axis=1) == prior.nonzeros)
    if isinstance(prior, Adaptive):
        widths = prior.multiplier * np.round(slab_scale ** (1 / prior.multiplier))
        assert np.array_equal(in_slab.sum(axis=1), widths * shape.depth)
        for _, units in reference.layers(shape, exists)[:-1]:
            assert np.array_equal(units.sum(axis=1), widths)


def changed_masks(outcome):
    return np.any(outcome.before.in_slab != outcome.after.in_slab, axis=1).mean()


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
@pytest.mark.parametrize(
    ("move", "name"),
    [
        *(
            (move, name)
            for move in (refresh_idle, flip, output)
            for name in ("spike_slab", "adaptive", "mixture", "relaxed")
        ),
        (refresh_idle, "wide_spike"),
        (change_size, "adaptive"),
        (change_size, "adaptive_squared"),
    ],
)
def test_move_keeps_the_distribution(move, name, noise):
    outcome = run(compiled_steps(move, name), name, noise)

    assert_sound(name, outcome)
    assert outcome.acceptance > 0.05 and changed_masks(outcome) > 0.15


def test_rescaling_keeps_f_and_the_prior():
    outcome = run(compile_steps(change_scales, "adaptive"), "adaptive", NOISES["joint"])

    assert_sound("adaptive", outcome)
    before, after = (sample.theta[sample.in_slab] for sample in outcome[:2])
    assert outcome.acceptance == 1 and np.std(np.log(after / before)) > 0.3


def test_a_redraw_without_its_metropolis_test_is_caught():
    # Moving under a huge noise accepts everything.
    steps = compiled_steps(refresh_idle, "wide_spike")
    outcome = run(lambda sample, y, _: steps(sample, y, 1e4), "wide_spike", NOISES["joint"])

    assert "misfit" in shifts("wide_spike", outcome)


def test_a_flip_without_the_prior_odds_is_caught():
    def broken(key, prior, target, *state):
        return flip(key, prior, target._replace(prior=target.prior._replace(log_odds=0.0)), *state)

    outcome = run(compile_steps(broken, "relaxed"), "relaxed", NOISES["joint"])

    assert "slab count" in shifts("relaxed", outcome)


@settings(derandomize=True, deadline=None, max_examples=4, database=None)
@given(st.builds(Shape, st.integers(1, 3), st.integers(1, 4), st.integers(1, 4), st.none()))
@example(Shape(2, 0, 1))
def test_idle_and_connected_weights(shape):
    rng, network = np.random.default_rng(0), Network(*shape)
    size, x = (200, shape.size), rng.normal(size=(7, shape.inputs))
    in_slab = rng.random(size) < rng.random((200, 1))
    theta = in_slab * rng.normal(size=size)
    kinds = wiring.unheard, wiring.unfed, wiring.connected
    classify = quick_jit(jax.vmap(lambda in_slab: [kind(network, in_slab) for kind in kinds]))
    *idle_sets, connected = map(np.asarray, classify(in_slab))

    for kind, idle in enumerate(idle_sets):
        redrawn = np.where(idle, (rng.random(size) < 0.5) * rng.normal(size=size), theta)
        np.testing.assert_array_equal(*(reference.apply(shape, t, x) for t in (redrawn, theta)))
        np.testing.assert_array_equal(classify(redrawn != 0)[kind], idle)

    # With weights and inputs of 1, f counts the paths to the output.
    paths = partial(reference.apply, shape, x=np.ones((1, shape.inputs)))
    on_a_path = [paths(in_slab * (1 - cut)) < paths(1.0 * in_slab) for cut in np.eye(shape.size)]
    np.testing.assert_array_equal(connected, np.hstack(on_a_path))


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.integers(-1, 2), min_size=8, max_size=8), st.integers(0, 8))
def test_largest_takes_an_exact_count_despite_ties(scores, count):
    scores = np.array(scores, np.float32)
    chosen = np.asarray(jax.jit(wiring.largest)(scores, count))

    assert sorted(scores[chosen]) == sorted(scores)[8 - count :]


def test_choose_is_uniform_over_subsets():
    allowed = np.array([1, 0, 1, 1, 0, 1, 1], bool)
    keys = jax.random.split(jax.random.key(0), DRAWS)
    chosen = np.asarray(quick_jit(jax.vmap(lambda key: wiring.choose(key, allowed, 2)))(keys))
    found, counts = np.unique(chosen, axis=0, return_counts=True)

    assert len(found) == 10 and np.all(found.sum(axis=1) == 2) and not found[:, ~allowed].any()
    assert stats.chisquare(counts).pvalue > 1e-4
