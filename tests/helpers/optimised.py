"""A linear model with closed forms, for the estimators that optimise."""

import lowering
import numpy as np

import jaxbnn
from jaxbnn.core.data import Data
from jaxbnn.fitting.fit import default_settings
from jaxbnn.models.registry import model_of

ROWS, INPUTS, NOISE, PRIOR_SCALE = 24, 7, 0.7, 0.4
NETWORK = jaxbnn.Network(INPUTS, depth=0)


def linear_data(seed=0):
    """Correlated inputs on unequal scales, and so few rows that a prior matters."""
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(ROWS, INPUTS)) + 0.6 * rng.normal(size=(ROWS, 1))) * 1.3 ** np.arange(
        -3, 4
    )
    return x, x @ [2.5, 0, -1.2, 0, 0.1, 0, 0.4] + NOISE * rng.normal(size=ROWS)


def design(x):
    return np.column_stack([x, np.ones(len(x))])


def ridge(x, y, noise, scale=PRIOR_SCALE, columns=slice(None)):
    """The posterior's mean and precision under a normal prior."""
    used = design(x)[:, columns]
    precision = used.T @ used / noise**2 + np.eye(used.shape[1]) / scale**2
    return np.linalg.solve(precision, used.T @ y / noise**2), precision


def fit(x, y, **options):
    given = {"network": NETWORK, "noise": NOISE, "standardize": False, "chains": 2}
    return jaxbnn.fit(x, y, **given | options)


def assert_lowers(sampler, prior):
    """With minibatches and a learned noise, and with chains vmapped as on an accelerator."""
    options = {"network": jaxbnn.Network(2, depth=1, width=3), "batch_size": 8}
    settings = default_settings(ROWS, 2, sampler=sampler, prior=prior, **options)
    data = Data(*map(np.float32, (np.ones((ROWS, 2)), np.ones(ROWS), 1)))
    lowering.assert_lowers(model_of(settings).program(settings), data)
