"""What the default prior, "auto", stands for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from jaxbnn.core.model import Sampler
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.hybrid.prior import Hybrid
from jaxbnn.models.weights.prior.base import Prior
from jaxbnn.models.weights.prior.mixture import Mixture

STRETCHES = 4  # Of the sorted rows, whose noise is compared.
LEAST_RATIO, LARGEST_CHANCE = 1.5, 1e-4


def is_auto(choice: Any) -> bool:
    return isinstance(choice, str) and choice.strip().lower() == "auto"


def prior(inputs: int, sampler: Sampler | None, has_network: bool, needs_hybrid: bool) -> Prior:
    """The hybrid, unless `atoms` is more accurate or the other options rule it out."""
    if has_network:
        return Mixture()
    if sampler is None:
        return Hybrid() if inputs > 1 or needs_hybrid else Atoms()
    return next(
        own for own in (Hybrid(), Atoms(), Mixture()) if isinstance(own, sampler.prior_family)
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
