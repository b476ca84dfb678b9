"""Fits that begin where an earlier one ended."""

import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from interrupted import fit_in_pieces
from small_fit import rms

import jaxbnn
from jaxbnn.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning")]

EARLIER_ROWS, NOISE = 450, 0.2
fit = partial(jaxbnn.fit, chains=2, draws=60)


def table(seed, rows):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"a": rng.uniform(9, 11, rows), "b": rng.normal(0, 50, rows)})
    x["kind"] = rng.choice(["oak", "pine", "yew"], rows, p=[0.4, 0.35, 0.25])
    truth = 100 + 2 * np.sin(3 * x.a) + 3 * (x.b > 10) + 1.5 * (x.kind == "pine")
    return x, truth.to_numpy() + NOISE * rng.normal(size=rows), truth.to_numpy()


X, Y, TRUTH = table(0, 500)
NEW_X, _, NEW_TRUTH = table(1, 500)


@cache
def earlier():
    return fit(X[:EARLIER_ROWS], Y[:EARLIER_ROWS])


def continued(x, y, **options):
    with warnings.catch_warnings(action="error", category=jaxbnn.DataWarning):
        return fit(x, y, start=earlier(), **options)


# New rows move the trend's knots, so its curves come back only roughly.
@pytest.mark.parametrize(("pieces", "tolerance"), [(0, NOISE / 50), (None, NOISE)])
def test_chains_begin_at_the_last_draws_though_units_and_categories_change(pieces, tolerance):
    # These rows shift every mean and spread, change the commonest category and add one.
    more = NEW_X[(NEW_X.a > 10.3) & (NEW_X.b > 10) & (NEW_X.kind == "pine")]
    extra = pd.concat([more, more, X[:2].assign(kind="ash")])
    x = pd.concat([X[:EARLIER_ROWS], extra], ignore_index=True)[["kind", "b", "a"]]
    y = np.r_[Y[:EARLIER_ROWS], NEW_TRUTH[more.index], NEW_TRUTH[more.index], Y[:2]]
    prior, old = jaxbnn.priors.Hybrid(pieces=pieces), X[:EARLIER_ROWS]
    start = fit(old, Y[:EARLIER_ROWS], prior=prior)
    begun = fit(x, y, prior=prior, start=start, draws=1).sample_start(old)
    assert rms(begun - start.sample(old)[:, -1]) < tolerance


def test_it_reaches_the_posterior_of_a_fresh_fit():
    ours, fresh, other = continued(X, Y), fit(X, Y, seed=1), fit(X, Y, seed=2)
    means = [own.predict(NEW_X) for own in (ours, fresh, other)]
    assert np.median(abs(means[0] - means[1])) < 1.5 * np.median(abs(means[2] - means[1]))
    spreads = [np.median(own.sample(NEW_X).std(axis=(0, 1))) for own in (ours, fresh)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.2)


def test_a_feature_that_only_a_few_new_rows_show_is_found():
    x, y, rows = X.copy(), Y.copy(), X.index[-12:]
    x.loc[rows, "b"] = np.linspace(200, 230, len(rows))
    truth = TRUTH[rows] + 3 * (X.b[rows] <= 10) + 3
    y[rows] = truth + (Y - TRUTH)[rows]
    posterior = continued(x, y)
    errors = posterior.sample(x.loc[rows]).mean(axis=1) - np.asarray(truth)
    assert np.all(np.median(abs(errors), axis=1) < 1.5 * NOISE)


def test_it_resumes_and_a_checkpoint_knows_its_start(tmp_path):
    posterior, launches = fit_in_pieces(partial(continued, X, Y), tmp_path)
    assert launches > 1
    np.testing.assert_array_equal(posterior.sample(X), continued(X[::-1], Y[::-1]).sample(X))
    with pytest.raises(ValueError, match="start is"):
        fit(X, Y, checkpoint=tmp_path)


def test_a_file_without_rows_serves_as_well(tmp_path):
    earlier().save(tmp_path / "fit")
    loaded = fit(X, Y, start=jaxbnn.load(tmp_path / "fit"))
    np.testing.assert_array_equal(loaded.sample(X), continued(X, Y).sample(X))


def test_the_command_continues_a_folder_of_a_table_as_it_was_typed(tmp_path, capsys):
    typed = X.assign(
        a=X.a.map("{:.2f}%".format).mask(X.index % 97 == 96),
        b=X.b.map("${:.2f}".format),
        day=pd.date_range("2024-01-01", periods=len(X)).strftime("%d.%m.%Y"),
        y=Y,
    )
    data, folder = tmp_path / "table.csv", str(tmp_path / "fit")
    command = ["fit", str(data), "--target=y", "--chains=2", "--draws=10", "--out", folder]
    typed[:EARLIER_ROWS].to_csv(data, index=False)
    assert main(command) == 0
    last = jaxbnn.load(folder).sample(typed[:90])[:, -1]
    typed.to_csv(data, index=False)
    assert main([*command, "--start", folder, "--overwrite"]) == 0
    assert "afresh" not in capsys.readouterr().err
    assert rms(jaxbnn.load(folder).sample_start(typed[:90]) - last) < NOISE / 4


@pytest.mark.parametrize(
    ("x", "y", "options", "reason"),
    [
        (X, -Y, {}, "100% of the rows lie outside"),
        (X, Y, {"chains": 3}, "only 2 chain"),
        (*table(2, 901)[:2], {}, "over 2 times its rows"),
        (X.assign(kind=np.sin(X.index)), Y, {}, "'kind' is now read in another way"),
        (X, Y, {"prior": "atoms"}, "only a hybrid"),
        (X, Y, {"prior": jaxbnn.priors.Hybrid(width=16)}, "same width"),
    ],
)
def test_an_unsafe_start_is_named(x, y, options, reason):
    with pytest.raises(jaxbnn.DataWarning, match=f"begins afresh.*{reason}"):
        continued(x, y, **options)


def test_an_unsafe_start_gives_the_fresh_fit():
    with pytest.warns(jaxbnn.DataWarning, match="afresh") as caught:
        posterior = fit(X, -Y, start=earlier())
    assert {own.filename for own in caught} == {__file__}
    np.testing.assert_array_equal(posterior.sample(X), fit(X, -Y).sample(X))


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"start must be a posterior .* got str"):
        fit(X, Y, start="atoms")
    with pytest.raises(ValueError, match=r"other columns.*'b'"):
        continued(X[["a", "kind"]], Y)
