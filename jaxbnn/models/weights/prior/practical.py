"""Practical sizes. They grow with n like the paper's for s = d = 1, with far smaller constants."""

import math

from jaxbnn.core.network import Network

LEAST_WIDTH = 24


def dense_network(inputs: int) -> Network:
    return Network(inputs, depth=3, width=32)


def sparse_network(rows: int, inputs: int) -> Network:
    """Two layers, the fewest that hold a ramp. Widths in eights suit vector units."""
    width = 8 * math.ceil(round(1.5 * math.cbrt(rows), 9) / 8)
    return Network(inputs, depth=2, width=max(LEAST_WIDTH, width))


def nonzeros(network: Network) -> int:
    """Enough for a ramp on most units of a layer, but never more than half the weights."""
    a_unit = 1 + min(network.depth, 3) + min(network.inputs, 3)
    return max(1, min(a_unit * network.width + network.depth, network.size // 2))


def slab_probability(network: Network) -> float:
    return nonzeros(network) / network.size


def bound(rows: int) -> float:
    """Three weights this large make a ramp that fits between neighbouring inputs."""
    return max(4.0, round(3 * math.cbrt(rows), 3))


def slab_scale(rows: int) -> float:
    """The standard deviation of a slab that is uniform within the bound."""
    return bound(rows) / math.sqrt(3)


def spike_scale(rows: int) -> float:
    """Small beside the posterior's spread, even after two weights at the bound multiply it."""
    return 1e-3 / (bound(rows) ** 2 * math.sqrt(rows))
