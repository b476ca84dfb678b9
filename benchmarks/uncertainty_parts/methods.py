"""The default fit and its peers, each as an object with a posterior's `predict` and `interval`."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import jaxbnn

OURS, PROCESS = "jaxbnn", "Gaussian process"
LARGEST_PROCESS = 1000  # Rows. It costs their cube.
MOST_LENGTHS = 8  # More inputs share one, or a fit would take minutes.


class Peer(NamedTuple):
    """`moments` gives the (draws, rows) means, and the variances of f and of y about them."""

    moments: Callable[[np.ndarray], tuple]
    numeric: Callable[[Any], np.ndarray]

    def predict(self, x: Any) -> np.ndarray:
        return self.moments(self.numeric(x))[0].mean(axis=0)

    def interval(self, x: Any, level: float = 0.9, of: str = "f") -> np.ndarray:
        means, *variances = self.moments(self.numeric(x))
        spread, shares = np.sqrt(variances[of == "y"]), np.array([1 - level, 1 + level]) / 2
        if len(means) == 1:
            return means + spread * stats.norm.ppf(shares)[:, None]
        return np.quantile(np.random.default_rng(0).normal(means, spread), shares, axis=0)


def ours(x: Any, y: np.ndarray, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return jaxbnn.fit(x, y, progress=False, **options)


def on_our_inputs(fit: Callable) -> Callable[[Any, np.ndarray], Peer]:
    """A peer sees the same standardised indicators and cycles as our networks do."""

    def fitted(x: Any, y: np.ndarray) -> Peer:
        from jaxbnn.core.scaling import Scaling
        from jaxbnn.tables.training import read_training

        encoding, rows, _ = read_training(x, pd.Series(y, getattr(x, "index", None)))
        scaling = Scaling.standardising(inputs := encoding.expand(rows.codes), rows.y, None)
        with warnings.catch_warnings(action="ignore"):
            moments = fit(scaling.inputs(inputs), scaling.targets(rows.y))

        def restored(x: np.ndarray) -> tuple:
            means, *variances = moments(x)
            return scaling.restore(means), *(scaling.y_scale**2 * own for own in variances)

        return Peer(restored, lambda x: scaling.inputs(encoding.expand(encoding.read(x)[0])))

    return fitted


@on_our_inputs
def gaussian_process(x: np.ndarray, y: np.ndarray) -> Callable:
    """Matérn 5/2, with a length for each input, all by maximum marginal likelihood."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    lengths = np.ones(x.shape[1]) if x.shape[1] <= MOST_LENGTHS else np.sqrt(x.shape[1])
    kernel = 1.0 * kernels.Matern(lengths, nu=2.5) + kernels.WhiteKernel(0.1)
    some = np.random.default_rng(0).permutation(len(y))[:LARGEST_PROCESS]
    model = GaussianProcessRegressor(kernel).fit(x[some], y[some])

    def moments(x: np.ndarray) -> tuple:
        mean, spread = model.predict(x, return_std=True)
        return mean[None], np.maximum(spread**2 - model.kernel_.k2.noise_level, 0), spread**2

    return moments


@on_our_inputs
def bartz(x: np.ndarray, y: np.ndarray) -> Callable:
    from tabular_methods import fitted_bartz

    model, noise = fitted_bartz(x, y, num_chains=1, n_burn=500, n_save=500)
    return lambda x: (np.asarray(model.predict(np.float32(x.T), kind="mean_samples")), 0, noise**2)


@on_our_inputs
def catboost(x: np.ndarray, y: np.ndarray) -> Callable:
    """Its uncertainty mode: a learned variance, and a virtual ensemble of ten for f."""
    from catboost import CatBoostRegressor

    # Without stopping early its variances collapse on the training rows.
    order = np.random.default_rng(0).permutation(len(y))
    held, kept = np.split(order, [len(y) // 5])
    options = {"loss_function": "RMSEWithUncertainty", "posterior_sampling": True, "verbose": False}
    options |= {"allow_writing_files": False, "learning_rate": 0.03}
    trial = CatBoostRegressor(**options).fit(x[kept], y[kept], eval_set=(x[held], y[held]))
    model = CatBoostRegressor(max(trial.tree_count_, 50), **options).fit(x, y)

    def moments(x: np.ndarray) -> tuple:
        _, of_f, of_noise = model.virtual_ensembles_predict(x, "TotalUncertainty").T
        return model.predict(x)[None, :, 0], of_f, of_f + of_noise

    return moments


METHODS = {OURS: ours, PROCESS: gaussian_process, "bartz": bartz, "CatBoost": catboost}
