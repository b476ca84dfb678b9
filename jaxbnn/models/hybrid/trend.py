"""The trend: a slope and a bent curve along every input, under normal priors.

It carries the many weak or simple effects that the other parts would each have to seek out, and
that chains would then disagree about. Its weights are drawn exactly.
"""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Float32, Int
from numpy.typing import NDArray

from jaxbnn.core.arrays import Rows, stored_as
from jaxbnn.core.network import matmul

MOST_SLOPES, MOST_BENDS = 256, 64  # Principal components.
COMPONENT_ROWS = 8192  # Enough to find them.
BEND_SIZE = 3.0  # Of a whole curve's rise. A slope rises about as much over an input's range.


class Trend(NamedTuple):
    """A draw's. Each curve rises linearly from knot to knot, and is flat beyond the last."""

    slopes: Float[Array, "*draws inputs"]
    rises: Float[Array, "*draws inputs pieces"]
    knots: Float[Array, "*draws inputs pieces+1"]

    def at(self, x: Float[Array, "inputs rows"], xp: Any = jnp) -> Rows:
        product: Any = matmul if xp is jnp else np.matmul
        return product(self.slopes, x) + product(self.rises.ravel(), _ramps(self.knots, x, xp))

    def effects(self, x: NDArray, inputs: NDArray) -> NDArray:
        """(chains, draws, rows) values of the part along these inputs. All draws share knots."""
        own = x.T[inputs]
        rises = self.rises[:, :, inputs].reshape(*self.slopes.shape[:2], -1)
        return self.slopes[..., inputs] @ own + rises @ _ramps(self.knots[0, 0][inputs], own, np)  # type: ignore[return-value]


@stored_as("weights log_scales values")
class Terms(NamedTuple):
    """A chain's. Another machine may find other components, so the `values` on the rows decide."""

    weights: Float[Array, " terms"]
    log_scales: Float[Array, "2"]  # Of the slopes and of the bends.
    values: Rows


class Basis(NamedTuple):
    """Centred terms, whose weights are independent and normal with the scale of their kind."""

    values: Float32[Array, "terms rows"]
    kinds: Int[Array, " terms"]
    constants: Float[Array, " terms"]  # These three write each term as a trend.
    slopes: Float[Array, "terms inputs"]
    rises: Float[Array, "terms inputs*pieces"]
    knots: Float[Array, "inputs pieces+1"]

    @classmethod
    def of(cls, x: NDArray, pieces: int, padding: int = 0, at: NDArray | None = None) -> Self:
        """For the (rows, inputs) `x`, with values at its rows, or else at those of `at`."""
        distinct = [np.unique(own).astype(float) for own in x.T]
        knots, counts = (
            np.array([_knots(own, pieces) for own in distinct]),
            list(map(len, distinct)),
        )
        some = x[:: -(-len(x) // COMPONENT_ROWS)].T.astype(float)
        # A rare category is no likelier to have a large effect than a common one.
        spreads = np.where(np.equal(counts, 2), np.ptp(x, axis=0) / 2, x.std(axis=0, dtype=float))
        for_slopes = np.greater(counts, 1) / np.where(spreads > 0, spreads, 1)
        for_bends = np.repeat(np.greater(counts, 2) * BEND_SIZE / np.sqrt(pieces), pieces)
        ramps = _ramps(knots, some, np)
        slopes = _components(some, for_slopes)[-MOST_SLOPES:]
        rises = _components(ramps, for_bends)[-MOST_BENDS:]
        kinds = np.repeat([0, 1], [len(slopes), len(rises)])
        slopes, rises = (
            np.pad(slopes, [(0, len(rises)), (0, 0)]),
            np.pad(rises, [(len(slopes), 0), (0, 0)]),
        )
        constants = -slopes @ some.mean(axis=1) - rises @ ramps.mean(axis=1)
        at = x if at is None else at
        values = np.zeros((len(kinds), len(at) + padding), np.float32)
        for first, end in pairwise([*range(0, len(at), COMPONENT_ROWS), len(at)]):
            own = at[first:end].T
            values[:, first:end] = (
                constants[:, None] + slopes @ own + rises @ _ramps(knots, own, np)
            )
        return cls(values, kinds, constants, slopes, rises, knots)  # type: ignore[arg-type]

    def written(self, weights: Any) -> tuple[Any, Trend]:
        """The constant and the trend that (..., terms) weights give."""
        rises = (weights @ self.rises).reshape(*weights.shape[:-1], len(self.knots), -1)
        knots = self.knots + 0 * rises[..., :1]
        return weights @ self.constants, Trend(weights @ self.slopes, rises, knots)


def _knots(distinct: NDArray, pieces: int) -> NDArray:
    """Evenly spaced in rank, and rounded, since saved draws must hold no copy of a cell."""
    if len(distinct) < 2:
        return np.arange(pieces + 1.0)
    knots = np.quantile(distinct, np.linspace(0, 1, pieces + 1))
    gaps = np.pad(np.diff(knots), 1, "edge")
    unit = 2.0 ** np.floor(np.log2(np.minimum(gaps[:-1], gaps[1:]) / 16))
    rounded = np.float32(unit * np.round(knots / unit))
    for index in range(pieces):  # Values that float32 barely tells apart.
        rounded[index + 1] = max(rounded[index + 1], np.nextafter(rounded[index], np.inf))  # type: ignore[index]
    return rounded.astype(float)  # type: ignore[return-value]


def _ramps(knots: Any, x: Any, xp: Any) -> Any:
    """(inputs · pieces, rows)"""
    shares = (x[:, None] - knots[:, :-1, None]) / xp.diff(knots)[..., None]
    return xp.clip(shares, 0, 1).reshape(-1, x.shape[1])


def _components(features: NDArray, sizes: NDArray) -> NDArray:
    """(terms, features) loadings of the resized features' principal components, ascending."""
    centred = sizes[:, None] * (features - features.mean(axis=1, keepdims=True))
    return np.linalg.eigh(centred @ centred.T)[1].T * sizes
