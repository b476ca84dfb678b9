"""Simulation-based calibration of the default fit, on few data sets."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest

from jaxbnn.likelihoods import Robust

LARGEST_DEPARTURE = 3.5  # In standard errors.


@dataclass(frozen=True)
class Blunt(Robust):
    """It breaks the moves on f, which now take each row for a ninth of one."""

    def redraw(self, uniforms, fit, trial):
        new = super().redraw(uniforms, fit, trial)
        return new._replace(rows=new.rows._replace(precisions=new.rows.precisions / 9))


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
    assert largest_departure("atoms", likelihood=Blunt()) > LARGEST_DEPARTURE
