"""The accelerator's way with rows, branches and draws gives what the CPU's does."""

from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbnn import Network, fit, load
from jaxbnn.core import devices, together
from jaxbnn.core.rows import gradient_of_sum, map_rows, sum_rows
from jaxbnn.engine import processes
from jaxbnn.engine.loop import Engine
from jaxbnn.fitting import continuation
from jaxbnn.fitting.fit import default_settings
from jaxbnn.fitting.refit import refit
from jaxbnn.models.hybrid.data import row_padding
from jaxbnn.models.weights.draws import WeightDraws
from jaxbnn.priors import Hybrid
from jaxbnn.samplers import Alternating
from jaxbnn.tables.training import read_training


@pytest.mark.parametrize("rows", [700, 2049, 9001])
def test_passes_count_every_row_once(rows, monkeypatch):
    monkeypatch.setattr(devices, "working_bytes", lambda: 2 * 4096 * together.BYTES_A_ROW)
    x = jnp.asarray(np.random.default_rng(0).integers(0, 9, (3, rows)))

    def passes(factor):
        assert together.rows_at_once() == 4096
        total = sum_rows(lambda is_counted, own: factor * own @ is_counted, x)
        return total, map_rows(lambda own: factor * own.sum(axis=0), x)

    totals, by_row = together.each(passes, jnp.array([1, 2]), vectorise=True)
    np.testing.assert_array_equal(totals, np.outer([1, 2], x.sum(axis=1)))
    np.testing.assert_array_equal(by_row, np.outer([1, 2], x.sum(axis=0)))


@pytest.mark.parametrize("rows", [128, 200, 384])
def test_a_gradient_in_blocks_is_that_of_all_rows(rows):
    rng = np.random.default_rng(0)
    x, y, weights = (rng.normal(size=shape) for shape in [(3, rows), rows, (2, 3)])

    def gradient(own):
        return gradient_of_sum(lambda w, x, y: jnp.sum((w @ x - y) ** 2) / 2, own, x, y)

    found = together.each(gradient, jnp.asarray(weights), vectorise=True)
    np.testing.assert_allclose(found, (weights @ x - y) @ x.T, atol=1e-3)


def test_a_rare_branch_runs_only_when_some_chain_takes_it():
    calls = []

    def rare(value):
        jax.debug.callback(lambda: calls.append(1))
        return -value

    @jax.jit
    def run(values):
        return together.each(lambda v: together.branch(v > 5, rare, jnp.sqrt, v), values, True)

    assert (run(jnp.array([1.0, 4.0])).tolist(), calls) == ([1, 2], [])
    assert run(jnp.array([9.0, 4.0])).tolist() == [-9, 2] and calls


def test_each_chain_repeats_as_often_as_it_asks():
    def run(count):
        return together.repeat(count, lambda at, own: own.at[at].add(1), jnp.zeros(4))

    found = together.each(run, jnp.array([0, 3, 1]), vectorise=True)
    np.testing.assert_array_equal(found, np.arange(4) < np.c_[[0, 3, 1]])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning")
def test_a_hybrid_moves_between_an_accelerator_and_a_cpu_as_it_began(tmp_path, monkeypatch):
    """Stacked layers and written-out slots change only the rounding."""
    x = np.random.default_rng(0).normal(size=(300, 9))
    y, sampler = np.sin(x[:, 0]) + x[:, 1] / 9, Alternating(most_rounds=1, step_scale=0.2)
    prior = Hybrid(width=8, corners=16)  # The first layer is the widest.

    def fit_on(is_accelerator, **options):
        monkeypatch.setattr(devices, "should_vectorise", lambda: is_accelerator)
        return fit(x, y, prior=prior, sampler=sampler, chains=2, warmup=0, **options)

    fit_on(True, checkpoint=tmp_path, draws=1)
    moved, stayed = fit_on(False, checkpoint=tmp_path, draws=3), fit_on(True, draws=3)
    assert stayed.summary().statistics["undone_rounds"] == 0
    assert moved.settings["batch_size"] == stayed.settings["batch_size"] == 384
    np.testing.assert_allclose(moved.sample(x), stayed.sample(x), atol=2e-3)
    assert abs(np.diff(stayed.sample(x), axis=1)).mean() > 0.02


class Reached(Exception):
    pass


