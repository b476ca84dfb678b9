"""The estimators keep scikit-learn's contract."""

import pickle
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from houses import NEW, OPTIONS, X, Y, fitted
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxbnn
from jaxbnn.core.program import Record
from jaxbnn.engine.loop import Engine, Run
from jaxbnn.tables.training import read_training

pytestmark = pytest.mark.filterwarnings(
    "ignore::jaxbnn.DataWarning", "ignore::jaxbnn.SamplingWarning"
)


@pytest.fixture
def exact_linear_sampler(monkeypatch):
    """Real posteriors without compiling a sampler for each of dozens of data shapes."""

    def run(engine, program, data, *, chains, draws, seed, **_):
        design = np.column_stack([data.x, np.ones(len(data.x))]).astype(float)
        weighted = 4 * design.T * (1 if data.weights is None else data.weights)
        root = np.linalg.cholesky(np.linalg.inv(weighted @ design + np.eye(design.shape[1])))
        y = data.y if program.density.likelihood.is_additive else 2 * data.y - 1
        normals = np.random.default_rng(seed).normal(size=(chains, draws, len(root)))
        theta, ones = (normals + root.T @ weighted @ y) @ root.T, np.ones((chains, draws))
        records = Record(theta, ones / 2, ones, {})
        return Run(jax.tree.map(lambda leaf: leaf[:, 0], records), records)

    def fit(x, y, **options):
        inputs = len(read_training(x, y, None, isinstance(y, pd.Categorical))[0].sources)
        linear = {"network": jaxbnn.Network(inputs, depth=0), "chains": 1, "draws": 8}
        with jax.enable_x64():  # Some checks ask for 7 digits.
            return jaxbnn.fit(x, y, **linear | options)

    monkeypatch.setattr(Engine, "run", run)
    monkeypatch.setattr("jaxbnn.estimator.fit", fit)


@pytest.fixture(scope="module")
def regressor():
    return jaxbnn.BNNRegressor(**OPTIONS).fit(X, Y)


@pytest.mark.usefixtures("exact_linear_sampler")
@pytest.mark.parametrize("kind", [jaxbnn.BNNRegressor, jaxbnn.BNNClassifier])
def test_scikit_learns_own_checks(kind):
    results = check_estimator(kind("gaussian"), on_skip=None)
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


@pytest.mark.usefixtures("exact_linear_sampler")
def test_a_classifier_takes_frames_and_a_class_that_a_fold_lacks():
    labels = np.where(np.median(Y) < Y, "dear", "cheap").astype(object)
    labels[0] = "unique"
    assert cross_val_score(jaxbnn.BNNClassifier("gaussian"), X, labels, cv=KFold(3)).min() > 0.7
    weights = np.arange(len(Y)) > 0
    classifier = jaxbnn.BNNClassifier("gaussian").fit(X, labels, weights)
    assert (
        classifier.classes_.tolist() == classifier.posterior_.classes.tolist() == ["cheap", "dear"]
    )


@pytest.mark.usefixtures("exact_linear_sampler")
def test_a_regressor_takes_truth_values_for_numbers_and_refuses_labels():
    regressor = jaxbnn.BNNRegressor("gaussian")
    assert regressor.fit(X, np.median(Y) < Y).posterior_.likelihood.is_additive
    with pytest.raises(ValueError, match="holds classes"):
        regressor.fit(X, X["town"])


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
