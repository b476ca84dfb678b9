"""What the default prior, "auto", stands for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import Prior
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.atoms.sampler import ReversibleJump
from jaxbnn.models.hybrid.prior import Hybrid
from jaxbnn.models.hybrid.sampler import Alternating
from jaxbnn.models.weights.prior.shrinkage import Mixture

STRETCHES = 4  # Of the sorted rows, whose noise is compared.
LEAST_RATIO, LARGEST_CHANCE = 1.5, 1e-4


def is_auto(choice: Any) -> bool:
    return isinstance(choice, str) and choice.strip().lower() == "auto"


def prior(inputs: int, has_network: bool, likelihood: Likelihood, needs_hybrid: bool) -> Prior:
    """The hybrid, unless `atoms` is more accurate or the other options rule it out."""
    if has_network or not Alternating().accepts(likelihood):
        return Mixture()
    return (
        Hybrid()
        if inputs > 1 or needs_hybrid or not ReversibleJump().accepts(likelihood)
        else Atoms()
    )


def noise_varies(x: NDArray, y: NDArray) -> bool:
    """Whether the scatter of y about its neighbours clearly changes along the only input.

    Ranks and medians overlook the few differences that span a jump.
    """
    rows = len(y) // (3 * STRETCHES) * 3 * STRETCHES
    if x.shape[1] > 1 or rows < 15 * STRETCHES:
        return False
    # Ties in x are put in an order that depends neither on y's size nor on the order given.
    order = np.random.default_rng(0).permutation(np.lexsort((y, x[:, 0])))[:rows]
    triples = y[order[np.argsort(x[order, 0], kind="stable")]].reshape(STRETCHES, -1, 3)
    scatter = abs(triples @ [1, -2, 1])
    medians = np.median(scatter, axis=1)
    if medians.max() <= LEAST_RATIO * medians.min():
        return False
    return bool(stats.kruskal(*scatter).pvalue < LARGEST_CHANCE)
