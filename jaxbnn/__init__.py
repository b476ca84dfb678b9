"""Sample Bayesian ReLU networks with JAX.

Names load on first use, so that the theory and the command line's help never import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxbnn.support import old_pickles

if TYPE_CHECKING:
    from jaxbnn import likelihoods, priors, samplers, theory
    from jaxbnn.core.custom_network import CustomNetwork
    from jaxbnn.core.network import Network
    from jaxbnn.estimator import BNNClassifier as BNNClassifier
    from jaxbnn.estimator import BNNRegressor as BNNRegressor
    from jaxbnn.fitting.fit import fit
    from jaxbnn.models.weights.state import log_posterior
    from jaxbnn.posterior.diagnostics import SamplingError, SamplingWarning
    from jaxbnn.posterior.posterior import Posterior, load
    from jaxbnn.tables.messages import DataWarning

__version__ = "0.2.0"

# Without the estimators, so that `import *` works where scikit-learn is not installed.
__all__ = [
    "CustomNetwork",
    "DataWarning",
    "Network",
    "Posterior",
    "SamplingError",
    "SamplingWarning",
    "fit",
    "likelihoods",
    "load",
    "log_posterior",
    "priors",
    "samplers",
    "theory",
]

_SUBPACKAGES = ("likelihoods", "priors", "samplers", "theory")
_HOMES = {
    "BNNClassifier": "estimator",
    "BNNRegressor": "estimator",
    "CustomNetwork": "core.custom_network",
    "DataWarning": "tables.messages",
    "Network": "core.network",
    "Posterior": "posterior",
    "SamplingError": "posterior.diagnostics",
    "SamplingWarning": "posterior.diagnostics",
    "fit": "fitting.fit",
    "load": "posterior",
    "log_posterior": "models.weights.state",
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"jaxbnn.{name}")
    if name in _HOMES:
        return getattr(import_module(f"jaxbnn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxbnn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


old_pickles.register()
