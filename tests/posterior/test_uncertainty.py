"""The default fit where there are no rows, with real noise, and with cells that it has not seen."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from small_fit import rms

import jaxbnn
from jaxbnn.cli import main
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.report.assessment import assess_left_out
from jaxbnn.report.page import render_page

pytestmark = pytest.mark.filterwarnings(
    "ignore::jaxbnn.SamplingWarning", "ignore::jaxbnn.DataWarning"
)

X, GRID = np.random.default_rng(0).uniform(size=400), np.linspace(0.01, 0.99, 200)
ERRORS = np.random.default_rng(1).normal(size=400)


def fit(x, y):
    return jaxbnn.fit(x, y, chains=2)


def is_inside(band, values):
    return (band[0] <= values) & (values <= band[1])


def test_a_band_follows_a_dip_in_a_gap_and_each_draw_is_one_network(tmp_path):
    x = 0.7 * X[:120] + 0.3 * (X[:120] > 0.5)
    y = np.sin(9.4 * x) + 0.1 * ERRORS[:120]
    posterior, new = fit(x, y), np.linspace(-0.3, 1.3, 81)
    assert is_inside(posterior.interval([0.4, 0.5, 0.6]), np.sin([3.76, 4.7, 5.64])).all()
    assert posterior.predict([0.5]) < -0.6
    outputs = posterior.network.apply(posterior.theta[1, -1], ((new - x.mean()) / x.std())[:, None])
    assert y.mean() + y.std() * outputs == pytest.approx(posterior.sample(new)[1, -1], abs=0.01)
    posterior.save(tmp_path / "saved")
    np.testing.assert_array_equal(
        jaxbnn.load(tmp_path / "saved").sample(new), posterior.sample(new)
    )


def test_a_line_continues_with_a_band_that_widens():
    posterior, new = fit(X, 3 * X + 0.1 * ERRORS), np.array([1, 1.1, 1.3])
    assert posterior.predict(new) == pytest.approx(3 * new, abs=0.15)
    assert np.all(np.diff(np.subtract(*posterior.interval(new))) < 0)


def test_mistyped_targets_are_named_and_do_no_harm():
    y = 5 + np.sin(6 * X) + 0.2 * ERRORS
    clean, mistyped = fit(X, y), fit(X, y * np.where(np.arange(400) % 100 == 7, 100, 1))
    errors = [rms(own.predict(GRID) - 5 - np.sin(6 * GRID)) for own in (clean, mistyped)]
    assert errors[1] < 1.15 * errors[0]
    assert np.flatnonzero(mistyped.outliers() > 0.5).tolist() == [7, 107, 207, 307]
    assert clean.outliers().max() < 0.5
    assert "check rows 8, 108, 208, 308." in render_page(mistyped)


def test_a_spike_of_several_rows_stays():
    rows = np.argsort(X)[200:205]
    posterior = fit(X, 10 * np.isin(np.arange(400), rows) + X + 0.2 * ERRORS)
    assert posterior.predict(X[rows[1:-1]]) == pytest.approx(10.5, abs=0.4)
    assert posterior.outliers().max() < 0.5


@pytest.mark.parametrize("kind", ["lognormal", "rare extras"])
def test_a_skewed_target_keeps_its_mean_and_is_never_negative(kind):
    extras = np.exp(ERRORS) if kind == "lognormal" else 0.002 * ERRORS + 2 * (np.roll(X, 1) < 0.1)
    posterior = fit(X, y := 0.01 + X + extras)
    assert posterior.predict(X).mean() == pytest.approx(y.mean(), rel=0.06)
    assert posterior.interval(GRID, 0.99, of="y")[0].min() >= 0
    assert posterior.sample_y(GRID).min() >= 0
    assert is_inside(posterior.interval(X, 0.99, of="y"), y).mean() > 0.965


def test_noise_that_varies_is_found_on_130_rows():
    noise = np.where(X[:130] < 0.25, 1.5, 25)
    found = fit(X[:130], noise * ERRORS[:130]).sample_noise([0.1, 0.7]).mean(axis=(0, 1))
    assert found == pytest.approx([1.5, 25], rel=0.4)


def test_a_known_noise_keeps_the_papers_likelihood():
    names = [describe_fit(100, 1, noise=own)["likelihood"]["name"] for own in (0.2, None)]
    assert names == ["normal", "robust"]


def test_rows_that_a_fit_leans_on_are_really_left_out():
    """The last row lies far from the others, so f can pass through it and cannot foresee it."""
    x, y = np.append(X[:99], 3), np.append(np.sin(6 * X[:99]) + 0.05 * ERRORS[:99], 4)
    posterior = jaxbnn.fit(x, y, chains=2, noise=0.05)
    assert posterior.predict([3]) == pytest.approx(4, abs=0.1)
    assert assess_left_out(posterior, np.arange(100), may_refit=False) is None
    found = assess_left_out(posterior, np.arange(100), may_refit=True)
    assert found.needs_refit[-1] and abs(found.mean[-1] - 4) > 1
    assert np.median(abs(found.mean - y)) < 0.06


def towns(seed, levels):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(5).normal(size=500)
    x = pd.DataFrame({"size": rng.uniform(0, 4, 400), "town": [f"t{own}" for own in levels]})
    x["shop"] = rng.choice(list("abcdefghijklmnopqrst"), 400)
    x["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(1500, size=400), "D")
    return x, rng.normal(x["size"] + effects[levels], 0.2)


@cache
def fitted_towns():
    return jaxbnn.fit(*towns(0, np.arange(400) % 10))


@pytest.mark.slow
def test_random_categories_and_dates_are_not_included():
    # A chain can keep an idle gate open throughout, so four give an error of about 0.18.
    inclusion = jaxbnn.fit(*towns(0, np.arange(400) % 10), chains=16, draws=50).inclusion()
    assert inclusion[:2].min() > 0.97 and inclusion[2:].max() < 0.5


def test_intervals_hold_a_new_gap_and_an_unseen_category(tmp_path):
    fitted_towns().save(tmp_path / "saved")
    posterior, (x, y) = jaxbnn.load(tmp_path / "saved"), towns(1, np.arange(400) % 10)
    gaps, (unseen, their_y) = x.assign(size=np.nan), towns(2, 10 + np.arange(400))
    assert is_inside(posterior.interval(gaps, of="y"), y).mean() == pytest.approx(0.9, abs=0.05)
    assert posterior.predict(gaps).mean() == pytest.approx(y.mean(), abs=0.25)
    assert 0.8 < is_inside(posterior.interval(unseen, of="y"), their_y).mean() < 0.99
    mixed = pd.concat([x[:2], gaps[2:4], unseen[4:6]])
    expected = [posterior.predict(own)[at : at + 2] for at, own in [(0, x), (2, gaps), (4, unseen)]]
    assert posterior.predict(mixed) == pytest.approx(np.concatenate(expected))


def test_the_command_counts_outliers_by_the_rows_of_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"x": X, "y": 5 + X + 0.2 * ERRORS}, range(1, 401))
    table.loc[[3, 30], "y"] = np.nan, 550
    table.to_csv("rows.csv", index=False)
    assert (
        main(
            [
                "fit",
                "rows.csv",
                "--target",
                "y",
                "--out",
                "fit",
                "--chains",
                "2",
                "--likelihood",
                "robust",
            ]
        )
        == 0
    )
    assert main(["report", "fit", "--test", "rows.csv"]) == 0
    assert re.search(r"check row 30\.", (tmp_path / "fit/report.html").read_text("utf-8"))
    assert np.flatnonzero(jaxbnn.load("fit").outliers() > 0.5).tolist() == [29]
