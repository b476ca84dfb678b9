"""From an earlier fit's draws to positions, in the form that a pilot hands over.

A draw holds the function but not the scales of its prior, so those are guessed from the weights.
"""

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.data import Data
from jaxbnn.core.earlier import Earlier
from jaxbnn.core.noise import log_from_noise
from jaxbnn.models.hybrid import prior
from jaxbnn.models.hybrid.corners import Corners, Faces
from jaxbnn.models.hybrid.data import with_columns
from jaxbnn.models.hybrid.draws import HybridDraws
from jaxbnn.models.hybrid.levels import Effects, Levels
from jaxbnn.models.hybrid.state import Gates, HybridDensity, Position
from jaxbnn.models.hybrid.trend import Basis, Terms
from jaxbnn.models.quantiles import NARROWEST_IN_GAPS, WIDEST, shares_at

MARGIN = 1.001  # Keeps a clipped value inside its prior's range, after rounding.
LEAST_TERM = 1e-5  # Of the largest. Smaller combinations of terms are float32's rounding.


def origins(density: HybridDensity, earlier: Earlier, data: Data) -> Position:
    distinct = [np.unique(own).astype(float) for own in np.asarray(data.x, np.float32).T]
    x = with_columns(data.x, density.dense.ports)
    basis = Basis.of(x, density.pieces) if density.pieces else None
    levels = Levels.of(data, 0)

    def origin(chain: int) -> Position:
        draw, zero = jax.tree.map(lambda leaf: leaf[chain], earlier.draws), np.zeros(())
        theta, gates, log_output_scales = _dense(density, draw, earlier)
        corners = _corners(density.slots, draw, earlier, distinct, len(data.y))
        log_noise = log_from_noise(earlier.gain * draw.untilted_noise, data.noise_scale)
        shape = np.zeros(size) if (size := density.likelihood.shape_size) else None
        lift, terms = _trend(basis, draw, earlier, x)
        parts = theta, gates, log_output_scales, corners._replace(constant=corners.constant + lift)
        added = terms, _effects(levels, draw, earlier)
        return Position(*parts, np.float64(log_noise), zero, zero, zero, shape, *added)  # type: ignore[arg-type]

    chains = range(len(jax.tree.leaves(earlier.draws)[0]))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *map(origin, chains))


def _dense(density: HybridDensity, draw: HybridDraws, earlier: Earlier) -> tuple:
    first, *hidden, last = draw.layers()
    weights, reads = first[:, :-1] * (draw.ports >= 0), draw.ports
    bias = first[:, -1] + weights @ earlier.offsets[reads]
    weights = weights * earlier.factors[reads]
    sources = np.where(reads >= 0, earlier.sources[reads], -1)
    kept = np.lexsort((-np.sum(weights**2, axis=0), sources < 0))[: density.dense.ports]
    padding = density.dense.ports - len(kept)
    ports = np.pad(sources[kept], (0, padding), constant_values=-1)
    ports[0] = max(ports[0], 0)  # One gate is always open.
    weights = np.pad(weights[:, kept], ((0, 0), (0, padding)))
    last = last * np.c_[[earlier.gain, density.dense.largest_tilt > 0]]
    layers = np.column_stack([weights, bias]), *hidden, last
    return (
        np.concatenate([layer.ravel() for layer in layers]).astype(np.float32),
        Gates(ports, _log_scales(weights[:-1].T, prior.PORT_SCALES), np.ones(len(ports))),  # type: ignore[arg-type]
        _log_scales(last[:, :-1], prior.OUTPUT_SCALES),
    )


def _trend(
    basis: Basis | None, draw: HybridDraws, earlier: Earlier, x: NDArray
) -> tuple[float, Terms | None]:
    """The earlier trend's mean over the rows, and the terms that come closest to the rest."""
    if basis is None:
        return 0, None
    inputs = (earlier.offsets + earlier.factors * x[:, earlier.sources]).T
    values = earlier.gain * draw.trend.at(inputs, np) if draw.trend else np.zeros(len(x))
    weights = np.linalg.lstsq(np.float64(basis.values.T), values - values.mean(), LEAST_TERM)[0]
    kinds = [_log_scales(weights[None, basis.kinds == own], prior.TREND_SCALES) for own in (0, 1)]
    return float(values.mean()), Terms(weights, np.concatenate(kinds), np.zeros(()))  # type: ignore[arg-type]


def _effects(levels: Levels | None, draw: HybridDraws, earlier: Earlier) -> Effects | None:
    if levels is None:
        return None
    old = np.append([] if draw.effects is None else draw.effects, 0)
    effects = np.pad(earlier.gain * old[earlier.slot_sources], (0, np.sum(levels.owners < 0)))
    columns = [effects[None, levels.owners == own] for own in range(len(levels.slots))]
    log_scales = np.concatenate([_log_scales(own, prior.TREND_SCALES) for own in columns])
    return Effects(effects, log_scales, np.zeros(()))  # type: ignore[arg-type]


def _log_scales(weights: NDArray, allowed: tuple[float, float]) -> NDArray:
    spreads = np.sqrt(np.mean(weights**2, axis=1))
    return np.log(np.clip(spreads, allowed[0] * MARGIN, allowed[1] / MARGIN))


def _corners(
    slots: int, draw: HybridDraws, earlier: Earlier, distinct: list[NDArray], rows: int
) -> Corners:
    inputs, factors = earlier.sources[draw.inputs], earlier.factors[draw.inputs]
    sides = np.sign(draw.slopes * factors).astype(int)
    centres, widths = np.full((2, *sides.shape), 0.5)
    for face in zip(*np.nonzero(sides), strict=True):
        ends = draw.edges[face] - np.array([0, 1 / float(draw.slopes[face])])
        ends = (ends - earlier.offsets[draw.inputs[face]]) / factors[face]
        shares = shares_at(distinct[inputs[face]], ends)
        centres[face], widths[face] = shares.mean(), np.ptp(shares)
    widths = np.clip(widths, NARROWEST_IN_GAPS / rows * MARGIN, WIDEST / MARGIN)
    weights = earlier.gain * draw.weights.astype(float) * sides.any(axis=1)
    # A weight's band is the first whose scale is as large as it.
    bands = (weights != 0) * (1 + np.searchsorted(prior.WEIGHT_SCALES[:-1], abs(weights)))
    heaviest_first = np.argsort(-abs(weights), kind="stable")
    kept = heaviest_first.take(np.arange(slots), mode="clip")
    is_old = np.arange(slots) < len(weights)  # Further slots repeat the last, and are empty.
    marks = np.maximum(inputs, 0), np.clip(centres, 0, 1), widths, sides
    constant = np.float64(earlier.lift + earlier.gain * float(draw.constant))
    faces = Faces(*(own[kept] for own in marks))
    return Corners(faces, bands[kept] * is_old, weights[kept] * is_old, constant)  # type: ignore[arg-type]
