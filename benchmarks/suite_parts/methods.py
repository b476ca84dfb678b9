"""Each method takes a task and training rows, and returns a forecaster of new rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

REGRESSION, CLASSES, COUNT = "regression", "classes", "count"
OURS, REFERENCE = "jaxbnn", "CatBoost"


class Forecast(NamedTuple):
    """Of each test row. Regression needs the first two, and the other tasks the last."""

    mean: np.ndarray | None = None
    draws: np.ndarray | None = None  # (draws, rows) new observations.
    log_chance: np.ndarray | None = None


Forecaster = Callable[[pd.DataFrame, np.ndarray], Forecast]


def fit_jaxbnn(task: str, x: pd.DataFrame, y: np.ndarray) -> Forecaster:
    import jaxbnn

    posterior = jaxbnn.fit(x, y, **{} if task == REGRESSION else {"likelihood": task})

    def forecast(x: pd.DataFrame, y: np.ndarray) -> Forecast:
        if task != REGRESSION:
            return Forecast(log_chance=posterior.log_density(x, y))
        return Forecast(posterior.predict(x), np.concatenate(posterior.sample_y(x)))

    return forecast


def fit_catboost(task: str, x: pd.DataFrame, y: np.ndarray) -> Forecaster:
    from catboost import CatBoostClassifier, CatBoostRegressor

    def filled(x: pd.DataFrame) -> pd.DataFrame:
        return x.fillna(dict.fromkeys(_texts(x), ""))

    options = {"cat_features": _texts(x), "verbose": False, "allow_writing_files": False}
    options |= {"loss_function": "Poisson"} if task == COUNT else {}
    model = (CatBoostClassifier if task == CLASSES else CatBoostRegressor)(**options)
    return _forecaster(task, model.fit(filled(x), y), filled)


def fit_lightgbm(task: str, x: pd.DataFrame, y: np.ndarray) -> Forecaster:
    from lightgbm import LGBMClassifier, LGBMRegressor

    def typed(x: pd.DataFrame) -> pd.DataFrame:
        """LightGBM matches new rows' categories to the old, and refuses some signs in names."""
        return x.astype(dict.fromkeys(_texts(x), "category")).set_axis(range(x.shape[1]), axis=1)

    options = {"verbose": -1} | ({"objective": "poisson"} if task == COUNT else {})
    model = (LGBMClassifier if task == CLASSES else LGBMRegressor)(**options)
    return _forecaster(task, model.fit(typed(x), y), typed)


def fit_linear(task: str, x: pd.DataFrame, y: np.ndarray) -> Forecaster:
    """Ridge or logistic regression with a cross-validated penalty, or a negative binomial one."""
    from sklearn.linear_model import LogisticRegressionCV, RidgeCV

    numeric = _numeric(x)
    if task == COUNT:
        log_chances = negative_binomial(numeric(x), y)
        return lambda x, y: Forecast(log_chance=log_chances(numeric(x), y))
    if task == CLASSES:
        model = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    else:
        model = RidgeCV(np.logspace(-6, 6, 25))
    return _forecaster(task, model.fit(numeric(x), y), numeric)


def negative_binomial(x: np.ndarray, y: np.ndarray) -> Callable:
    """The mode under standard normal slopes, which keep a level with only zeros finite."""

    def log_chances(own: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        log_size, log_mean = own[0], own[1] + x @ own[2:]
        return stats.nbinom.logpmf(y, np.exp(log_size), special.expit(log_size - log_mean))

    def loss(own: np.ndarray) -> float:
        return (own[2:] @ own[2:] / 2 - log_chances(own, x, y).sum()) / len(y)

    first = np.r_[0, np.log(y.mean()), np.zeros(x.shape[1])]
    best = optimize.minimize(loss, first, method="BFGS").x
    return lambda x, y: log_chances(best, x, y)


def fit_bartz(task: str, x: pd.DataFrame, y: np.ndarray) -> Forecaster:
    from bartz import Bart
    from tabular_methods import fitted_bartz

    numeric = _numeric(x)
    if task == CLASSES:
        model = Bart(numeric(x).T, np.float32(y), outcome_type="binary", printevery=None)
    else:
        model, noise = fitted_bartz(numeric(x), y)

    def means(x: pd.DataFrame) -> np.ndarray:
        return np.asarray(model.predict(numeric(x).T, kind="mean_samples"), float)

    def forecast(x: pd.DataFrame, y: np.ndarray) -> Forecast:
        each = means(x)
        if task == CLASSES:
            return Forecast(log_chance=stats.bernoulli.logpmf(y, each.mean(axis=0)))
        return Forecast(each.mean(axis=0), np.random.default_rng(0).normal(each, noise))

    means(x[:1])  # This waits for the chains.
    return forecast


def _forecaster(task: str, model: Any, prepared: Callable) -> Forecaster:
    def forecast(x: pd.DataFrame, y: np.ndarray) -> Forecast:
        if task == CLASSES:
            return Forecast(log_chance=np.log(model.predict_proba(prepared(x))[range(len(y)), y]))
        mean = model.predict(prepared(x))
        if task == COUNT:
            return Forecast(log_chance=stats.poisson.logpmf(y, mean))
        return Forecast(mean)

    return forecast


def _texts(x: pd.DataFrame) -> list[str]:
    return list(x.select_dtypes(exclude=["number", "bool"]))


def _numeric(x: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """Indicators for texts, and standardised numbers with their gaps filled and marked."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), _texts(x)),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    ).fit(x)
    return lambda x: np.float32(columns.transform(x))


class Method(NamedTuple):
    fit: Callable[[str, pd.DataFrame, np.ndarray], Forecaster]
    preloaded: str  # Imported before the clock starts.
    folders: tuple[str, ...] = ("regression", "binary", "multiclass", "count")


METHODS = {
    OURS: Method(fit_jaxbnn, "jaxbnn.fitting.fit"),
    REFERENCE: Method(fit_catboost, "catboost"),
    "LightGBM": Method(fit_lightgbm, "lightgbm"),
    "linear": Method(fit_linear, "sklearn.linear_model"),
    "bartz": Method(fit_bartz, "bartz", ("regression", "binary")),
}
