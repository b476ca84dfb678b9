"""The rate benchmark's peers. Each returns its estimate of f at the training inputs."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pywt
from result_cache import ResultCache, Values, digest
from scipy.signal import fftconvolve
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from jaxbnn.study.protocol import NOISE, PROTOCOL_VERSION, Dataset, simulate
from jaxbnn.study.truth import Truth

SMOOTHER_BINS = {1: 2**17, 2: 2**9}  # Along each axis, by dimension.
UNTHRESHOLDED_LEVELS = 3


def wavelet(name: str, data: Dataset) -> np.ndarray:
    """Translation-invariant hard thresholding at the universal level, on sorted inputs."""
    n, order = len(data.x), np.argsort(data.x)
    # Mirroring spares the periodic transform a false jump between the two ends.
    length = 2 ** int(np.ceil(np.log2(2 * n)))
    mirrored = np.pad(data.y[order], (0, length - n), "symmetric")
    levels = max(1, pywt.swt_max_level(length) - 1 - UNTHRESHOLDED_LEVELS)
    coarse, *details = pywt.swt(mirrored, name, levels, trim_approx=True)
    threshold = NOISE * np.sqrt(2 * np.log(n))
    kept = [pywt.threshold(detail, threshold, "hard") for detail in details]
    return pywt.iswt([coarse, *kept], name)[:n][np.argsort(order)]


def oracle_smoother(data: Dataset) -> np.ndarray:
    """The local-constant or local-linear Gaussian smoother closest to the truth."""
    x = data.x.reshape(len(data.x), -1)
    (n, d), side = x.shape, SMOOTHER_BINS[x.shape[1]]
    bins = tuple(np.minimum((x * side).astype(int), side - 1).T)
    counts, sums = (np.histogramdd(x, side, [(0, 1)] * d, weights=w)[0] for w in (None, data.y))
    terms = np.eye(d + 1, d, -1, dtype=int)  # Each input's power: the constant, then the slopes.
    candidates = []
    for bandwidth in np.geomspace(0.25 / n ** (1 / d), 0.3, 40) * side:
        reach = min(int(5 * bandwidth) + 1, side)
        offsets = np.arange(-reach, reach + 1) / bandwidth
        moment = {
            tuple(powers): _smoothed(counts, offsets, powers)[bins]
            for powers in np.unique((terms[:, None] + terms).reshape(-1, d), axis=0)
        }
        matrices = np.transpose([[moment[tuple(a + b)] for a in terms] for b in terms])
        matrices += 1e-6 * np.diag(terms.sum(axis=1))  # A lone point has no slope.
        sides = np.transpose([_smoothed(sums, offsets, powers)[bins] for powers in terms])
        linear = np.linalg.solve(matrices, sides[..., None])[:, 0, 0]
        candidates += [sides[:, 0] / matrices[:, 0, 0], linear]
    return min(candidates, key=lambda estimate: np.mean((estimate - data.f0) ** 2))


def _smoothed(grid: np.ndarray, offsets: np.ndarray, powers: np.ndarray) -> np.ndarray:
    for axis, power in enumerate(powers):
        kernel = offsets**power * np.exp(-(offsets**2) / 2)
        shape = np.where(np.arange(grid.ndim) == axis, -1, 1)
        grid = fftconvolve(grid, kernel.reshape(shape), "same", axes=axis)
    return grid


def gaussian_process(data: Dataset) -> np.ndarray:
    """A Matérn process, with smoothness 1/2 or 3/2 and scales chosen by marginal likelihood."""
    x = data.x[:, None]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = [
            GaussianProcessRegressor(
                kernels.ConstantKernel(1, (1e-2, 1e3)) * kernels.Matern(0.3, (1e-3, 1e2), nu),
                alpha=NOISE**2,
            ).fit(x, data.y)
            for nu in (0.5, 1.5)
        ]
    return max(fits, key=lambda fit: fit.log_marginal_likelihood_value_).predict(x)


def bart(data: Dataset) -> np.ndarray:
    """bartz with 50 trees and a cut point between all neighbouring inputs, to keep jumps sharp."""
    from bartz.BART import gbart  # Late, because importing it starts JAX.

    fit = gbart(
        data.x[:, None].astype(np.float32),
        data.y.astype(np.float32),
        sigest=NOISE,
        ntree=50,
        usequants=True,
        numcut=len(data.x) - 1,
        nskip=1000,
        ndpost=500,
        printevery=None,
    )
    return np.asarray(fit.yhat_train_mean)


class Peer(NamedTuple):
    estimate: Callable[[Dataset], np.ndarray]
    largest_n: float = np.inf


PEERS = {
    "Haar": Peer(partial(wavelet, "haar")),
    "sym4": Peer(partial(wavelet, "sym4")),
    "oracle smoother": Peer(oracle_smoother),
    "Gaussian process": Peer(gaussian_process, largest_n=2048),
    "bartz": Peer(bart),
}


def error(peer: str, truth: Truth, n: int, seed: int, cache: ResultCache) -> float:
    """The peer's root mean square error at the inputs, or NaN if n is too large for it."""

    def compute() -> Values:
        data = simulate(truth, n, seed)
        return {"error": float(np.sqrt(np.mean((PEERS[peer].estimate(data) - data.f0) ** 2)))}

    if n > PEERS[peer].largest_n:
        return np.nan
    source = digest(Path(__file__).read_bytes())
    identity = {"protocol": PROTOCOL_VERSION, "function": truth.fingerprint, "code": source}
    return cache.load_or_compute(f"{peer}-{truth.name}-{n}-{seed}", identity, compute)["error"]
