"""The prior on f where an input has no rows: in a wide gap, and beyond its range.

Each draw is averaged over a few lines along the input, through random training rows. Its values
where there are rows condition a Gaussian process, whose smoothness, length and trend are unknown.
One path of the process gives the line's values in the voids, and ramps along the input add the
difference to f. Their sum is zero at every training row, so no chain needs to carry them.
"""

from itertools import product
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core.draws import Draws
from jaxbnn.models.void_draws import WithVoids

LINES = 4  # The ramps apply to all rows, so they should not follow one row's interactions.
# All lengths are in the input's range.
CELLS = 24  # The line is read about this often, and a gap of two cells is a void.
BEYOND = np.array([0.04, 0.12, 0.25, 0.5, 1, 4, 32])  # The knots on either side.
# Every combination is as likely as any other. Variances are over that of the Matérn part.
# Its polynomials are those of smoothness 1/2, 5/2 and 7/2.
ORDERS: list[list[float]] = [[1], [1, 1, 1 / 3], [1, 1, 2 / 5, 1 / 15]]
LENGTHS = np.geomspace(0.03, 2, 7)
NUGGETS = 1e-4, 1e-3, 1e-2, 0.1
TRENDS = 0, 10, 1e4
# A void may hide jumps, however smooth the rest. So a random walk may run there, with this chance
# and this multiple of the Matérn part's variance among the rows.
GAP_BREAKS, OUTER_BREAKS = (0.25, 2), (0.5, 7)


