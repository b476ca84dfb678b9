"""The rate benchmark's peers. Each returns its estimate of f at the training inputs."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pywt
from scipy.signal import fftconvolve
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from jaxbnn.study.protocol import NOISE, Dataset

SMOOTHER_BINS = 2**17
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
    bins = np.minimum((data.x * SMOOTHER_BINS).astype(int), SMOOTHER_BINS - 1)
    counts, sums = (np.bincount(bins, weights, SMOOTHER_BINS) for weights in (None, data.y))
    candidates = []
    for bandwidth in np.geomspace(0.25 / len(data.x), 0.3, 40) * SMOOTHER_BINS:
        reach = min(int(5 * bandwidth) + 1, SMOOTHER_BINS)
        offsets = np.arange(-reach, reach + 1) / bandwidth
        moments = [offsets**power * np.exp(-(offsets**2) / 2) for power in range(3)]
        s0, s1, s2 = (fftconvolve(counts, moment, "same")[bins] for moment in moments)
        t0, t1 = (fftconvolve(sums, moment, "same")[bins] for moment in moments[:2])
        s2 += 1e-6  # A lone point has no slope.
        candidates += [t0 / s0, (s2 * t0 - s1 * t1) / (s2 * s0 - s1**2)]
    return min(candidates, key=lambda estimate: np.mean((estimate - data.f0) ** 2))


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
