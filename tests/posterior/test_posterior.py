"""The posterior's methods against hand computation, and its files."""

import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from scipy import special, stats
from small_fit import NETWORK, NOISE, TRUTH, X, Y, healthy, rms

import jaxbnn
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.posterior.predictive import Predictive

NEW_X = np.random.default_rng(1).uniform(-1, 1, (300, 2))
NEW_Y = 5 + 2 * abs(NEW_X[:, 0]) + np.linspace(-1, 1, 300)


@pytest.fixture(scope="module")
def posterior():
    return healthy()


@pytest.fixture(scope="module")
def values(posterior):
    """(all draws, rows) values of f at NEW_X, from the weights alone."""
    theta = posterior.theta.reshape(-1, NETWORK.size).astype(float)
    activations = ((NEW_X - X.mean(axis=0)) / X.std(axis=0)).T
    for outputs, inputs in [(8, 2), (8, 8), (1, 8)]:
        weights, biases, theta = np.split(theta, [outputs * inputs, outputs * (inputs + 1)], axis=1)
        linear = weights.reshape(-1, outputs, inputs) @ activations + biases[..., None]
        activations = np.maximum(linear, 0)
    return Y.mean() + Y.std() * linear[:, 0]


@pytest.fixture
def saved(posterior, tmp_path):
    posterior.save(tmp_path / "fit")
    return tmp_path / "fit"


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(
        "jaxbnn.posterior.posterior.VALUES_AT_ONCE", 1
    )  # NEW_X then spans two chunks.


def test_the_fit_is_close_to_the_truth(posterior):
    low, high = posterior.interval(X, 0.95)
    assert rms(posterior.predict(X) - TRUTH) < NOISE / 2
    assert np.mean((low < TRUTH) & (high > TRUTH)) > 0.72  # Seeds give 0.85, give or take 0.03.


def test_sample_predict_and_interval(posterior, values):
    np.testing.assert_allclose(posterior.sample(NEW_X), values.reshape(4, 200, -1), atol=1e-4)
    np.testing.assert_allclose(posterior.predict(NEW_X), values.mean(axis=0), atol=1e-4)
    expected = np.quantile(values, [0.1, 0.9], axis=0)
    np.testing.assert_allclose(posterior.interval(NEW_X, 0.8), expected, atol=1e-4)


def test_interval_for_a_new_observation(posterior, values):
    for bound, share in zip(posterior.interval(NEW_X, 0.9, of="y"), (0.05, 0.95), strict=True):
        below = stats.norm.cdf(bound, values, posterior.noise.reshape(-1, 1)).mean(axis=0)
        np.testing.assert_allclose(below, share, atol=1e-4)


def test_log_density(posterior, values):
    density = stats.norm.pdf(NEW_Y, values, posterior.noise.reshape(-1, 1)).mean(axis=0)
    np.testing.assert_allclose(posterior.log_density(NEW_X, NEW_Y), np.log(density), atol=1e-3)
    assert np.isfinite(posterior.log_density(NEW_X, NEW_Y + 1e6)).all()


def test_no_new_rows(posterior):
    none = NEW_X[:0]
    assert posterior.sample(none).shape == (4, 200, 0)
    assert posterior.predict(none).shape == posterior.log_density(none, []).shape == (0,)
    assert np.shape(posterior.interval(none, of="y")) == (2, 0)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("predict", ([0.1, 0.2],), r"shape \(rows, 2\), even for a single row"),
        ("sample", ([[0.1, np.inf]],), "row 0, column 1"),
        ("interval", (NEW_X, 90), "level must be .* between 0 and 1"),
        ("interval", (NEW_X, 0.9, "z"), "Choose from: f, y"),
        ("log_density", (NEW_X, [1.0]), "300 rows but y has 1"),
    ],
)
def test_mistakes_are_named(posterior, method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(posterior, method)(*arguments)


def test_a_saved_posterior_loads_unchanged(posterior, saved):
    loaded = jaxbnn.load(str(saved))
    assert list(saved.parent.iterdir()) == [saved]
    assert loaded.summary() == posterior.summary()
    assert (loaded.network, loaded.settings) == (posterior.network, posterior.settings)
    np.testing.assert_array_equal(loaded.noise, posterior.noise)
    np.testing.assert_array_equal(loaded.sample(NEW_X), posterior.sample(NEW_X))
    np.testing.assert_array_equal(loaded.sample_start(NEW_X), posterior.sample_start(NEW_X))


def test_a_failed_save_keeps_the_old_file(posterior, saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left")

    saved.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space left"):
        posterior.save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize("length", [0, 5, 200, -1])
def test_a_truncated_file_is_refused(saved, length):
    saved.write_bytes(saved.read_bytes()[:length])
    with pytest.raises(ValueError, match="damaged"):
        jaxbnn.load(saved)


@pytest.mark.parametrize(
    "content", [b"x,y\n1,2\n", pickle.dumps([1.0]), safetensors.numpy.save({"a": np.ones(1)})]
)
def test_a_foreign_file_is_refused(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match="not a jaxbnn posterior file"):
        jaxbnn.load(tmp_path / "file")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": "999"}, "version 999.*Upgrade jaxbnn"),
        ({"version": "one"}, "damaged"),
        ({"details": "{"}, "damaged"),
        ({"details": "{}"}, "damaged"),
    ],
)
def test_a_newer_or_altered_file_is_refused(saved, change, message):
    with safe_open(saved, framework="numpy") as file:
        metadata = file.metadata() | change
    arrays = safetensors.numpy.load(saved.read_bytes())
    saved.write_bytes(safetensors.numpy.save(arrays, metadata))
    with pytest.raises(ValueError, match=message):
        jaxbnn.load(saved)


def test_a_folder_or_a_missing_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="is a folder"):
        jaxbnn.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        jaxbnn.load(tmp_path / "absent")


@settings(deadline=None, derandomize=True, max_examples=100)
@given(
    st.sampled_from([1, 2, 20, 100]),
    st.sampled_from([0, 0.1, 3, 1000]),
    st.sampled_from([0, 3]),
    st.sampled_from([1e-6, 0.05, 0.37, 0.95, 1 - 1e-6]),
)
def test_mixture_quantiles_hold_their_share(draws, scatter, log_scatter, share):
    rng = np.random.default_rng(draws)
    means = 1e4 + scatter * rng.standard_t(2, (draws, 20))
    scales = np.exp(log_scatter * rng.uniform(size=means.shape))
    found = Predictive(Normal(), means, scales, None).quantiles([share])[0]
    below, above = (special.ndtr((found + step - means) / scales).mean(0) for step in (-0.01, 0.01))
    rounding = 1e-5 * min(share, 1 - share)
    assert np.all((below <= share + rounding) & (share - rounding <= above))
