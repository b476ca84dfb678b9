"""The tabular benchmark's bookkeeping, without any fit."""

import sys
from argparse import Namespace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module


def test_splits_follow_one_generator(benchmark_module):
    generator = np.random.RandomState(1)
    for split in range(3):
        train, test = benchmark_module("tabular").standard_split(np.arange(308), split)
        assert len(train) == 277
        np.testing.assert_array_equal(np.append(train, test), generator.permutation(308))


def test_a_mixture_is_scored_as_a_whole(benchmark_module):
    y = np.array([0.0, 4.2, 4.4])  # The upper component's 90% quantile is 4.28.
    means = np.array([[-3.0] * 3, [3.0] * 3])
    scores = benchmark_module("tabular_methods").score_mixture(means, 1.0, y)
    density = (stats.norm.pdf(y, -3) + stats.norm.pdf(y, 3)) / 2
    np.testing.assert_allclose(scores.log_density, np.log(density))
    assert scores.is_covered.tolist() == [True, True, False]


def test_a_slow_peer_is_stopped_once_and_remembered(benchmark_module, monkeypatch, tmp_path):
    tabular = benchmark_module("tabular")
    tables = {"yacht": np.random.default_rng(0).normal(size=(308, 3))}
    args = Namespace(methods=["bde"], splits=3, bde_python=sys.executable, peer_seconds=0.01)
    cache = tabular.ResultCache(tmp_path)
    assert tabular.fit_missing(args, tables, cache) == 0
    monkeypatch.setattr(tabular, "run_fit", lambda *_: pytest.fail("fitted again"))
    tabular.fit_missing(args, tables, cache)
    assert tabular.kept_results(tables, cache)["unfinished_after"].tolist() == [0.01]
    assert tabular.kept_results({"yacht": tables["yacht"] + 1}, cache).empty

    monkeypatch.setattr(tabular, "run_fit", lambda *_: {"rmse": 0.5})
    args.peer_seconds = 1  # More time earns another try.
    tabular.fit_missing(args, tables, cache)
    assert tabular.kept_results(tables, cache)["rmse"].tolist() == [0.5] * 3


def test_targets_use_shared_splits_and_printed_precision(benchmark_module):
    report = benchmark_module("tabular_report")
    fits = pd.DataFrame(
        [
            ("kin8nm", "jaxbnn", 0, 0.070, -1.3),
            ("kin8nm", "jaxbnn", 1, 0.058, -1.3),
            ("kin8nm", "bartz", 0, 0.065, -1.0),
            ("kin8nm", "bartz", 2, 0.900, -1.0),
            ("kin8nm", "bde", 0, None, None),
        ],
        columns=["table", "method", "split", "rmse", "nll"],
    ).assign(coverage=0.9, seconds=1.0)
    ours = fits[fits["method"] == "jaxbnn"]
    peers = report.beside_peers(fits.drop(ours.index), ours)
    assert peers[["splits", "unfinished"]].to_numpy().tolist() == [[1, 0], [0, 1]]
    assert [(row["met"], row["misses"]) for row in report.targets(ours)] == [
        ("yes, so far", ""),  # 0.064 prints as the published 0.06.
        ("undecided", "kin8nm -1.3"),
        ("yes, so far", ""),
        ("not run", ""),
    ]
    losses = report.losses(peers)
    assert "RMSE to bartz on kin8nm, and in NLL to no peer" in losses and "0 of 1 tables" in losses


def test_the_report_draws_finished_peers_and_counts_warnings(benchmark_module, tmp_path):
    fits = pd.DataFrame(
        [
            ("yacht", "jaxbnn", 0, 0.3, ["not mixed"]),
            ("yacht", "jaxbnn", 1, 0.3, []),
            ("yacht", "bartz", 0, 0.4, []),
            ("power", "bde", 0, None, None),
        ],
        columns=["table", "method", "split", "rmse", "warnings"],
    ).assign(nll=1.0, coverage=0.9, seconds=20.0, version="1")
    texts = benchmark_module("tabular_report").sections(fits, tmp_path)
    assert "| 0.900 | 1 | 20 |" in " ".join(texts["published"].split())
    assert "(tabular.svg)" in texts["peers"]
    assert ">bartz<" in (tmp_path / "tabular.svg").read_text("utf-8")
