"""The manual's examples run and say the truth, its links resolve, and its reference is complete."""

import re
import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from documented import (
    GUIDE,
    PAGES,
    REPORTS,
    ROOT,
    TUTORIALS,
    anchors,
    examples,
    links,
    pictures,
    read,
    run,
)
from small_fit import rms

import jaxbnn
from jaxbnn.cli import COMMANDS
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.models import registry

pytestmark = pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning", "ignore::FutureWarning")

IN_FULL = ["docs/architecture.md", "docs/extending.md"]
X = np.linspace(-1, 1, 100)
Y = np.random.default_rng(0).normal(2 * X, 0.5)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tutorial(monkeypatch, compilation_cache):
    """Run a tutorial as printed, and check that it draws the pictures that it shows."""
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", compilation_cache)
    plt.switch_backend("agg")

    def run_tutorial(name):
        page = f"docs/tutorials/{name}.md"
        variables = run(page)
        assert {own.name for own in Path().glob("*.png")} == {own.name for own in pictures(page)}
        return variables

    yield run_tutorial
    plt.close("all")


@cache
def readme():
    return run("README.md")


def added(name):
    return runpy.run_path(str(ROOT / f"docs/examples/{name}.py"))


def stand_in(x, y, seed=0, progress=None, start=None, sample_weight=None, **options):
    """Check the options as `fit` does, but spare the compilation of a sampler for each call."""
    describe_fit(len(x), 1, **options)
    if np.asarray(y).dtype.kind == "U":
        classes = np.unique(y)
        return SimpleNamespace(classes=classes, predict_proba=lambda x: y[:, None] == classes)
    return readme()["posterior"]


def assert_is_least_squares(posterior):
    design = np.column_stack([X, np.ones(len(X))])
    deviation = 0.5 * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    theta = np.concatenate(posterior.theta)
    assert np.all(abs(theta.mean(axis=0) - np.linalg.lstsq(design, Y)[0]) < 0.2 * deviation)
    assert theta.std(axis=0) == pytest.approx(deviation, rel=0.12)
    assert posterior.summary().warnings == ()


def test_the_readme_finds_its_function():
    example = readme()
    truth = np.sin(6 * np.array([0.25, 0.75])) + np.array([0, 1])
    assert example["mean"] == pytest.approx(truth, abs=0.1)
    assert np.all((example["low"] < example["mean"]) & (example["mean"] < example["high"]))


@pytest.mark.parametrize("page", [page for page in GUIDE if page not in IN_FULL and examples(page)])
def test_the_guides_examples_run_after_the_readmes(page, monkeypatch):
    given = readme() | {"x": readme()["x"][:, None]}
    monkeypatch.setattr("jaxbnn.fit", stand_in)
    monkeypatch.setattr("jaxbnn.estimator.fit", stand_in)
    run(page, **given)


@pytest.mark.slow
def test_the_table_tutorial(tutorial):
    own = tutorial("table")
    posterior, grid = own["posterior"], own["grid"]
    assert posterior.summary().rhat < 1.1
    assert posterior.summary().noise == pytest.approx(10, rel=0.15)
    assert own["coverage"] == pytest.approx(0.9, abs=0.08)
    assert list(posterior.inclusion() > 0.5) == [True, True, False]
    assert rms(posterior.predict(grid) - own["true_price"](grid)) < 4
    assert pd.read_csv("predictions.csv")["mean"].to_numpy() == pytest.approx(own["mean"], rel=1e-4)
    assert "Calibration" in Path("report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_rate_tutorial(tutorial):
    own = tutorial("rate")
    assert own["error"] < 0.1
    exponents = pd.read_csv("rate/slopes.csv")["exponent"]
    assert list(exponents > own["bounds"]["minimax"]) == [True, True]


@pytest.mark.slow
def test_the_batch_tutorial(tutorial):
    tutorial("batch")
    assert jaxbnn.load("fit").summary().draws == 400
    assert Path("fit/checkpoint/run.json").read_text("utf-8").count('"started"') >= 2


def test_every_tutorial_has_a_test():
    assert all(f"test_the_{Path(page).stem}_tutorial" in globals() for page in TUTORIALS)


@pytest.mark.slow
def test_the_added_likelihood_finds_its_line_and_scale():
    own = run("docs/architecture.md")
    posterior, x, y = own["posterior"], own["x"], own["y"]
    assert rms(posterior.predict(x) - 2 * x) < 0.2
    assert posterior.noise.mean() == pytest.approx(0.5, rel=0.2)
    low, high = posterior.interval(x, 0.9, of="y")
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.05)