class Voids(NamedTuple):
    """Those of one input, as ramps that rise away from the rows."""

    known: NDArray  # Training values that are about evenly spaced.
    knots: NDArray  # At which the process is drawn.
    starts: NDArray
    ends: NDArray
    rises: NDArray  # (ramps, knots): turns values at the knots into the ramps' weights.

    @classmethod
    def of(cls, values: NDArray) -> Self:
        """From an input's distinct values. Saved draws must hold no copy of those."""
        low, high, cell = values[0], values[-1], np.ptp(values) / CELLS
        unit = 2.0 ** np.floor(np.log2(cell / 8))
        above, below = unit * (np.floor(values / unit) + 1), unit * (np.ceil(values / unit) - 1)
        # A path runs from the rows' edge, where the ramps add 0, through its knots.
        paths = [
            np.append(below[0], below[0] - np.ptp(above) * BEYOND),
            np.append(above[-1], above[-1] + np.ptp(above) * BEYOND),
        ]
        is_knot = [np.arange(len(path)) > 0 for path in paths]
        for gap in np.flatnonzero(np.diff(values) > 2 * cell):
            pieces = int(np.ceil(np.sqrt((values[gap + 1] - values[gap]) / cell)) * 2 - 2)
            paths.append(np.linspace(above[gap], below[gap + 1], pieces + 1))
            is_knot.append(np.arange(pieces + 1) % pieces > 0)
        points, is_free = np.concatenate(paths), np.concatenate(is_knot)
        is_ramp = np.concatenate([np.arange(len(path)) > 0 for path in paths])[1:]
        nearest = np.interp(np.linspace(low, high, CELLS + 1), values, np.arange(len(values)))
        return cls(
            values[np.unique(nearest.round().astype(int))],
            points[is_free],
            points[:-1][is_ramp],
            points[1:][is_ramp],
            np.diff(np.eye(len(points))[:, is_free], axis=0)[is_ramp],
        )

    @property
    def line(self) -> NDArray:
        return np.append(self.known, self.knots)

    def weights(self, rng: np.random.Generator, lines: NDArray) -> NDArray:
        """(chains, draws, ramps), given each draw's values on its `line`."""
        count, rises = len(self.known) - 1, lines[..., 1:] - lines[..., :1]
        weights = np.zeros((*lines.shape[:2], len(self.starts)))
        varies = rises[..., :count].any(axis=-1)
        if not varies.any():
            return weights
        roots, log_chances, among_rows = self._processes()
        whitening = np.linalg.inv(roots[:, :count, :count])
        log_sizes = np.log(np.diagonal(whitening, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        outer_lengths = abs(self.ends - self.starts) / np.ptp(self.known) * ~self._in_gaps
        for chain in np.flatnonzero(varies.any(axis=1)):
            known, own = np.split(rises[chain, varies[chain]], [count], axis=1)
            whitened = whitening @ known.T
            squares = np.einsum("hkd,hkd->hd", whitened, whitened)
            # The process's variance has the prior 1 / variance, and is integrated out.
            shares = special.softmax(
                log_chances[:, None] + log_sizes - count / 2 * np.log(squares), axis=0
            )
            chosen = (shares.cumsum(axis=0)[:-1] < rng.uniform(size=len(known))).sum(axis=0)
            draws = np.arange(len(known))
            # Two more degrees of freedom keep f's variance finite with few known values.
            variances = (
                squares[chosen, draws] * (1 + 2 / count) / rng.chisquare(count + 2, len(own))
            )
            fresh = rng.normal(0, np.sqrt(variances)[:, None], own.shape)
            normals = np.hstack([whitened[chosen, :, draws], fresh])
            path = np.einsum("dkj,dj->dk", roots[chosen, count:], normals)
            walks = (rng.uniform(size=len(own)) < OUTER_BREAKS[0]) * OUTER_BREAKS[1]
            steps = np.sqrt(np.outer(walks * variances * among_rows[chosen], outer_lengths))
            weights[chain, varies[chain]] = rng.normal((path - own) @ self.rises.T, steps)
        return weights

    @property
    def _in_gaps(self) -> NDArray:
        return np.arange(len(self.starts)) >= 2 * len(BEYOND)

    def _processes(self) -> tuple[NDArray, NDArray, NDArray]:
        """For each kind: the Cholesky factor of its rises from the first point, its log prior, and
        its Matérn part's variance among the rows."""
        points, count = (self.line - self.known[0]) / np.ptp(self.known), len(self.known)
        crossed = np.clip(self.line[:, None], self.starts, self.ends) @ self._in_gaps
        walk = -0.5 * abs(crossed - crossed[:, None]) / np.ptp(self.known)
        chance, size = GAP_BREAKS
        breaks = [(1 - chance, 0), (chance, size)] if self._in_gaps.any() else [(1, 0)]
        distances, line, kinds = abs(points - points[:, None]), np.outer(points, points), []
        for order, length in product(ORDERS, LENGTHS):
            scaled = np.sqrt(2 * len(order) - 1) * distances / length
            matern = np.polynomial.polynomial.polyval(scaled, order) * np.exp(-scaled)
            among_rows = 1 - matern[:count, :count].mean()
            for nugget, trend, (chance, size) in product(NUGGETS, TRENDS, breaks):
                others = nugget * np.eye(len(points)) + trend * line + size * among_rows * walk
                kinds.append((matern + others, np.log(chance), among_rows))
        whole, log_chances, variances = map(np.array, zip(*kinds, strict=True))
        of_rises = whole[:, 1:, 1:] - whole[:, :1, 1:] - whole[:, 1:, :1] + whole[:, :1, :1]
        return np.linalg.cholesky(of_rises), log_chances, variances


def with_voids(rng: np.random.Generator, draws: Draws, x: NDArray, also: Any = False) -> Draws:
    """The draws, with that part added for training inputs `x`. Indicators have no voids.

    Of a model that selects inputs, only those have voids, and any that `also` marks.
    """
    uses = draws.uses_inputs()
    is_used = np.ones(x.shape[1], bool) if uses is None else uses.any(axis=(0, 1)) | also
    used = np.flatnonzero(is_used).tolist()
    distinct = {column: np.unique(x[:, column]).astype(float) for column in used}
    voids = {column: Voids.of(own) for column, own in distinct.items() if len(own) > 2}
    if not voids:
        return draws
    length = CELLS * -(-max(len(own.line) for own in voids.values()) // CELLS)  # Compiled once.
    weights = []
    for column, own in voids.items():
        through = x[rng.integers(len(x), size=(*draws.groups.leading, LINES))]
        line = np.pad(own.line, (0, length - len(own.line)))
        values = draws.groups.at_each(_along, [(column, line)], through)
        weights.append(own.weights(rng, values[..., : len(own.line)].astype(float)))
    parts = [(np.full(len(own.starts), at), own.starts, own.ends) for at, own in voids.items()]
    return WithVoids.of(
        draws, np.concatenate(weights, axis=-1), *map(np.concatenate, zip(*parts, strict=True))
    )


def _along(draw: Draws, through: Array, varied: tuple[Array, Array]) -> Array:
    """The values at points along a column, each the mean over the draw's own lines."""
    column, line = varied
    is_varied = np.arange(through.shape[-1]) == column
    rows = jnp.where(is_varied, line[:, None], through[:, None])
    return draw.apply(rows.reshape(-1, len(is_varied))).f.reshape(LINES, -1).mean(axis=0)
