"""Write a sum of ramps into a given network, within the room that its prior leaves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.data import Data
from jaxbnn.core.network import Network
from jaxbnn.models.weights.prior.base import Room, WeightPrior

USED_SHARE = 0.8  # Of a layer's units. The others leave the mask somewhere to move.
LARGEST_IN_SLAB_SPREADS = 1.4  # Four fifths of a uniform slab's bound.
LARGEST = 1e4  # Steep enough for any ramp, and far from overflow under the paper's bounds.
HEIGHT_SCALE = 3.0  # The ridge on refitted heights, in the targets' root mean square.
LEAST_RIDGE = 1e-12  # A row. Two ramps can agree on every row, and the noise can be tiny.
ROWS_AT_ONCE = 2**15


class Ramps(NamedTuple):
    """clip((x @ direction - low) / (high - low), 0, 1) for each ramp."""

    directions: NDArray  # (ramps, inputs)
    low: NDArray
    high: NDArray

    def take(self, index: NDArray) -> "Ramps":
        return Ramps(*(part[index] for part in self))

    def features(self, x: NDArray) -> NDArray:
        """(rows, ramps + 1) values, ending with the constant."""
        values = np.clip((x @ self.directions.T - self.low) / (self.high - self.low), 0, 1)
        return np.column_stack([values, np.ones(len(x))])


def most_ramps(network: Network, prior: WeightPrior) -> int:
    """How many ramps along one input there is room for."""
    room, layers = prior.room(network), min(network.depth, 3)
    if layers < 2:
        return 0
    overhead = _nonzeros(network, np.ones((1, 1))) - (layers + 3)
    affordable = (room.nonzeros - overhead) // (layers + 3)
    return max(0, min(affordable, int(USED_SHARE * room.width)))


def embed(network: Network, prior: WeightPrior, ramps: Ramps, data: Data, noise: float) -> NDArray:
    """A `theta` for the ramps that matter most, with their heights fitted again.

    Ramps too steep for the slab are widened.
    """
    x, y = np.asarray(data.x, float), np.asarray(data.y, float)
    largest = min(LARGEST_IN_SLAB_SPREADS * prior.components().slab_variance ** 0.5, LARGEST)
    ridge = (noise / HEIGHT_SCALE) ** 2 / max(np.mean(y**2), noise**2) + LEAST_RIDGE * len(y)
    ramps, heights = _prune(network, prior.room(network), ramps, *_gram(ramps, x, y, ridge))

    # Layers before the ramps' own carry their inputs, shifted so that the ReLU passes them.
    shift = np.zeros(network.inputs)
    if network.depth > 3:
        shift = np.ptp(x, axis=0) / 2 - x.min(axis=0)
    later_gain = largest ** (min(network.depth, 3) - 1)
    narrowest = abs(heights[:-1]) / (largest * later_gain * _first_gain(ramps, shift, largest))
    widening = np.maximum(narrowest - (ramps.high - ramps.low), 0) / 2
    ramps = ramps._replace(low=ramps.low - widening, high=ramps.high + widening)
    # Of the rescalings that leave f alone, the posterior favours large incoming weights.
    gain = _first_gain(ramps, shift, largest)
    top = np.minimum(largest, gain * later_gain * (ramps.high - ramps.low))
    # A height is the ramp's top times an output weight, which the slab must hold too.
    gram, totals = _gram(ramps, x, y, ridge)
    heights = np.linalg.solve(gram + np.diag((noise / largest / np.append(top, 1)) ** 2), totals)
    bound = prior.components().bound
    return np.clip(_theta(network, ramps, heights, shift, gain, top), -bound, bound)


def _gram(ramps: Ramps, x: NDArray, y: NDArray, ridge: float) -> tuple[NDArray, NDArray]:
    """The normal equations of the heights."""
    gram, totals = ridge * np.eye(len(ramps.low) + 1), np.zeros(len(ramps.low) + 1)
    for first in range(0, len(x), ROWS_AT_ONCE):
        features = ramps.features(x[first : first + ROWS_AT_ONCE])
        gram += features.T @ features
        totals += features.T @ y[first : first + ROWS_AT_ONCE]
    return gram, totals


def _prune(
    network: Network, room: Room, ramps: Ramps, gram: NDArray, totals: NDArray
) -> tuple[Ramps, NDArray]:
    """Drop the ramp that the fit misses least, until the rest have room."""
    kept = np.arange(len(gram))
    while True:
        covariance = np.linalg.inv(gram[np.ix_(kept, kept)])
        heights = covariance @ totals[kept]
        directions = ramps.directions[kept[:-1]]
        carried = directions.any(axis=0).sum() if network.depth > 3 else 0
        if len(kept) == 1 or (
            len(directions) <= USED_SHARE * room.width
            and carried <= room.width
            and _nonzeros(network, directions) <= room.nonzeros
        ):
            return ramps.take(kept[:-1]), heights
        kept = np.delete(kept, np.argmin((heights**2 / np.diag(covariance))[:-1]))


def _nonzeros(network: Network, directions: NDArray) -> int:
    layers = min(network.depth, 3)
    a_carrier = network.depth - layers + (network.depth > layers)
    carried = directions.any(axis=0).sum() * a_carrier
    return int(np.count_nonzero(directions) + (layers + 2) * len(directions) + carried + 1)


def _first_gain(ramps: Ramps, shift: NDArray, largest: float) -> NDArray:
    """The factor that takes a ramp's first weights or its bias to `largest`."""
    bias = ramps.high + ramps.directions @ shift
    return largest / np.maximum(abs(ramps.directions).max(axis=1), abs(bias))


def _theta(
    network: Network, ramps: Ramps, heights: NDArray, shift: NDArray, gain: NDArray, top: NDArray
) -> NDArray:
    """Each ramp as relu(top - slope * relu(high - z)), in the last hidden layers."""
    layers = [(np.zeros(shape), np.zeros(shape[0])) for shape in network.shapes]
    carriers = max(network.depth - 3, 0)
    directions, units = ramps.directions, np.arange(len(ramps.low))
    if carriers:
        used = np.flatnonzero(directions.any(axis=0))
        lanes = np.arange(len(used))
        layers[0][0][lanes, used], layers[0][1][lanes] = 1, shift[used]
        for weights, _ in layers[1:carriers]:
            weights[lanes, lanes] = 1
        directions = directions[:, used]
    (first, first_biases), *later, (last, last_bias) = layers[carriers:]

    first[units, : directions.shape[1]] = -gain[:, None] * directions
    first_biases[units] = gain * (ramps.high + ramps.directions @ shift)
    for weights, _ in later:
        weights[units, units] = (top / (gain * (ramps.high - ramps.low))) ** (1 / len(later))
    later[-1][0][units, units] *= -1
    later[-1][1][units] = top
    last[0, units], last_bias[0] = heights[:-1] / top, heights[-1]
    return np.concatenate([part.ravel() for layer in layers for part in layer])
