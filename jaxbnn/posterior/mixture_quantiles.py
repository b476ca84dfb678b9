"""Quantiles of a new observation whose noise mixes normals, compiled over draws and rows."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core.draw_groups import rows_at_once
from jaxbnn.core.likelihood import Normals
from jaxbnn.core.network import matmul
from jaxbnn.core.together import unfused

TOLERANCE = 0.01  # Of the last step, in the narrowest normal's widths.
MOST_STEPS = 60


def quantiles(shares: Sequence[float], f: NDArray, noise: NDArray, normals: Normals) -> NDArray:
    """(shares, rows), from (draws, rows) arrays."""
    shape, length = (len(normals.weights), len(f), 1), rows_at_once()
    normals = Normals(*(np.broadcast_to(own, shape) for own in normals))
    # In the lower tail, and with each row centred and brought within ±1, float32 will do.
    sides, tails = (
        np.where(np.greater(shares, 0.5), -1, 1),
        np.minimum(shares, np.subtract(1, shares)),
    )
    scores, centres = special.ndtri(tails), f[0]
    means, widths = Normals(*(abs(own).max() for own in normals)).at(noise.max(axis=0))
    units = np.ptp(f, axis=0) + means + (1 - scores.min()) * widths + 1e-300
    size = max(abs(normals.lifts).max(), normals.extra_widths.max())
    lifts, extra_widths = (own / (size or 1) for own in (normals.lifts, normals.extra_widths))
    normals = normals._replace(lifts=lifts, extra_widths=extra_widths)
    shared = jax.tree.map(np.float32, ((sides, scores, special.logit(tails)), normals))
    found, sizes = np.empty((len(shares), f.shape[1])), np.full((1, f.shape[1]), size)
    for first in range(0, f.shape[1], length):
        rows, count = slice(first, first + length), min(length, f.shape[1] - first)
        parts = f[:, rows] - centres[rows], noise[:, rows], sizes[:, rows]
        scaled = ((own / units[rows]).astype(np.float32) for own in parts)
        padded = (np.pad(own, [(0, 0), (0, length - count)], "edge") for own in scaled)
        found[:, rows] = np.asarray(_of_block(*shared, *padded))[:, :count]
    return centres + units * found


@jax.jit
def _of_block(targets: tuple, normals: Normals, f: Array, noise: Array, size: Array) -> Array:
    """`size` is the unit of the normals' lifts and extra widths in each row."""
    means = f + normals.shifts * noise + normals.lifts * size
    variances = (normals.widths * noise) ** 2 + (normals.extra_widths * size) ** 2
    steepness = jax.lax.rsqrt(2 * variances + 1e-30)
    means, steepness = unfused([own.reshape(-1, f.shape[1]) for own in (means, steepness)])
    weights, narrowest = normals.weights.ravel() / len(f), 1 / steepness.max(axis=0)
    centre, spread = f.mean(axis=0), jnp.sqrt(f.var(axis=0) + noise.mean(axis=0) ** 2)

    def solve(target: tuple[Array, Array, Array]) -> Array:
        side, score, logit = target

        def below(point: Array) -> tuple[Array, Array]:
            """The distribution function and the density of side · y."""
            scaled = (side * means - point) * steepness
            # XLA's CPU loops are scalar if the sum over draws is fused into them.
            share, density = unfused((jax.lax.erfc(scaled), steepness * jnp.exp(-(scaled**2))))
            return matmul(weights, share) / 2, matmul(weights, density) / math.sqrt(math.pi)

        first = jnp.clip(side * centre + score * spread, -1, 1)
        return side * _newton(below, logit, first, TOLERANCE * narrowest)

    return jax.lax.map(solve, targets)


def _newton(below: Callable, logit: Array, first: Array, tolerance: Array) -> Array:
    """The logit of a distribution function is nearly linear. Bisection guards the steps."""

    def step(carry: tuple) -> tuple:
        count, is_done, point, low, high = carry
        share, density = below(point)
        shortfall = logit - jax.scipy.special.logit(jnp.minimum(share, 1))
        low, high = jnp.where(shortfall > 0, point, low), jnp.where(shortfall > 0, high, point)
        newton = point + shortfall * share * (1 - share) / density
        is_inside = abs(newton - point) <= (high - low) / 2  # A longer step could cycle.
        found = jnp.where(is_done, point, jnp.where(is_inside, newton, (low + high) / 2))
        return count + 1, abs(found - point) <= is_inside * tolerance, found, low, high

    ones = jnp.ones_like(first)
    start = 0, jnp.zeros(len(first), bool), first, -ones, ones
    return jax.lax.while_loop(lambda own: (own[0] < MOST_STEPS) & ~own[1].all(), step, start)[2]
