"""The data of the rate protocol, and its constants."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxbnn import __version__
from jaxbnn.study.truth import MOST_GRID_INPUTS, Truth, load_truth
from jaxbnn.theory.besov import cell_centres

# Part of every cell's identity: raise it when the data or the meaning of a metric changes.
PROTOCOL_VERSION = 1
# So is this: a release, and a number to raise when a prior, sampler or start changes within one.
METHOD_VERSION = f"{__version__}+6"
NOISE = 0.2
BAND_LEVEL = 0.9
MIN_FRESH_INPUTS = 4096


class Dataset(NamedTuple):
    """Observations ``y = f0 + noise`` at ``x``, and the truth at inputs that no fit sees."""

    x: np.ndarray
    y: np.ndarray
    f0: np.ndarray
    fresh_x: np.ndarray
    fresh_f0: np.ndarray


def simulate(function: str | Truth, n: int, seed: int) -> Dataset:
    """The data that every method of a sweep sees at this function, size and seed.

    They are `x`, `y`, the true `f0`, and `fresh_x` and `fresh_f0` at max(n, 4096) or more inputs
    that no fit sees. Inputs and noise depend on `n` and `seed` alone, and are independent between
    sizes, which the bootstrap of the exponents relies on.

    Parameters
    ----------
    function
        A name of `jaxbnn.theory.FUNCTIONS`, a random one such as "sparse_s1" or "ridge_s1_d5", or
        "module:callable". It is scaled to mean 0 and variance 1. With "chance_" before a built-in
        name, f0 is a probability, and y is 0 or 1.
    n, seed
        The number of uniform inputs, and the seed of those and of a noise of deviation 0.2.

    Examples
    --------
    >>> from jaxbnn.study.protocol import simulate
    >>> data = simulate("blocks", n=2048, seed=0)
    >>> data.y.shape
    (2048,)
    """
    truth = load_truth(function) if isinstance(function, str) else function
    rng = np.random.default_rng([n, seed])
    x = rng.random(n if truth.d == 1 else (n, truth.d))
    noise = NOISE * rng.standard_normal(n)
    # The error at a jump lies within about 1/n of it, so the fresh inputs must be as dense.
    fresh_x = _stratified(rng, max(n, MIN_FRESH_INPUTS), truth.d)
    f0 = truth(x)
    y = 1.0 * (special.ndtr(noise / NOISE) < f0) if truth.is_chance else f0 + noise
    return Dataset(x, y, f0, fresh_x, truth(fresh_x))


def _stratified(rng: np.random.Generator, count: int, d: int) -> np.ndarray:
    """Uniform inputs with less variance: one in each cell of a grid, or a Latin hypercube."""
    if d <= MOST_GRID_INPUTS:
        centres = cell_centres(cells := math.ceil(count ** (1 / d)), d)
    else:
        centres = rng.permuted(np.tile(cell_centres(cells := count)[:, None], d), axis=0)
    return centres + (rng.random(centres.shape) - 0.5) / cells
