"""Which targets set the scale of the prior. One mistyped value would otherwise set it alone."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from jaxbnn.core.scaling import Scaling

TAIL = 0.05  # Of the rows, at either end. The others are the bulk.
MARGIN = 1.5  # In the bulk's width. For normal targets it ends 6.6 standard deviations out.
NEIGHBOURS = 4


def usual_rows(x: NDArray, y: NDArray) -> NDArray[np.bool_]:
    """All but those that lie far beyond the bulk, unlike their neighbours.

    The likelihood later judges every row. This only decides where the chains begin.
    """
    low, middle, high = np.quantile(y, [TAIL, 0.5, 1 - TAIL], method="nearest")
    margin = MARGIN * (high - low)
    is_usual = (low == high) | ((low - margin <= y) & (y <= high + margin))
    if is_usual.all():
        return is_usual
    # Ties are put in an order that depends neither on y's size nor on the order given.
    order = np.random.default_rng(0).permutation(np.lexsort((y, *x.T)))
    x, y = Scaling.standardising(x, y, None).inputs(x[order]), y[order] - middle
    far = np.flatnonzero(~is_usual[order])

    def alike(around: NDArray) -> NDArray:
        """How many of each far row's neighbours lie at least half as far out."""
        return np.sum((y[around] / y[far, None] > 0.5) & (around != far[:, None]), axis=1)

    is_supported = alike(KDTree(x).query(x[far], NEIGHBOURS + 1, eps=1)[1]) >= NEIGHBOURS / 2
    for column in x.T:  # A feature along one input is spread thinly over the others.
        ascending = np.argsort(column, kind="stable")
        first = np.clip(np.argsort(ascending)[far] - NEIGHBOURS // 2, 0, len(y) - NEIGHBOURS - 1)
        is_supported |= (
            alike(ascending[first[:, None] + np.arange(NEIGHBOURS + 1)]) > NEIGHBOURS / 2
        )
    is_usual[order[far]] = is_supported
    return is_usual