def test_an_accelerators_sizes_last_through_a_checkpoint_and_a_refit(tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=(600, 2))
    start = load(Path(__file__).parents[1] / "stored" / "posterior-2-hybrid.safetensors")

    def run(engine, program, *given, **options):
        if engine.checkpoint:
            engine.checkpoint._record.write(tmp_path)
        raise Reached(program.batch_size, program.gradients, program.continues)

    def sizes(is_accelerator, function, *given, **options):
        monkeypatch.setattr(devices, "should_vectorise", lambda: is_accelerator)
        with pytest.raises(Reached) as reached:
            function(*given, **options)
        return reached.value.args

    monkeypatch.setattr(Engine, "run", run)
    monkeypatch.setattr(continuation, "check", lambda *_: None)
    monkeypatch.setattr(continuation, "_obstacle", lambda *_: None)
    monkeypatch.setattr(continuation, "related", lambda *_: None)
    monkeypatch.setattr("jaxbnn.models.hybrid.model.origins", lambda *_: None)
    for is_accelerator in (True, False):
        found = sizes(is_accelerator, fit, x, x[:, 0], start=start, checkpoint=tmp_path)
        assert found == (640, 36, True)
    encoding, rows, _ = read_training(x, x[:, 0])
    earlier = SimpleNamespace(
        settings=default_settings(600, 2, for_accelerator=True).describe() | {"seed": 0},
        training_rows=lambda: rows,
        encoding=encoding,
        likelihood="normal",
    )
    assert sizes(False, refit, earlier, np.arange(600) < 480) == (512, 36, False)


def test_processes_with_unequal_devices_are_told_the_cure(monkeypatch):
    held = [SimpleNamespace(process_index=index) for index in (0, 0, 1, 1, 1)]
    monkeypatch.setattr(processes, "available_devices", lambda: held)
    with pytest.raises(ValueError, match="JAX_NUM_CPU_DEVICES=2"):
        processes.gather(0)


@given(st.integers(2, 10**8))
def test_an_accelerator_takes_fewer_and_larger_batches_with_little_padding(rows):
    on_cpu, own = (default_settings(rows, 5, for_accelerator=one) for one in (False, True))
    assert own.batch_size >= on_cpu.batch_size
    assert 0 < own.sampler.gradients <= on_cpu.sampler.gradients
    assert row_padding(rows, own.batch_size) < max(128, rows / 6)


@pytest.mark.parametrize(("memory", "groups"), [(1e9, 1), (3e5, 4)])
def test_draws_in_groups_are_those_in_turn(memory, groups, monkeypatch):
    rng, network = np.random.default_rng(0), Network(2, 1, 4)
    theta, x = rng.normal(size=(3, 5, network.size)).astype(np.float32), rng.normal(size=(1100, 2))
    monkeypatch.setattr(devices, "should_vectorise", lambda: False)
    in_turn = WeightDraws(network, theta).evaluate(x).f
    monkeypatch.setattr(devices, "should_vectorise", lambda: True)
    monkeypatch.setattr(devices, "working_bytes", lambda: memory)
    draws = WeightDraws(network, theta)
    assert len(draws.groups.groups) == groups
    np.testing.assert_allclose(draws.evaluate(x).f, in_turn, atol=1e-5)


COMPILED = """
%inner (p: f32[]) -> f32[] {
  %p = f32[] parameter(0)
  %a = f32[] fusion(%p), kind=kLoop
  ROOT %b = f32[] custom-call(%a)
}

%test (p: f32[]) -> pred[] {
  ROOT %c = pred[] fusion(%p), kind=kLoop
}

ENTRY %main (p: f32[]) -> f32[] {
  %d = f32[] while(%p), condition=%test, body=%inner, backend_config={"known_trip_count":{"n":"50"}}
  %e = f32[] while(%d), condition=%test, body=%inner, metadata={op_name="jit(f)/vmap(flips)/while"}
  ROOT %f = f32[] conditional(%e), branch_computations={%inner, %test}
}
"""


def test_kernels_are_counted_through_loops_and_branches(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    count = import_module("accelerator_parts.kernel_count").count_kernels
    assert (count(COMPILED, {}), count(COMPILED, {"flips": 10})) == (104, 131)


def test_a_sum_over_thousands_of_equal_blocks_keeps_its_digits(monkeypatch):
    monkeypatch.setattr("jaxbnn.core.rows.ROWS_AT_ONCE", 1)
    values = jnp.full(20_000, 0.1)
    total = jax.jit(lambda own: sum_rows(jnp.dot, own, axis=0))(values)
    assert float(total) == pytest.approx(2000, rel=3e-7)
