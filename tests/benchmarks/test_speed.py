"""The speed benchmark's bookkeeping, and that its peers sample the posterior that it says."""

import inspect
from argparse import Namespace
from importlib import import_module
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture
def part(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return lambda name: import_module(f"speed_parts.{name}")


def test_the_clock_tells_compiling_from_running(part):
    function, stopwatch = jax.jit(lambda x: jnp.sin(x) @ x), part("worker").stopwatch
    with stopwatch() as first:
        function(np.ones(3))
    with stopwatch() as second:
        function(np.ones(3))
    assert first["compilations"] == 1 and 0 < first["compiling"] <= first["seconds"]
    assert second["compilations"] == second["compiling"] == 0


def test_a_lucky_short_fit_does_not_count_as_reaching_a_peer(part):
    curve = [
        {"nll": nll, "seconds": seconds, "compiling": 1.0}
        for nll, seconds in [(0.9, 2.0), (1.1, 4.0), (1.0, 8.0), (0.5, 16.0)]
    ]
    comparison, peer = part("answers").comparison, {"nll": 1.0, "seconds": 80.0, "compiling": 5.0}
    assert comparison([curve], peer, "nll")["times sooner"] == "10"
    assert comparison([curve], peer | {"nll": 0.4}, "nll")["seeds that reach it"] == 0
    stopped = comparison([curve], {"unfinished_after": 600.0}, "nll")
    assert stopped == {"its result": "unfinished after 600 s"}


def test_a_gradient_counts_three_products_a_layer_but_two_for_the_first(part):
    case = part("gradients").Case(width=4, depth=2, batch_size=10, chains=1, gradients=1)
    assert case.flops == 2 * 10 * (2 * 4 + 3 * 16 + 3 * 4)


@pytest.mark.slow
def test_a_measurement_is_made_once_in_another_process(part, tmp_path):
    args = Namespace(out=tmp_path, fresh=False, repeats=1, peer_seconds=600)
    bench, boost = part("harness").Bench(args), part("scale").boost_friedman
    first = bench.measure(boost, rows=300)
    assert 0 < first["error"] < 4  # The function's own spread is 4.9.
    assert bench.measure(boost, rows=300) == first  # Even its seconds.
    with pytest.raises(part("harness").FailedMeasurement, match="negative"):
        bench.measure(boost, rows=-1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("answers", "| kin8nm | bde | 2 |"),
        ("jumps", "| heavisine | 32768 | 2 |"),
        ("atom_moves", "| power | baseline | 2 |"),
        ("scale", "| heavisine | 524288 | 1 | 2 |"),
        ("intervals", "| 2 | 2 | 2 |"),
    ],
)
def test_a_slow_part_calls_its_measurements_and_reports_them(
    part, tmp_path, monkeypatch, name, expected
):
    def pretend(function, arguments, *_):
        inspect.signature(function).bind(**arguments)
        keys = "text seconds compiling running nll rmse error ess rhat GB coverage"
        return dict.fromkeys(keys.split(), 2.0)

    monkeypatch.setattr(part("harness"), "_run", pretend)
    monkeypatch.setattr(part(name), "read_table", lambda *_: np.eye(10), raising=False)
    args = Namespace(out=tmp_path, fresh=False, repeats=2, peer_seconds=600)
    args.data = args.baseline = args.bde_python = tmp_path
    assert expected in " ".join(part(name).report(part("harness").Bench(args)).split())


def test_convergence_counts_each_table_once_however_many_seeds(part, tmp_path, monkeypatch):
    def pretend(function, arguments, *_):
        is_long = arguments.get("table") == "long"
        figures = dict.fromkeys(["text", "seconds", "R-hat", "ESS", "NLL", "RMSE"], 2.0)
        return figures | {"mc_error": 0.4 if is_long else 0.1, "warns": is_long}

    monkeypatch.setattr(part("harness"), "_run", pretend)
    for name, rows in ("short", 9), ("long", 3000):
        (tmp_path / f"{name}.csv").write_text("x,y\n" + "1,2\n" * rows)
    args = Namespace(out=tmp_path, fresh=False, repeats=3, data=tmp_path, baseline=None)
    text = part("convergence").report(part("harness").Bench(args))
    assert "0 of 3" in text and "1 of 1" in text and "is 0.2, and 50% of" in text


def test_the_nuts_peer_samples_a_linear_posterior(part):
    x = np.linspace(-1, 1, 8)[:, None]
    y, design = 2 * x[:, 0] + 1, np.column_stack([x, np.ones(8)])
    options = {"scale": 0.5, "noise": 1.0, "warmup": 200, "draws": 500, "seed": 0}
    layers, _ = part("stock").nuts(x, y, [1, 1], **options)
    values = np.asarray(part("stock").sample(layers, x))
    covariance = design @ np.linalg.inv(design.T @ design + 4 * np.eye(2)) @ design.T
    spreads = np.sqrt(np.diag(covariance))
    assert values.shape == (4, 500, 8) and not np.array_equal(values[0], values[2])
    # Four standard errors, if the 2000 draws are worth 1000.
    np.testing.assert_allclose((values.mean((0, 1)) - covariance @ y) / spreads, 0, atol=0.13)
    np.testing.assert_allclose(values.std((0, 1)), spreads, rtol=0.09)
