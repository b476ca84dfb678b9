"""Failed chains are reported and left out, and sound ones are left alone."""

import jax
import numpy as np
import pytest
from scipy import signal
from small_fit import NETWORK, NOISE, ROWS, TRUTH, X, Y, faults, fit, healthy, rms

import jaxbnn
from jaxbnn.engine import chains as chains_module
from jaxbnn.mcmc import health, lazy
from jaxbnn.models.hybrid.model import HybridModel
from jaxbnn.models.weights.model import WeightModel
from jaxbnn.models.weights.program.langevin import LangevinProgram
from jaxbnn.posterior import diagnostics
from jaxbnn.samplers import CoinSGHMC

RECKLESS = CoinSGHMC(step_scale=50)


def test_a_step_far_too_long_raises():
    with pytest.raises(jaxbnn.SamplingError, match=r"Every chain diverged.*step_scale"):
        fit(sampler=RECKLESS, warmup=0)


def test_warm_up_undoes_divergence_and_shortens_the_step():
    posterior = fit(sampler=RECKLESS, draws=20)
    assert posterior.summary().statistics["step_size"] < 1
    assert rms(posterior.predict(X) - TRUTH) < NOISE


def spoil_before_sampling(monkeypatch, spoil):
    """Let `spoil` edit the chains' real state between the warm-up and the first draw."""
    compile_chunk, pending = chains_module.compile_chunk, [spoil]

    def compile_spoiling(program, step, *placement):
        chunk = compile_chunk(program, step, *placement)

        def spoiling(keys, chains, *rest):
            if step is LangevinProgram.move and pending:
                edited = jax.tree.map(np.array, chains)
                pending.pop()(edited)
                chains = jax.device_put(edited, keys.sharding)
            return chunk(keys, chains, *rest)

        spoiling.lower = chunk.lower
        return spoiling

    monkeypatch.setattr(chains_module, "compile_chunk", compile_spoiling)


def test_failed_chains_are_named_and_left_out(monkeypatch):
    def spoil(chains):
        chains.state.position[0, 0] = np.inf
        chains.state.momentum[2] *= 30
        chains.state.position[3, NETWORK.size - 1] += 3  # The output's bias.
        chains.tuning.step_size[2:] = 0  # So that each shows one symptom, and keeps it.
        chains.error[3] = np.inf  # Or its first move would count as a burst.

    expected = fit(warmup=0)
    spoil_before_sampling(monkeypatch, spoil)
    with pytest.warns(jaxbnn.SamplingWarning) as caught:
        posterior = jaxbnn.fit(X, Y, network=NETWORK, warmup=0)

    assert tuple(str(warning.message) for warning in caught) == posterior.summary().warnings
    starts = ["Chain 0 diverged", "Chain 2 overheated", "Chain 3 lost the fit"]
    for text, start in zip(faults(posterior), starts, strict=True):
        assert text.startswith(start) and text.endswith("was left out.")
    assert posterior.summary().dropped_chains == (0, 2, 3)
    np.testing.assert_array_equal(posterior.theta, expected.theta[[1]])
    np.testing.assert_array_equal(posterior.noise, expected.noise[[1]])
    np.testing.assert_array_equal(posterior.sample_start(X), expected.sample_start(X)[[1]])


def test_with_no_sound_chain_the_finite_ones_come_back_with_a_warning(monkeypatch):
    def spoil(chains):
        chains.state.position[:, NETWORK.size - 1] += 3
        chains.state.position[1, NETWORK.size] = np.inf  # The noise, which residuals never see.
        chains.tuning.step_size[:], chains.error[:] = 0, np.inf

    spoil_before_sampling(monkeypatch, spoil)
    summary = fit(warmup=0).summary()
    assert summary.dropped_chains == (1,)
    assert any("do not trust this posterior" in text for text in summary.warnings)


def test_a_learned_noise_that_falls_after_tuning_does_not_end_in_divergence(monkeypatch):
    def spoil(chains):  # As if the noise had been 20 times larger when they were tuned.
        chains.tuning.noise[:] *= 20
        chains.tuning.precision[:] /= 20**2

    spoil_before_sampling(monkeypatch, spoil)
    assert faults(fit(warmup=0)) == []


def test_bursts_are_undone_until_the_step_is_stable(monkeypatch):
    def spoil(chains):  # As if the curvature had grown since they were tuned.
        chains.tuning.step_size[:] *= 4

    spoil_before_sampling(monkeypatch, spoil)
    posterior = fit(warmup=0)
    assert 0 < posterior.summary().statistics["undone_rounds"] < 0.05
    assert posterior.noise.max() < 3 * NOISE