def test_the_added_model_gives_the_known_posterior_and_is_saved(monkeypatch):
    own = added("line_model")
    monkeypatch.setattr(registry, "MODELS", (*registry.MODELS, own["LineModel"]()))
    monkeypatch.setitem(registry.SAMPLERS, "random_walk", own["RandomWalk"])
    monkeypatch.setitem(registry.DRAWS, "line", own["LineDraws"])
    options = {"noise": 0.5, "standardize": False, "draws": 4000, "checkpoint": "checkpoint"}
    posterior = jaxbnn.fit(X, Y, prior=own["Line"](scale=5), **options)
    assert_is_least_squares(posterior)
    assert 0.2 < posterior.summary().statistics["acceptance"] < 0.7
    posterior.save("saved")
    np.testing.assert_array_equal(jaxbnn.load("saved").predict(X), posterior.predict(X))


@pytest.mark.slow
def test_the_added_prior_and_kernel_give_the_known_posterior():
    prior, sampler = added("box_prior")["Box"](), added("averaged_kernel")["Averaged"]()
    linear = {"network": jaxbnn.Network(1, depth=0), "noise": 0.5, "standardize": False}
    assert_is_least_squares(jaxbnn.fit(X, Y, prior=prior, sampler=sampler, **linear))


@pytest.mark.slow
def test_your_own_models():
    own = run("docs/extending.md")
    posterior, x = own["posterior"], np.linspace(100, 200)
    dense = describe_fit(150, 1, prior=jaxbnn.priors.Mixture())
    assert posterior.settings["prior"] == dense["prior"]
    assert own["params"]["hidden"]["weights"].shape == (4, 200, 1, 16)
    assert rms(posterior.predict(x) - 50 - 10 * np.sin(x / 20)) < 0.7
    assert posterior.noise.mean() == pytest.approx(2, rel=0.2)
    assert posterior.summary().statistics["temperature"] == pytest.approx(1, abs=0.1)
    assert posterior.summary().warnings == ()
    np.testing.assert_array_equal(own["loaded"].theta, posterior.theta)

    effects = np.asarray(own["mcmc"].get_samples()["effect"])
    assert np.all(effects.std(axis=0) < 0.1)
    assert np.all(abs(effects.mean(axis=0) - [-0.5, 0, 0.5]) < 3.5 * effects.std(axis=0))


@pytest.mark.parametrize("page", PAGES + REPORTS)
def test_links_resolve(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@pytest.mark.parametrize("page", ["docs/paper.md", "docs/architecture.md"])
def test_the_named_source_files_exist(page):
    paths = re.findall(r"`(\w+/[\w/]*\.py)`", read(page))
    assert paths
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "jaxbnn" / p).exists())] == []


def test_the_reference_has_every_export_and_command():
    """A module's entry shows all of its `__all__`."""
    shown = set(re.findall(r"^::: jaxbnn\.(\S+)", read("docs/api.md"), re.M))
    assert {*jaxbnn.__all__, "BNNClassifier", "BNNRegressor", "interop.numpyro"} - shown == set()
    assert re.findall(r"<!-- help: (\w+) -->", read("docs/commands.md")) == list(COMMANDS)
