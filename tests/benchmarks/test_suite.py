"""The suite's scores and verdicts."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats


@pytest.fixture
def part(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return lambda name: import_module(f"suite_parts.{name}")


def test_crps_matches_the_normals_closed_form(part):
    y, draws = np.array([0.0, 2.5]), stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    exact = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - np.pi**-0.5
    found = part("scores").crps(np.c_[draws, draws[::-1]], y)
    assert found == pytest.approx(exact.mean(), abs=1e-4)


def test_the_negative_binomial_peer_finds_its_own_model(part):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    truth = stats.nbinom(3, 3 / (3 + np.exp(1 + x @ [0.7, -0.3])))
    y = truth.rvs(random_state=rng)
    found = part("methods").negative_binomial(x, y)(x, y)
    assert found.mean() == pytest.approx(truth.logpmf(y).mean(), abs=0.003)


def test_tables_held_aside_are_judged_apart(part):
    scores = {"wdbc": (0.9, 1.0), "churn": (1.2, 1.0)}
    fits = [
        dict(table=table, method=method, split=0, task="classes", NLL=own, seconds=1.0)
        for table, pair in scores.items()
        for method, own in zip(("jaxbnn", "CatBoost"), pair, strict=True)
    ]
    known, held = part("report").text(pd.DataFrame(fits)).split("### Tables held aside")
    assert "wdbc" in known and "1 of 2" in known and known.count("| yes") == 2
    assert "churn" in held and "2 of 2" in held and held.count("| no") == 2