def test_a_healthy_fit_raises_no_alarm():
    summary = healthy().summary()
    assert summary.warnings == summary.dropped_chains == ()
    assert summary.statistics["temperature"] == pytest.approx(1, abs=0.05)
    assert summary.statistics["undone_rounds"] < 0.01
    assert summary.noise == pytest.approx(NOISE, rel=0.2)
    assert str(summary).endswith("No warnings.")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("case", ["no signal", "outlier", "heavy tails"])
def test_awkward_data_lose_no_chain(case, seed):
    rng = np.random.default_rng(seed)
    # Each input occurs four times, so that no network can pass through an outlier.
    rows = np.arange(ROWS) // 4
    y = {
        "no signal": rng.normal(size=ROWS),
        "outlier": TRUTH[rows] + 0.02 * rng.normal(size=ROWS) + 5 * (np.arange(ROWS) == seed),
        "heavy tails": TRUTH[rows] + 0.05 * rng.standard_t(1.5, size=ROWS),
    }[case]
    posterior = fit(X[rows], y, seed=seed)
    assert faults(posterior) == []
    assert posterior.summary().ess > 20  # Nor did the warm-up shrink the step to nothing.


def test_a_few_momenta_are_not_called_hot_by_chance():
    temperatures = np.random.default_rng(0).chisquare(2, (1000, 8)) / 2
    assert np.mean(temperatures.mean(axis=1) > health.HOTTEST) > 0.05
    assert not any(health.chain_fault(np.ones(8), t, 1.0, ROWS, weights=2) for t in temperatures)
    assert "overheated" in health.chain_fault(np.ones(8), np.full(8, 1.6), 1.0, ROWS, weights=999)


WHITE = np.random.default_rng(0).normal(size=(4, 200, 128)).astype(np.float32)


@pytest.mark.parametrize(
    ("values", "statistics", "message"),
    [
        (WHITE + np.float32([0, 0, 0, 3])[:, None, None], {}, "have not mixed"),
        (0 * WHITE, {}, "the same in every draw"),
        (WHITE[:, :4], {}, "Too few draws"),
        (WHITE, {"mask_turnover": 0.0}, "No weight crossed"),
        (WHITE, {"N_turnover": 0.01}, "N changed at only 1.0%"),
        (WHITE, {"global_scale": WHITE[..., 0] + np.c_[[5, 5, 5, 8]]}, "global scale has not"),
        (WHITE, {"energy_error": 190.0}, "energy varied 190 times"),
        (WHITE, {"divergences": 0.05}, "5% of NUTS trajectories diverged"),
    ],
)
def test_mixing_warnings(values, statistics, message):
    diagnose = (HybridModel if "ports_full" in statistics else WeightModel)().diagnose
    (warning,) = diagnostics.summarise(
        values, np.ones(1), statistics, [], [], "posterior", diagnose
    ).warnings
    assert message in warning


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("inputs", [3, 4])
def test_chains_that_never_move_have_an_infinite_rhat(inputs):
    values = np.zeros((4, 20, inputs)) + np.arange(4)[:, None, None]
    summary = diagnostics.summarise(values, np.ones(1), {}, [], [])
    assert summary.rhat == summary.worst_rhat == np.inf
    assert "not mixed (R-hat inf," in str(summary)


def test_independent_draws_read_as_such_even_where_f_is_clipped():
    values = np.where(np.arange(128) < 100, 1, WHITE)
    summary = diagnostics.summarise(
        values,
        np.ones(1),
        {"global_scale": 5 + WHITE[..., 0]},
        [],
        [],
        "posterior",
        WeightModel().diagnose,
    )
    assert summary.rhat == pytest.approx(1, abs=0.01)
    assert summary.ess == pytest.approx(800, rel=0.15)
    assert summary.warnings == ()


@pytest.mark.parametrize("persistence", [0, 0.7, 0.99])
def test_mixing_figures_are_those_of_blackjax(persistence):
    values = signal.lfilter([1], [1, -persistence], WHITE, axis=1)
    values *= np.c_[[1, 1, 1, 1.5]][..., None]  # Only the tails' R-hat sees this.
    summary, blackjax = diagnostics.summarise(values, np.ones(1), {}, [], []), lazy.blackjax()
    rhat, ess = jax.jit(lambda own: (blackjax.rhat(own), blackjax.ess_bulk(own)))(values)
    assert summary.rhat == pytest.approx(np.median(rhat), abs=1e-3)
    assert summary.ess == pytest.approx(np.median(ess), rel=0.05)
