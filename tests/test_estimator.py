"""`BNNRegressor` keeps scikit-learn's contract."""

import pickle
import sys

import numpy as np
import pytest
from houses import NEW, OPTIONS, X, Y, fitted
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxbnn
from jaxbnn.core.scaling import Scaling
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.models.weights.draws import WeightDraws
from jaxbnn.posterior.diagnostics import summarise
from jaxbnn.tables.training import read_training

pytestmark = pytest.mark.filterwarnings(
    "ignore::jaxbnn.DataWarning", "ignore::jaxbnn.SamplingWarning"
)


@pytest.fixture
def exact_linear_sampler(monkeypatch):
    """Real posteriors without compiling a sampler for each of dozens of data shapes."""

    def fit(x, y, seed, **options):
        encoding, training, _ = read_training(x, y)
        inputs = encoding.expand(training.codes)
        scaling = Scaling.standardising(inputs, training.y, None)
        design = np.column_stack([scaling.inputs(inputs), np.ones(len(inputs))])
        covariance = np.linalg.inv(4 * design.T @ design + np.eye(design.shape[1]))
        mean = 4 * covariance @ design.T @ scaling.targets(training.y)
        theta = np.random.default_rng(seed).multivariate_normal(mean, covariance, (1, 8))
        draws = WeightDraws(jaxbnn.Network(inputs.shape[1], depth=0), theta.astype(np.float32))
        noise = np.full((1, 8), scaling.y_scale / 2)
        summary = summarise(draws.evaluate(design[:, :-1]).f, noise, {}, [], [], "posterior")
        return jaxbnn.Posterior(
            draws,
            draws,
            noise,
            None,
            Normal(),
            scaling,
            summary,
            options | {"likelihood": {"name": "normal"}},
            encoding,
            training,
        )

    monkeypatch.setattr("jaxbnn.estimator.fit", fit)


@pytest.fixture(scope="module")
def regressor():
    return jaxbnn.BNNRegressor(**OPTIONS).fit(X, Y)


@pytest.mark.usefixtures("exact_linear_sampler")
def test_scikit_learns_own_checks():
    results = check_estimator(jaxbnn.BNNRegressor("gaussian"), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.usefixtures("exact_linear_sampler")
def test_pipelines_cross_validation_and_search():
    regressor = jaxbnn.BNNRegressor("gaussian")
    assert cross_val_score(regressor, X, Y, cv=3).min() > 0.6
    columns = make_column_transformer(
        (OneHotEncoder(), ["town", "garden"]),
        (StandardScaler(), make_column_selector(dtype_include=float)),
    )
    grid = {"bnnregressor__draws": [8, 9]}
    search = GridSearchCV(make_pipeline(columns, regressor), grid, cv=2).fit(X, Y)
    best = search.best_estimator_
    assert best[-1].posterior_.settings["draws"] == search.best_params_["bnnregressor__draws"]
    assert search.best_score_ > 0.6 and np.shape(best.predict(NEW, return_std=True)) == (2, 60)


@pytest.mark.usefixtures("exact_linear_sampler")
def test_a_random_state_object_gives_the_seed():
    first, again, other = (
        jaxbnn.BNNRegressor("gaussian", random_state=np.random.RandomState(seed))
        .fit(X, Y)
        .predict(NEW)
        for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).all()


def test_it_is_fit_under_another_name_and_pickles(regressor):
    assert list(regressor.feature_names_in_) == list(X) and regressor.n_features_in_ == 6
    copy = pickle.loads(pickle.dumps(regressor))
    np.testing.assert_array_equal(
        copy.predict(NEW.iloc[::-1, ::-1])[::-1], fitted()[0].predict(NEW)
    )


def test_the_standard_deviation_is_that_of_a_new_observation(regressor, monkeypatch):
    monkeypatch.setattr("jaxbnn.estimator.ROWS_AT_ONCE", 50)
    mean, std = regressor.predict(NEW, return_std=True)
    low, high = regressor.posterior_.interval(NEW, 0.6827, of="y")
    np.testing.assert_allclose(mean, regressor.predict(NEW))
    # The two agree for a normal. At a few rows the draws have heavier tails.
    gaps = abs(2 * std / (high - low) - 1)
    assert np.median(gaps) < 0.02 and gaps.max() < 0.2


def test_without_scikit_learn_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "jaxbnn.estimator", raising=False)
    assert all(hasattr(jaxbnn, name) for name in jaxbnn.__all__)
    with pytest.raises(ImportError, match=r"jaxbnn\[sklearn\]"):
        jaxbnn.BNNRegressor()
