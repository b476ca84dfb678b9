"""Simulation-based calibration of the default fit, on few data sets."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest

from jaxbnn.likelihoods import Robust

LARGEST_DEPARTURE = 3.5  # In standard errors.
HYBRID_BIAS = 0.3  # In its noise and log-likelihood, as benchmarks/reports/calibration.md measures.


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

    def measure(case, fits, known_bias=0, **options):
        """The errors are a correct sampler's. Those estimated from few fits raise false alarms."""
        results = [calibration.ranks(case, seed, chains=2, **options) for seed in range(fits)]
        found = calibration.departures(results)
        allowed = known_bias * found.index.isin(["noise", "log-likelihood"])
        bias, excess = abs(found["bias"]) - allowed, abs(found["mean square"] - 1) - allowed
        return max(bias.max(), excess.max() / 2**0.5) * fits**0.5

    return measure


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "fits", "bias"),
    [
        ("hybrid", 40, HYBRID_BIAS),
        ("atoms", 120, 0),
        ("hybrid, classes", 24, 0),
        ("hybrid, count", 24, 0),
        ("atoms, classes", 16, 0),
        ("atoms, count", 16, 0),
    ],
)
def test_the_truth_ranks_like_a_draw(case, fits, bias, largest_departure):
    assert largest_departure(case, fits, bias) < LARGEST_DEPARTURE


@pytest.mark.slow
def test_a_broken_kernel_is_caught(largest_departure):
    assert largest_departure("atoms", 40, likelihood=Blunt()) > LARGEST_DEPARTURE
