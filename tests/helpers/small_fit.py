"""One small problem for many tests: fits of the same shape share their compiled code."""

import warnings
from functools import cache

import numpy as np

import jaxbnn

ROWS, NOISE = 96, 0.2
NETWORK = jaxbnn.Network(2, depth=2, width=8)
_rng = np.random.default_rng(0)
X = _rng.uniform(-1, 1, (ROWS, 2))
TRUTH = 5 + 2 * abs(X[:, 0])
Y = TRUTH + NOISE * _rng.normal(size=ROWS)


def fit(x=X, y=Y, **options):
    """Fit quietly: the warnings are in the summary too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jaxbnn.SamplingWarning)
        return jaxbnn.fit(x, y, **{"network": NETWORK} | options)


@cache
def healthy():
    return fit()


def faults(posterior):
    """The warnings about failed chains, as opposed to slow mixing."""
    return [text for text in posterior.summary().warnings if text.startswith("Chain ")]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
