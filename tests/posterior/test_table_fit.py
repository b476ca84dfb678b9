"""A posterior fitted to a DataFrame: names, inclusion, training rows, files and ArviZ."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from houses import NEW, NOISE, ROWS, X, Y, fitted, truth
from scipy import stats

import jaxbnn
from jaxbnn.models.atoms.draws import AtomDraws
from jaxbnn.models.weights.draws import WeightDraws
from jaxbnn.posterior.inclusion import uses_inputs


@pytest.fixture(scope="module")
def posterior():
    return fitted()[0]


@pytest.fixture
def varying_noise(posterior, monkeypatch):
    """A noise that grows with the first input, area."""

    evaluate = posterior.at_codes

    def with_varying_noise(inputs):
        own = evaluate(inputs)
        return own._replace(noise=own.noise * inputs[:, 0] / 100)

    monkeypatch.setattr(posterior, "at_codes", with_varying_noise)


def test_text_and_booleans_are_learned_and_the_identifier_is_not(posterior):
    assert np.sqrt(np.mean((posterior.predict(NEW) - truth(NEW)) ** 2)) < NOISE
    assert posterior.columns == list(X)
    (warning,) = fitted()[1]
    assert "'code' looks like an identifier" in warning


@pytest.mark.parametrize(
    "method", ["predict", "sample", "sample_start", "sample_noise", "interval"]
)
def test_every_method_matches_columns_by_name(posterior, method):
    call = getattr(posterior, method)
    np.testing.assert_array_equal(call(NEW.iloc[:, ::-1]), call(NEW[list(X)].to_numpy()))
    with pytest.raises(ValueError, match="no column 'town'"):
        call(NEW.drop(columns="town"))


def test_an_unseen_category_warns_at_the_callers_line(posterior):
    table = NEW[:1].loc[[0, 0, 0]].assign(town=["Rome", "Paris", "Bern"])
    with pytest.warns(jaxbnn.DataWarning, match="'Paris'") as caught:
        rome, paris, bern = posterior.predict(table)
    assert rome < paris < bern and caught[0].filename == __file__


@pytest.mark.usefixtures("varying_noise")
def test_intervals_and_densities_use_each_rows_noise(posterior):
    f, noise = posterior.sample(NEW), posterior.sample_noise(NEW)
    assert noise.shape == f.shape and np.ptp(noise[0, 0]) > 1
    _, high = posterior.interval(NEW, 0.8, of="y")
    np.testing.assert_allclose(stats.norm.cdf(high, f, noise).mean(axis=(0, 1)), 0.9, atol=1e-4)
    density = stats.norm.pdf(NEW["price"], f, noise).mean(axis=(0, 1))
    np.testing.assert_allclose(posterior.log_density(NEW, NEW["price"]), np.log(density))


def test_inclusion_separates_the_columns_under_a_dense_prior(posterior):
    inclusion = pd.Series(posterior.inclusion(), posterior.columns)
    assert inclusion[["area", "town", "garden"]].min() > 0.95
    assert inclusion[["luck", "colour"]].max() < 0.3 and inclusion["code"] == 0


def test_weights_use_an_input_if_two_draws_agree_on_a_large_effect():
    x = np.random.default_rng(0).normal(size=(256, 4))
    # Large, just large enough, too small, and of opposite signs in the two chains.
    theta = np.array([[[2, 0.3, 0.2, 1, 0]], [[2, 0.3, 0.2, -1, 0]]], np.float32)
    draws = WeightDraws(jaxbnn.Network(4, depth=0), theta)
    assert uses_inputs(draws, x, np.ones((2, 1))).tolist() == [[[True, True, False, False]]] * 2


def test_an_atom_too_small_to_notice_does_not_include_its_input():
    weights = np.tile([1.0, 0.01], (1, 2, 1))
    inputs, slopes = np.tile([[0], [1]], (1, 2, 1, 1)), np.ones((1, 2, 2, 1))
    draws = AtomDraws(3, np.zeros((1, 2)), weights, inputs, slopes, 0 * weights, 0 * weights + 1)
    x = np.random.default_rng(0).uniform(size=(256, 3))
    assert uses_inputs(draws, x, np.full((1, 2), 0.2)).tolist() == [[[True, False, False]] * 2]


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_saved_posterior_answers_alike_and_holds_no_rows(posterior, tmp_path, way):
    posterior.save(tmp_path / "fit")
    content = (tmp_path / "fit").read_bytes() if way == "file" else pickle.dumps(posterior)
    opened = jaxbnn.load(tmp_path / "fit") if way == "file" else pickle.loads(content)
    np.testing.assert_array_equal(opened.sample(NEW), posterior.sample(NEW))
    np.testing.assert_array_equal(opened.inclusion(), posterior.inclusion())
    assert not any(value.tobytes() in content for value in [*X["area"].values, *Y.values])
    with pytest.raises(ValueError, match="training_data=True"):
        opened.training_data()


def test_the_rows_are_saved_when_asked_for_and_stay_in_a_copy(posterior, tmp_path):
    posterior.save(tmp_path / "fit", training_data=True)
    for twin in (jaxbnn.load(tmp_path / "fit"), copy.deepcopy(posterior)):
        x, y = twin.training_data()
        assert x.to_dict("list") == X.drop(columns="code").to_dict("list")
        pd.testing.assert_series_equal(y, Y)


def test_saving_again_keeps_a_files_mode_and_a_link(posterior, tmp_path):
    (path := tmp_path / "fit").touch(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    posterior.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and path.stat().st_size


@pytest.mark.parametrize("area", [1000, 1e39, -1e308])
def test_a_far_input_is_named_and_gets_a_number(posterior, area):
    with pytest.warns(jaxbnn.DataWarning, match="'area' has .* far outside .* within 40 to 160"):
        found = [posterior.predict(x := NEW.assign(area=area)), *posterior.interval(x, of="y")]
    assert np.isfinite(found).all()


@pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore:Estimated shape", "ignore:::arviz.plots.backends.matplotlib"
)
def test_arviz_summarises_plots_and_cross_validates(posterior):
    import arviz
    import matplotlib.pyplot as plt

    data = posterior.to_arviz(rows=2)
    summary = arviz.summary(data, round_to=6)
    rows = data["posterior"]["row"].values
    assert list(summary.index) == [f"f[{row}]" for row in rows] + ["noise"]
    expected = [*posterior.predict(X.iloc[rows]), posterior.noise.mean()]
    assert summary["mean"].tolist() == pytest.approx(expected, rel=1e-4)

    plt.switch_backend("agg")
    arviz.plot_trace(data)
    assert sum(len(axes.lines) for axes in plt.gcf().axes) >= 3 * 2
    plt.close("all")

    loo = arviz.loo(data)
    elpd = (loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd) / ROWS
    assert elpd < posterior.log_density(X, Y).mean()
    assert elpd == pytest.approx(posterior.log_density(NEW, NEW["price"]).mean(), abs=0.3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.usefixtures("varying_noise")
def test_arviz_gets_each_rows_noise(posterior):
    data, noise = posterior.to_arviz(), posterior.sample_noise(X)
    np.testing.assert_array_equal(data["posterior"]["noise"], noise[..., data["posterior"]["row"]])
    expected = stats.norm.logpdf(Y, posterior.sample(X), noise)
    np.testing.assert_allclose(data["log_likelihood"]["y"], expected)
