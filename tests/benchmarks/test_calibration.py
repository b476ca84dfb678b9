"""Simulation-based calibration of the default fit, on few data sets."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest

from jaxbnn.likelihoods.normal import Normal

LARGEST_DEPARTURE = 3.5  # In standard errors.


@dataclass(frozen=True)
class Blunt(Normal):
    """It breaks the corner moves, which now take each row for a quarter of one."""

    def augment(self, rng_key, y, f, noise, shape):
        return y, noise**-2 / 4


@pytest.fixture
def largest_departure(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    calibration = import_module("calibration")

    def measure(case, **options):
        results = [calibration.ranks(case, seed, chains=2, **options) for seed in range(40)]
        return calibration.departures(results).filter(like="error").abs().max(axis=None)

    return measure


@pytest.mark.slow
@pytest.mark.parametrize("case", ["hybrid", "atoms"])
def test_the_truth_ranks_like_a_draw(case, largest_departure):
    assert largest_departure(case) < LARGEST_DEPARTURE


@pytest.mark.slow
def test_a_broken_kernel_is_caught(largest_departure):
    assert largest_departure("hybrid", likelihood=Blunt()) > LARGEST_DEPARTURE
