"""The manual's examples run, its links resolve, and its reference is complete."""

import re
from copy import copy
from dataclasses import replace
from functools import cache
from importlib import import_module
from unittest.mock import patch

import houses
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from documented import PAGES, REPORTS, anchors, examples, links, read, run
from numpyro import handlers
from small_fit import rms

import jaxbnn
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.fitting.fit import fit

pytestmark = pytest.mark.filterwarnings(
    "ignore::jaxbnn.SamplingWarning",
    "ignore::jaxbnn.DataWarning",
    "ignore::FutureWarning",
    "ignore:Estimated shape",
    "ignore:::arviz.plots.backends.matplotlib",
)

IN_FULL = ["README.md", "docs/architecture.md", "docs/extending.md"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def readme():
    return run("README.md")[-1]


def stand_in(x, y, seed=0, progress=None, **options):
    """Check the options as `fit` does, but spare the compilation of a sampler for each call."""
    settings = describe_fit(len(x), np.shape(x)[1] if np.ndim(x) > 1 else 1, **options)
    if isinstance(x, pd.DataFrame):
        with patch("jaxbnn.fit", fit):
            return houses.fitted()[0]
    posterior = copy(readme()["posterior"])
    if settings["prior"]["name"] == "horseshoe":
        statistics = jaxbnn.priors.Horseshoe().statistics(np.zeros(1), 0.0)
        posterior._summary = replace(posterior.summary(), statistics=statistics)
    return posterior


def test_the_readme_finds_its_function():
    example = readme()
    truth = np.sin(6 * np.array([0.25, 0.75])) + np.array([0, 1])
    assert example["mean"] == pytest.approx(truth, abs=0.1)
    assert np.all((example["low"] < example["mean"]) & (example["mean"] < example["high"]))


@pytest.mark.parametrize("page", [page for page in PAGES if page not in IN_FULL and examples(page)])
def test_the_examples_run_after_the_readmes(page, monkeypatch):
    given = readme() | {"x_new": [0.1, 0.9]}
    monkeypatch.setattr("jaxbnn.fit", stand_in)
    monkeypatch.setattr("jaxbnn.estimator.fit", stand_in)
    houses.TABLE.to_csv("houses.csv", index=False)
    houses.NEW.to_csv("new.csv", index=False)
    plt.switch_backend("agg")
    run(page, **given)
    plt.close("all")


def test_the_added_prior_and_kernel_give_the_known_posterior():
    example = run("docs/architecture.md")[-1]
    design = np.column_stack([example["x"], np.ones(len(example["x"]))])
    mean = np.linalg.lstsq(design, example["y"])[0]
    deviation = 0.5 * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    theta = np.concatenate(example["posterior"].theta)
    assert np.all(abs(theta.mean(axis=0) - mean) < 0.2 * deviation)
    assert theta.std(axis=0) == pytest.approx(deviation, rel=0.12)
    assert example["posterior"].summary().warnings == ()


def test_your_own_models():
    own, loaded, groups, learned = run("docs/extending.md")

    posterior, x = own["posterior"], own["x"]
    dense = describe_fit(len(x), 1, prior=jaxbnn.priors.Mixture())
    assert posterior.settings["prior"] == dense["prior"]
    assert own["params"]["hidden"]["weights"].shape == (4, 200, 1, 16)
    assert rms(posterior.predict(x) - own["truth"]) < 0.7
    assert posterior.noise.mean() == pytest.approx(2, rel=0.2)
    assert posterior.summary().statistics["temperature"] == pytest.approx(1, abs=0.1)
    assert posterior.summary().warnings == ()
    np.testing.assert_array_equal(loaded["posterior"].theta, posterior.theta)

    effects, truth = np.asarray(groups["draws"]["effect"]), groups["true_effect"]
    assert np.all(effects.std(axis=0) < 0.1)
    assert np.all(abs(effects.mean(axis=0) - truth) < 3.5 * effects.std(axis=0))
    # Without the network, the groups' means are far off.
    y, group = groups["y"], groups["group"]
    means = np.bincount(group, y) / np.bincount(group)
    assert abs(means - means.mean() - truth).max() > 0.35
    low, high = np.quantile(groups["new_y"], [0.05, 0.95], axis=0)
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.07)
    assert np.mean(high - low) == pytest.approx(2 * 1.645 * 0.3, rel=0.2)

    values = {"share": 0.25, "theta": np.zeros(learned["network"].size)}
    with handlers.trace() as trace, handlers.substitute(data=values):
        learned["sample_f"]()
    assert trace["theta"]["fn"].base_dist.base_dist.slab_probability == 0.25


@pytest.mark.parametrize("page", PAGES + REPORTS)
def test_links_resolve(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@pytest.mark.parametrize("module", ["", ".priors", ".samplers", ".theory", ".interop.numpyro"])
def test_the_reference_names_every_export(module):
    section = read("docs/api.md").split(f"\n## `jaxbnn{module}`\n")[1].split("\n## ")[0]
    exported = set(import_module(f"jaxbnn{module}").__all__)
    assert exported - set(re.findall(r"`(\w+)", section)) == set()
