"""`jaxbnn.fit` as a scikit-learn regressor and classifier."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.fitting.fit import fit
from jaxbnn.tables import messages, targets
from jaxbnn.tables.columns import Number
from jaxbnn.tables.frames import native
from jaxbnn.tables.style import Style

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "BNNRegressor and BNNClassifier need scikit-learn 1.6 or later: "
        "pip install 'jaxbnn[sklearn]'"
    ) from error

ARRAY_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
ROWS_AT_ONCE = 4096  # Their values in every draw are held together.


class Estimator(BaseEstimator):
    """What the two share."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _validated(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Any]:
        if isinstance(X := native(X), pd.DataFrame):
            validate_data(self, X, y, skip_check_array=True)
            return X, native(y)
        return validate_data(self, X, y, **checks, **ARRAY_CHECKS)

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> None:
        options = self.get_params(deep=False) | {"sample_weight": sample_weight}
        seed = options.pop("random_state")
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        given = {name: value for name, value in options.items() if value is not None}
        self.posterior_ = fit(X, y, seed=seed, **given)

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self, "posterior_")
        if self.posterior_.encoding.is_named:
            return X
        return validate_data(self, X, reset=False, **ARRAY_CHECKS)


class BNNRegressor(RegressorMixin, Estimator):
    """A Bayesian ReLU network. A frame may hold text, categories, booleans, dates and gaps.

    It needs the extra `jaxbnn[sklearn]`. A fitted one can be pickled.

    Parameters
    ----------
    prior, sampler, likelihood, network, noise, standardize, chains, draws, warmup, batch_size
        As for `jaxbnn.fit`. None leaves an option at its default there.
    mc_error
        The same.
    progress
        Whether to show it on standard error.
    random_state
        The `seed` of `jaxbnn.fit`, or a `RandomState` or None to draw one.

    Attributes
    ----------
    posterior_
        The `Posterior`, for intervals, inclusion and diagnostics.
    n_features_in_, feature_names_in_
        The number of columns in `fit`, and their names if all were text.

    Examples
    --------
    >>> regressor = jaxbnn.BNNRegressor(random_state=0).fit(x.reshape(-1, 1), y)
    >>> mean, std = regressor.predict([[0.5]], return_std=True)
    """

    def __init__(
        self,
        prior: Any = "auto",
        *,
        sampler: Any = "auto",
        likelihood: Any = "auto",
        network: Any = None,
        noise: Any = None,
        standardize: bool = True,
        chains: int | None = None,
        draws: int | None = None,
        warmup: int | None = None,
        batch_size: int | None = None,
        mc_error: float | None = None,
        random_state: Any = 0,
        progress: bool | None = False,
    ) -> None:
        self.prior = prior
        self.sampler = sampler
        self.likelihood = likelihood
        self.network = network
        self.noise = noise
        self.standardize = standardize
        self.chains = chains
        self.draws = draws
        self.warmup = warmup
        self.batch_size = batch_size
        self.mc_error = mc_error
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X, y
            A frame or a (rows, inputs) matrix, and (rows,) targets.
        sample_weight
            How often each row counts.
        """
        X, y = self._validated(X, y, y_numeric=True)
        cells = targets.as_cells(y, pd.RangeIndex(X.shape[0]))
        if targets.holds_classes(cells, Style()):  # Truth values and rating scales are numbers.
            y = targets.read(Number("y"), cells, len(cells), Style())[0]
        self._sample(X, y, sample_weight)
        return self

    def predict(self, X: Any, return_std: bool = False) -> NDArray | tuple[NDArray, NDArray]:
        """The posterior mean at each row.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        return_std
            Whether to return the standard deviation of a new observation too, noise included.
        """
        X = self._new_rows(X)
        if not return_std:
            return self.posterior_.predict(X)
        codes, notes = self.posterior_.encoding.read(X)
        messages.warn(notes, stacklevel=2)
        parts = np.split(codes, range(ROWS_AT_ONCE, len(codes), ROWS_AT_ONCE))
        mean, std = np.hstack([self._moments(part) for part in parts])
        return mean, std

    def _moments(self, codes: NDArray) -> tuple[NDArray, NDArray]:
        own = self.posterior_.at_codes(codes).pooled()
        means = own.means()
        return means.mean(axis=0), np.sqrt(means.var(axis=0) + own.each.variance().mean(axis=0))


class BNNClassifier(ClassifierMixin, Estimator):
    """A Bayesian ReLU network for two or more classes. It takes the frames of `BNNRegressor`.

    Parameters
    ----------
    prior, sampler, network, standardize, chains, draws, warmup, batch_size, mc_error
        As for `jaxbnn.fit`. None leaves an option at its default there.
    progress, random_state
        As for `BNNRegressor`.

    Attributes
    ----------
    classes_
        The sorted labels of the rows that count.
    posterior_, n_features_in_, feature_names_in_
        As for `BNNRegressor`.

    Examples
    --------
    >>> classifier = jaxbnn.BNNClassifier().fit(x.reshape(-1, 1), np.where(y > 1, "high", "low"))
    >>> label, chances = classifier.predict([[0.5]]), classifier.predict_proba([[0.5]])
    """

    def __init__(
        self,
        prior: Any = "auto",
        *,
        sampler: Any = "auto",
        network: Any = None,
        standardize: bool = True,
        chains: int | None = None,
        draws: int | None = None,
        warmup: int | None = None,
        batch_size: int | None = None,
        mc_error: float | None = None,
        random_state: Any = 0,
        progress: bool | None = False,
    ) -> None:
        self.prior = prior
        self.sampler = sampler
        self.network = network
        self.standardize = standardize
        self.chains = chains
        self.draws = draws
        self.warmup = warmup
        self.batch_size = batch_size
        self.mc_error = mc_error
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X, y
            A frame or a (rows, inputs) matrix, and (rows,) labels.
        sample_weight
            How often each row counts.
        """
        X, y = self._validated(X, y)
        if pd.isna(labels := column_or_1d(y, warn=True)).any():
            raise ValueError("y has a gap (NaN). Drop those rows or fill the labels in.")
        check_classification_targets(labels)
        self._sample(X, pd.Categorical(labels, np.unique(labels)), sample_weight)
        # The posterior spells its labels in its own way, and a row without weight has none.
        rows = self.posterior_.training_rows()
        self.classes_ = np.unique(labels if rows.is_fitted is None else labels[rows.is_fitted])
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """(rows, classes) posterior probabilities, in the order of `classes_`.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        """
        X = self._new_rows(X)
        return self.posterior_.predict_proba(X)

    def predict(self, X: Any) -> NDArray:
        """The likeliest label of each row.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
