"""Gibbs steps on the levels' effects: each column's scale without them, and then the effects.

An effect can stand in for anything that is constant within its level. So the trend moves with one
column's effects integrated out, and that column is redrawn before anything else reads them.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxbnn.core.arrays import Flag, Rows
from jaxbnn.core.variates import along_lattice, log_uniform
from jaxbnn.models.hybrid.levels import Effects, Levels
from jaxbnn.models.hybrid.prior import CONSTANT_SCALE
from jaxbnn.models.hybrid.state import Position

SPACINGS = 0.004, 0.4  # The more levels, the better their scale is known.


def variates(levels: Levels) -> tuple[int]:
    return (4 * len(levels.slots) + len(levels.owners),)


def integrating_out(
    column: Array, own: Effects, precisions: Rows, levels: Levels
) -> Callable[[Array], Array]:
    """A map of (terms, rows), whose last term is the residuals, that undoes what levels share.

    Without the column's effects, errors within a level are correlated. Taking away part of each
    level's mean makes them independent again, with the precisions that they had.
    """
    slots = levels.slots[column]

    def decorrelated(terms: Array) -> Array:
        totals, means = _by_slot(terms, precisions, column, levels)
        kept = jax.lax.rsqrt(1 + totals * jnp.exp(2 * own.log_scales[column]))
        return (terms - means[:, slots]) + (kept * means.at[-1].add(own.effects))[:, slots]

    return decorrelated


def step(
    uniforms: Float[Array, " variates"],
    first: Array,
    position: Position,
    augmented: tuple[Rows, Rows],
    levels: Levels,
    limits: tuple[float, float],
    frees_scales: Flag,
) -> Position:
    """Every column in turn, from the `first`, given the rows' pseudo-targets and precisions."""
    (targets, precisions), columns, (low, high) = augmented, len(levels.slots), np.log(limits)
    for_columns = uniforms[: 4 * columns].reshape(columns, 4)
    normals = jax.scipy.special.ndtri(uniforms[4 * columns :])

    def redraw(turn: Array, position: Position) -> Position:
        own, column = position.levels, (first + turn) % columns
        assert own is not None
        u, is_own = for_columns[column], levels.owners == column
        residuals = (targets - position.f)[None]
        totals, (means,) = _by_slot(residuals, precisions, column, levels)
        means += own.effects

        def log_density(log_scales: Array) -> Array:
            ratios = totals * jnp.exp(2 * log_scales[:, None])
            value = -0.5 * jnp.sum(jnp.log1p(ratios) + totals * means**2 / (1 + ratios), axis=1)
            return jnp.where((low <= log_scales) & (log_scales <= high), value, -jnp.inf)

        old = own.log_scales[column]
        log_scale = along_lattice(u[:2], old, log_density, log_uniform(u[2], *SPACINGS))
        log_scale = jnp.where(frees_scales, log_scale, old)
        prior = jnp.exp(-2 * log_scale)
        drawn = totals * means / (totals + prior) + normals * jax.lax.rsqrt(totals + prior)
        # No row can tell the effects' mean from the constant, so only their priors decide.
        constant, together = position.corners.constant, is_own.sum() * prior + CONSTANT_SCALE**-2
        pull = prior * jnp.sum(drawn, where=is_own) - constant / CONSTANT_SCALE**2
        lift = pull / together + jax.scipy.special.ndtri(u[3]) * jax.lax.rsqrt(together)
        effects = jnp.where(is_own, drawn - lift, own.effects)
        return position._replace(
            levels=Effects(
                effects, own.log_scales.at[column].set(log_scale), levels.total(effects)
            ),
            corners=position.corners._replace(constant=constant + lift),
            corner_values=position.corner_values + lift,
        )

    return jax.lax.fori_loop(0, columns, redraw, position)


def _by_slot(terms: Array, precisions: Rows, column: Array, levels: Levels) -> tuple[Array, Array]:
    """Each slot's total precision, and its (terms, slots) weighted means."""
    sums = levels.sums(column, jnp.vstack([terms * precisions, precisions]))
    return sums[-1], sums[:-1] / jnp.where(sums[-1] > 0, sums[-1], 1)
