"""Default fits of classes and counts, through every front door."""

import io
import pickle
import warnings
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special
from small_fit import rms

import jaxbnn
from jaxbnn.cli import main
from jaxbnn.engine.checkpoint import Checkpoint
from jaxbnn.fitting.refit import refit
from jaxbnn.report.page import render_page
from jaxbnn.study.cells import list_cells
from jaxbnn.study.measure import measure
from jaxbnn.study.plan import Plan
from jaxbnn.support.stopping import Stopped

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning")]

LABELS = np.array(["<b>", "=1+1", "plain"])
SHORT = {"chains": 2, "draws": 60}


def table(seed, rows=380):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "idle"])
    chances = special.softmax(np.c_[2 * x["a"], 4 * (x["b"] > 0.5) - 2, 0 * x["a"]], axis=1)
    return x, LABELS[np.argmax(np.log(chances) + rng.gumbel(size=chances.shape), axis=1)], chances


(X, Y, _), (NEW, NEW_Y, CHANCES) = table(0), table(1, 1000)


@cache
def fitted():
    return jaxbnn.fit(X, Y, **SHORT)


def test_three_classes_get_their_probabilities_and_bands():
    posterior = fitted()
    found, (low, high) = posterior.predict_proba(NEW), posterior.interval(NEW)
    assert posterior.classes.tolist() == LABELS.tolist() and rms(found - CHANCES) < 0.09
    assert np.mean((low < CHANCES) & (high > CHANCES)) > 0.75
    np.testing.assert_allclose(posterior.predict(NEW), found)
    chosen = found[np.arange(len(NEW)), np.searchsorted(LABELS, NEW_Y)]
    np.testing.assert_allclose(posterior.log_density(NEW, NEW_Y), np.log(chosen))
    shares = (posterior.sample_y(NEW)[..., None] == LABELS).mean(axis=(0, 1, 2))
    np.testing.assert_allclose(shares, found.mean(axis=0), atol=0.01)
    assert (posterior.inclusion()[:2] > 0.9).all() and "noise" not in str(posterior.summary())
    values = jax.jit(posterior.as_function())(NEW[:5].to_numpy())
    np.testing.assert_allclose(values, posterior.sample(NEW[:5]), atol=1e-3)
    assert posterior.sample_start(NEW).shape == (2, 1000, 3)


def test_what_classes_lack_is_refused():
    with pytest.raises(ValueError, match="'other' in row 0, a class that no training row has"):
        fitted().log_density(NEW[:1], ["other"])
    with pytest.raises(ValueError, match="Use predict_proba"):
        fitted().interval(NEW, of="y")


def test_classes_are_saved_pickled_and_exported(tmp_path):
    fitted().save(tmp_path / "fit", training_data=True)
    loaded, gaps = jaxbnn.load(tmp_path / "fit"), NEW[:9].assign(a=np.nan)
    with warnings.catch_warnings(action="ignore", category=jaxbnn.DataWarning):
        for own in loaded, pickle.loads(pickle.dumps(loaded)):
            np.testing.assert_array_equal(own.predict(gaps), fitted().predict(gaps))
    assert loaded.training_data()[1].tolist() == Y.tolist()
    exported = loaded.to_arviz()
    assert exported["posterior"]["f"].sel({"class": "plain"}).shape == (2, 60, 8)
    assert exported["log_likelihood"]["y"].shape == (2, 60, len(Y))


def test_a_fit_of_three_classes_resumes_in_either_choice(tmp_path):
    with pytest.raises(Stopped):
        jaxbnn.fit(X, Y, **SHORT, checkpoint=Checkpoint(tmp_path, deadline=0))
    jaxbnn.fit(X, Y, **SHORT, checkpoint=tmp_path)
    newest = max(tmp_path.glob("chains1-state-*"), key=lambda path: path.stat().st_mtime_ns)
    newest.unlink()
    resumed = jaxbnn.fit(X, Y, **SHORT, checkpoint=tmp_path)
    np.testing.assert_array_equal(resumed.sample(NEW[:5]), fitted().sample(NEW[:5]))


def test_separable_classes_a_class_of_one_row_and_one_of_none_get_sound_chances():
    y = np.where(X["a"] > 0, "right", "left").astype(object)
    y[0] = "single"
    posterior = jaxbnn.fit(X, y, **SHORT)
    for own in posterior, refit(posterior, y != "single"):
        chances = own.predict_proba(NEW)
        assert np.mean(chances.argmax(axis=1) == (NEW["a"] > 0)) > 0.97 and chances.min() > 0
        assert chances[:, 2].mean() < 0.02


def test_the_commands_fit_predict_and_report_weighted_classes(tmp_path, capsys):
    rows, out = X.assign(kind=Y, times=1), str(tmp_path / "fit")
    pd.concat([rows, rows[:9].assign(kind="wrong", times=0)]).to_csv(
        tmp_path / "t.csv", index=False
    )
    NEW.assign(kind=NEW_Y).to_csv(new := str(tmp_path / "new.csv"), index=False)
    options = ["--target", "kind", "--weight", "Times", "--chains", "2", "--draws", "60"]
    assert main(["fit", str(tmp_path / "t.csv"), "--out", out, *options]) == 0
    capsys.readouterr()
    assert main(["predict", out, new, "--of", "f"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    chances = printed[[f"p({own})" for own in LABELS]].to_numpy()
    np.testing.assert_allclose(chances, fitted().predict_proba(NEW), atol=1e-6)
    assert (printed["label"] == np.array(["<b>", "'=1+1", "plain"])[chances.argmax(axis=1)]).all()
    assert (printed["low(plain)"] < printed["high(plain)"]).all()
    assert main(["report", out, "--test", new]) == 0
    page = (tmp_path / "fit" / "report.html").read_text("utf-8")
    right = np.sum((NEW_Y == "<b>") & (chances.argmax(axis=1) == 0))
    assert f'<td class="text">&lt;b&gt;</td><td>{right}</td>' in page and "reliability" in page


def test_counts_with_many_zeros_get_their_mean_and_whole_intervals():
    def counts(x, rng):
        rates = 20 * np.exp(0.5 * x["a"] + (x["b"] > 0.5)).to_numpy()
        return rng.poisson(rng.gamma(5, rates / 5)) * (rng.random(len(x)) > 0.3), 0.7 * rates

    (y, _), (new_y, means) = (counts(x, np.random.default_rng(len(x))) for x in (X, NEW))
    posterior = jaxbnn.fit(X, y, likelihood="count", **SHORT)
    assert rms(np.log(posterior.predict(NEW) / means)) < 0.2
    figures = posterior.summary().statistics
    assert (figures["dispersion"], figures["extra_zeros"]) == pytest.approx((0.2, 0.3), abs=0.07)
    low, high = posterior.interval(NEW, 0.8, of="y")
    assert not np.any(low) and not np.any(high % 1)
    assert np.mean(new_y <= high) == pytest.approx(0.9, abs=0.04)
    assert "Calibration" in render_page(posterior, posterior.training_rows())


def test_a_sweep_measures_a_probability_with_jumps():
    plan = Plan(["chance_blocks"], ["atoms"], ["auto"], [128, 1024], 1, 2, 50, None)
    few, many = (measure(cell, {}).metrics for cell in list_cells(plan))
    assert many["draw_error"] < 0.8 * few["draw_error"] and many["mean_error"] < 0.13
    assert many["coverage"] > 0.75
