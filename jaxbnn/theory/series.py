"""Random functions of prescribed smoothness: series of cubic B-splines on dyadic grids."""

import math
from functools import partial

import numpy as np
from scipy import ndimage

from jaxbnn.theory import _validation
from jaxbnn.theory.functions import BesovFunction, Values

FINEST_LEVEL = {1: 20, 2: 10}  # By dimension. Level j cuts each axis into 2^j cells.
SMOOTHEST = 3  # A cubic spline's own smoothness when p is infinite.


def random_function(s: float, p: float = math.inf, d: int = 1, seed: int = 0) -> BesovFunction:
    """A function on [0, 1]^d that lies in B^s_{p,inf} and, up to its finest level, no smoother.

    With p = inf every spline of level j has a weight of ±2^(-js), so the function is equally rough
    everywhere. With p = 1 only 2^(jd/2) of them have one, of ±2^(-j(s - d/2)).
    The finest level has cells of 2^-20, or 2^-10 for d = 2.

    Parameters
    ----------
    s, p, d
        Besov smoothness, integrability and input dimension.
    seed
        Another seed gives another function of the kind.

    Raises
    ------
    ValueError
        Unless p is 1 or inf, d is 1 or 2, and s is below 3 and, for p = 1, above d/2.

    Examples
    --------
    >>> values = jaxbnn.theory.random_function(s=0.5, seed=7)([0.2, 0.7])
    """
    s, p, d = _validation.smoothness(s), _validation.integrability(p), _validation.dimension(d)
    if p not in (1, math.inf) or d not in FINEST_LEVEL or s >= SMOOTHEST:
        raise ValueError(
            f"a random function needs p = 1 or inf, d = 1 or 2 and s below {SMOOTHEST}, "
            f"got s = {s:g}, p = {p:g} and d = {d}"
        )
    if p == 1 and not _validation.exceeds(s, d / 2):
        raise ValueError(f"with p = 1 the theorems need s above d/2 = {d / 2:g}, got s = {s:g}")
    rng = np.random.default_rng(seed)
    levels = [_weights(rng, level, s, p, d) for level in range(FINEST_LEVEL[d] + 1)]
    name = f"{'sparse' if p == 1 else 'dense'}_s{s:g}" + f"_d{d}" * (d > 1)
    name += f"_seed{seed}" * (seed > 0)
    return BesovFunction(name, s, p, math.inf, partial(_sum_levels, levels), d)


def _weights(rng: np.random.Generator, level: int, s: float, p: float, d: int) -> Values:
    """Of the splines centred on the level's knots, and on one more beyond each end."""
    knots = 2**level + 1
    signs = rng.choice([-1.0, 1.0], (knots + 2,) * d)
    if p == math.inf:
        return signs * 2 ** (-level * s)
    count = round(2 ** (level * d / 2))
    is_used = rng.permutation(knots**d).reshape((knots,) * d) < count
    return signs * np.pad(is_used, 1) * 2 ** (-level * (s - d)) / count


def _sum_levels(levels: list[Values], x: Values) -> Values:
    d = levels[0].ndim
    axes = x.reshape(-1, d).T
    total = sum(
        ndimage.map_coordinates(weights, 1 + 2**level * axes, order=3, prefilter=False)
        for level, weights in enumerate(levels)
    )
    return np.reshape(total, x.shape if d == 1 else x.shape[:-1])
