"""The default fit of a table, as its user meets it."""

import warnings
from functools import cache, partial

import jax
import numpy as np
import pytest
from interrupted import assert_same, fit_in_pieces
from small_fit import rms

import jaxbnn
from jaxbnn.core.program import Record
from jaxbnn.engine.trace import Trace
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.priors import Hybrid
from jaxbnn.samplers import Alternating

ROWS, INPUTS = 500, 20
SHORT = {"chains": 2, "draws": 60}
PRIOR = Hybrid(most_inputs=15)  # Fewer ports than inputs, so the gates start from a screening.


def table(seed, rows=ROWS):
    """A wave, a jump in a corner, and a noise that grows fourfold along the first input."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, INPUTS))
    truth = 100 + 2 * np.sin(3 * x[:, 0]) + 3 * ((x[:, 7] > 0) & (x[:, 18] < 0.3))
    noise = 0.2 * 2 ** x[:, 0]
    return x, truth + noise * rng.normal(size=rows), truth, noise


def fit(x, y, **options):
    with warnings.catch_warnings(action="ignore", category=jaxbnn.SamplingWarning):
        return jaxbnn.fit(x, y, **{"prior": PRIOR} | SHORT | options)


@cache
def fitted():
    return fit(*table(0)[:2])


X, Y, TRUTH, NOISE = table(1, 1000)


def test_a_wave_and_a_jump_are_both_found():
    assert np.median(abs(fitted().predict(X) - TRUTH)) < 0.06
    assert rms(fitted().predict(X) - TRUTH) < 0.3  # A few rows fall on the jump's wrong side.
    assert not fitted().summary().dropped_chains


@pytest.mark.slow
def test_only_the_inputs_that_matter_are_included():
    inclusion = fit(*table(0)[:2], chains=4).inclusion()  # One chain can hold an idle gate open.
    assert np.flatnonzero(inclusion > 0.5).tolist() == [0, 7, 18]


def test_the_noise_follows_x_and_intervals_cover_on_both_sides():
    noise, is_quiet = fitted().sample_noise(X).mean(axis=(0, 1)), X[:, 0] < 0
    assert np.median(abs(np.log(noise / NOISE))) < 0.2  # An even noise would give 0.35.
    low, high = fitted().interval(X, of="y")
    is_covered = (low < Y) & (high > Y)
    assert is_covered[~is_quiet].mean() == pytest.approx(0.9, abs=0.07)
    # So short a fit is unsure of f by about the quiet side's noise, and errs wide there.
    assert 0.85 < is_covered[is_quiet].mean() < 0.99


def test_each_draw_is_one_relu_network():
    posterior, (x, y, *_) = fitted(), table(0)
    outputs = posterior.network.apply(posterior.theta[1, -1], (X - x.mean(axis=0)) / x.std(axis=0))
    expected = posterior.sample(X)[1, -1]
    np.testing.assert_allclose(y.mean() + y.std() * np.float64(outputs), expected, atol=0.01)


def test_networks_too_large_to_write_out_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("jaxbnn.core.draws.LARGEST_THETA", 1000)
    fitted().save(tmp_path / "fit")
    with pytest.raises(ValueError, match="Use sample"):
        _ = jaxbnn.load(tmp_path / "fit").theta


def test_a_saved_posterior_gives_the_same_answers(tmp_path):
    fitted().save(tmp_path / "fit")
    loaded = jaxbnn.load(tmp_path / "fit")
    np.testing.assert_array_equal(loaded.log_density(X, Y), fitted().log_density(X, Y))
    np.testing.assert_array_equal(loaded.inclusion(), fitted().inclusion())


def test_draws_depend_neither_on_the_order_of_rows_nor_on_their_company():
    x, y, *_ = table(0)
    reversed_fit = fit(x[::-1], y[::-1])
    np.testing.assert_allclose(reversed_fit.sample(X[5:8]), fitted().sample(X)[..., 5:8], 1e-12)


@pytest.mark.parametrize("kind", ["noiseless", "constant", "pure noise", "outlier"])
def test_awkward_targets_give_sound_fits(kind):
    x, y, truth, _ = table(0)
    y, expected, tolerance = {
        "noiseless": (x[:, 0], X[:, 0], 0.01),
        "constant": (np.full(ROWS, 7.0), 7, 1e-5),
        "pure noise": (y - truth, 0, 0.05),
        "outlier": (y + 30 * (np.arange(ROWS) == 0), TRUTH, 0.3),
    }[kind]
    posterior = fit(x, y)
    assert np.median(abs(posterior.predict(X) - expected)) < tolerance
    assert not posterior.summary().dropped_chains
    if kind == "pure noise":
        # The prior opens 2 ± 1.4 gates, and each of the two chains is worth at least one draw.
        assert posterior.inclusion().sum() < 2 + 3 * 1.4 / np.sqrt(2)


def test_the_recorded_noise_is_that_of_the_draws_when_early_rounds_are_undone():
    x, y, *_ = table(0)
    posterior = fit(1000 * x, y - 100, standardize=False, warmup=20, draws=10)
    residuals = posterior.sample(1000 * x) - (y - 100)
    assert rms(residuals) == pytest.approx(rms(posterior.noise), rel=0.5)


@pytest.mark.parametrize(("has_mixed", "sweeps"), [(True, 10), (False, 20)])
def test_a_run_lengthens_until_it_has_mixed(monkeypatch, has_mixed, sweeps):
    thinned, seen = Trace.thinned, []
    monkeypatch.setattr("jaxbnn.engine.loop.has_mixed", lambda values: has_mixed)
    monkeypatch.setattr(Trace, "thinned", lambda *a: seen.append(a[0].kept) or thinned(*a))
    assert fit(*table(0)[:2], warmup=0, draws=10).noise.shape[1] == 10
    assert sum(chunk.noise.shape[1] for chunk in seen[-1]) == sweeps


@pytest.mark.parametrize(("made", "expected"), [(4, [0, 1, 2, 3]), (8, [2, 4, 5, 7])])
def test_a_lengthened_run_is_thinned_after_its_first_quarter(made, expected):
    sweeps = np.arange(made)[None]
    trace = Trace(None, made, [Record(sweeps, sweeps, sweeps, {})])
    assert trace.thinned(made, 4).noise.tolist() == [expected]


def test_the_prior_draws_networks():
    prior, key = Hybrid(width=4, corners=16), jax.random.key(1)
    network = jaxbnn.Network(2, depth=3, width=3 + 3 * 16 + 2 + 2 * 4)  # Dense, faces and trend.
    assert np.ptp(network.apply(prior.sample(key, network), (X[:, :2] + 1) / 2)) > 0
    with pytest.raises(ValueError, match="depth 3 and width at least"):
        prior.sample(key, jaxbnn.Network(2, depth=2))


@pytest.mark.parametrize(
    ("inputs", "options", "expected"),
    [
        (2, {}, "hybrid"),
        (2, {"prior": " Auto", "noise": 1.0}, "hybrid"),
        (1, {}, "atoms"),
        (1, {"batch_size": 32}, "hybrid"),
        (1, {"sampler": Alternating()}, "hybrid"),
        (2, {"sampler": "reversible_jump"}, "atoms"),
        (2, {"sampler": "nuts"}, "mixture"),
        (2, {"network": jaxbnn.Network(2)}, "mixture"),
    ],
)
def test_auto_takes_the_prior_that_suits_the_other_options(inputs, options, expected):
    assert describe_fit(500, inputs, **options)["prior"]["name"] == expected


@pytest.mark.parametrize(
    ("rows", "requested", "used"), [(7000, 999, 999), (70000, 999, 512), (70000, 256, 256)]
)
def test_no_batch_size_blows_a_long_table_up(rows, requested, used):
    assert describe_fit(rows, 2, batch_size=requested)["batch_size"] == used


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Hybrid(depth=1), "depth must be"),
        (lambda: Hybrid(corners=10**6), "corners must be"),
        (lambda: Hybrid(noise_variation=0.5), "noise_variation"),
        (lambda: Alternating(most_rounds=0), "most_rounds must be"),
        (lambda: describe_fit(9, 2, prior="hybrid", sampler="sghmc"), "auto, alternating"),
        (lambda: describe_fit(9, 2, prior="hybrid", network=jaxbnn.Network(2)), "its own network"),
    ],
)
def test_bad_options_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("rows", "pilot_rows"), [(65536, None), (65537, 16384)])
def test_only_very_long_tables_have_a_pilot(rows, pilot_rows):
    assert describe_fit(rows, 2)["sampler"].get("pilot_rows") == pilot_rows


@pytest.mark.slow
def test_a_pilot_hands_its_fit_to_the_whole_table(tmp_path):
    x, y, truth, _ = table(0, 2000)
    options = {"prior": Hybrid(width=8, depth=2, corners=16), "warmup": 20, "draws": 10}
    sampler = Alternating(pilot_rows=512, passes=1, most_rounds=1)
    piloted = partial(fit, x[:, [0, 7, 18]], y, sampler=sampler, chains=8, **options)
    posterior = piloted()
    # A random start errs by 1.9, and the corners alone must hold the jump.
    assert np.median(abs(posterior.sample_start(x[:, [0, 7, 18]]) - truth)) < 0.15
    assert np.median(abs(posterior.predict(x[:, [0, 7, 18]]) - truth)) < 0.05
    assert_same(fit_in_pieces(piloted, tmp_path)[0], posterior)


def test_a_resumed_fit_is_the_uninterrupted_one(tmp_path):
    resumed, launches = fit_in_pieces(partial(fit, *table(0)[:2]), tmp_path)
    assert launches > 4
    assert_same(resumed, fitted())
