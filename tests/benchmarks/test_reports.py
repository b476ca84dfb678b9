"""The arithmetic of the rate and smoothness reports, and how results reach their files."""

import re
from argparse import Namespace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from jaxbnn.study.tables import Series
from jaxbnn.study.truth import load_truth

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SIZES = 128, 2048, 32768


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module


def test_publishing_replaces_one_section_and_brings_its_figure(module, monkeypatch, tmp_path):
    publishing, reports = module("publishing"), tmp_path / "reports"
    monkeypatch.setattr(publishing, "REPORTS", reports)
    reports.mkdir()
    page = "A\n<!-- measured: a -->\n{}\n<!-- end -->\nB\n<!-- measured: b -->\nold\n<!-- end -->\n"
    (reports / "r.md").write_text(page.format("old"))
    (tmp_path / "f.svg").write_text("drawing")
    for publish, expected in (False, "old"), (True, "\\1 ![F](f.svg)\n\n*Measured on a PC.*"):
        args = Namespace(out=tmp_path, publish=publish)
        publishing.show("r", "a", "\\1 ![F](f.svg)", ["a PC", "a PC"], args)
        assert (reports / "r.md").read_text() == page.format(expected)
        assert (reports / "f.svg").exists() == publish


@pytest.mark.parametrize("name", ["rate", "speed", "tabular"])
def test_a_report_has_a_place_for_each_part(module, name):
    text = (BENCHMARKS / "reports" / f"{name}.md").read_text("utf-8")
    parts = [*module(name).PARTS, *["suite"] * (name == "tabular")]
    assert sorted(re.findall("<!-- measured: (.+) -->", text)) == sorted(parts)


def test_atoms_is_compared_with_the_best_peer_that_ran(module, monkeypatch, tmp_path):
    rate, method = module("rate"), SimpleNamespace(prior="atoms")
    finished = [
        (
            SimpleNamespace(method=method, truth=load_truth("blocks"), n=n, seed=0),
            SimpleNamespace(metrics={"mean_error": error}, statistics={"atoms": 11}),
        )
        for n, error in ((128, 0.25), (512, 0.04))
    ]
    errors = {"sym4": 0.2, "bartz": np.nan}
    smoother = {("blocks", 128, 0): 1, ("blocks", 512, 0): 0.05}
    outcome = SimpleNamespace(finished=finished, smoother=smoother)
    monkeypatch.setattr(rate, "run_all", lambda *_: outcome)
    monkeypatch.setattr(rate.rate_peers, "error", lambda peer, *_: errors.get(peer.name, 0.5))
    text, _ = rate.peers(tmp_path)
    assert "mean is 1.00. `atoms` loses to: sym4 on blocks at n = 128, by 25.0%." in text


def test_the_exponent_is_measured_against_n_over_log_n(module):
    errors = {n: [(n / np.log(n)) ** -0.3] for n in SIZES}
    assert module("smoothness").slope_against_n_over_log_n(errors).exponent == pytest.approx(0.3)


def test_errors_at_the_minimax_rate_leave_the_theorems_radius_but_not_the_stronger_one(module):
    smoothness, shape = module("smoothness"), np.array([0.9, 0.99, 1.01, 1.1])
    fits = {n: [(None, SimpleNamespace(distances=shape * n ** (-1 / 3)))] for n in SIZES}
    series = Series(load_truth("blocks"), None, fits, 0)
    theorems, stronger = (smoothness.mass_outside(series, r, 1) for r in smoothness.RADII.values())
    assert (list(theorems.values()), list(stronger.values())) == ([0.5, 0, 0], [0.5] * 3)


@pytest.mark.parametrize(("exponent", "verdict"), [(0.29, "met"), (0.27, "missed by 0.013")])
def test_a_structured_exponent_is_judged_and_shown_with_its_unmixed_fits(module, exponent, verdict):
    def result(n):
        errors = {"draw_error": n**-exponent, "population_error": n**-0.4}
        return SimpleNamespace(metrics=errors | {"coverage": 0.8, "rhat": 1 + (n > 128)})

    series = Series(load_truth("ridge_s1_d5"), None, {n: [(None, result(n))] for n in SIZES}, 0)
    row = module("rate_structure").target_row(series)
    expected = ["0.333", "0.143", f"{exponent:.3f}", verdict, "0.400", "0.80", "2 of 3"]
    assert list(row.values())[1:] == expected
