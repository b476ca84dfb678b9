"""Metropolis moves that open or close one input's gate, for the dense part and the corners."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxbnn.core.arrays import Flag, select
from jaxbnn.core.augmentation import RowForm
from jaxbnn.core.variates import choose, normal
from jaxbnn.models.hybrid import prior
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.state import Gates, HybridDensity, Position

# Of the dense part's own variation. Both are sums over rows of (change in f / noise)², each capped
# at 1: idle inputs serve to fit a few rows.
NEGLIGIBLE_EFFECT = 0.1
# With fewer, so small an effect could not pay for the corner that would open its gate again.
LEAST_TRIAL_ROWS = 256


class Variates(NamedTuple):
    """The uniform numbers of one flip."""

    input: Array
    scale: Array
    rate: Array
    accept: Array
    indicators: Float[Array, " width"]
    weights: Float[Array, "2 width"]

    @classmethod
    def count(cls, width: int) -> int:
        return 4 + 3 * width

    @classmethod
    def of(cls, uniforms: Array) -> Self:
        for_column = uniforms[4:].reshape(3, -1)
        return cls(*uniforms[:4], indicators=for_column[0], weights=for_column[1:])  # type: ignore[misc]


def step(
    uniforms: Float[Array, "flips variates"],
    tries: int,
    density: HybridDensity,
    position: Position,
    rows: RowForm,
    data: HybridData,
    is_trial: Flag,
    is_exact: Flag,
) -> tuple[Position, Array, Array]:
    """Bring the dense part's values up to date, then try flips, with a row of variates each.

    An opened gate draws its weights and rate from the prior, which then cancels in the ratio. Also
    returns the rows' log-likelihoods before the flips, and how many were accepted.

    Unless `is_exact`, gates only open, or in a trial only close: see `warmup`.
    """
    corners, noise = position.corners, density.noise(position.log_noise, data)
    curvature = rows.curvatures(position.f, noise)
    is_exact |= is_trial & (data.rows < LEAST_TRIAL_ROWS)
    faces = jnp.zeros(len(data.x)).at[corners.faces.input].add(corners.is_present)

    def flip(index: Array, carry: tuple) -> tuple:
        (old, old_value), first_value, flips = carry
        is_first, variates = index == 0, Variates.of(uniforms[index])
        theta, gates, log_ratio = _propose(variates, density, old, faces, data)
        theta, gates = select(is_first, (old.theta, old.gates), (theta, gates))
        new = density.with_dense(old, theta, gates, data)
        value = density.log_likelihood(new, rows, data)
        is_accepted = jnp.log(variates.accept) < jnp.sum(value - old_value) + log_ratio
        closes = (gates.is_used.sum() < old.gates.is_used.sum()) & gates.is_used.any()
        centre = curvature @ old.dense_values / curvature.sum()
        effect, variation = (
            jnp.minimum((own - old.dense_values) ** 2 * curvature, 1).sum()
            for own in (new.dense_values, centre)
        )
        is_idle = closes & (effect < NEGLIGIBLE_EFFECT * variation)
        is_early = jnp.where(is_trial, is_idle, is_accepted & ~closes)
        is_flipped = jnp.where(is_exact, is_accepted, is_early) & ~is_first
        kept = select(is_first | is_flipped, (new, value), (old, old_value))
        return kept, jnp.where(is_first, value, first_value), flips + is_flipped

    first = (position, jnp.zeros_like(data.y)), jnp.zeros_like(data.y), jnp.zeros((), int)
    (position, _), first_value, flips = jax.lax.fori_loop(0, 1 + tries, flip, first)
    return position, first_value, flips


def _propose(
    variates: Variates, density: HybridDensity, position: Position, faces: Array, data: HybridData
) -> tuple[Array, Gates, Array]:
    old = position.gates
    chances = _chances(old, faces, data)
    column = choose(chances, variates.input)
    closes, opened = jnp.any(old.ports == column), old.is_used.sum()
    port = jnp.argmax(old.ports == jnp.where(closes, column, -1))
    low, high = map(math.log, prior.PORT_SCALES)
    # Only weights too small to disturb the fit get in, so most proposals are of that kind.
    log_scale, rate = low + variates.scale**3 * (high - low), -jnp.log1p(-variates.rate)
    scale_uniform = jnp.where(
        closes, jnp.cbrt((old.log_scales[port] - low) / (high - low)), variates.scale
    )
    entries = jnp.where(closes, -1, column), log_scale, rate
    is_port = jnp.arange(len(old.ports)) == port
    new = Gates(
        *(jnp.where(is_port, entry, part) for entry, part in zip(entries, old, strict=True))
    )

    factors = jnp.where(variates.indicators < prior.SLAB_PROBABILITY, 1, prior.SPIKE_OVER_SLAB)
    weights = prior.SLAB * jnp.exp(log_scale) * factors * normal(*variates.weights)
    weights = jnp.where(closes | density.dense.is_constant, 0, weights).astype(jnp.float32)
    first, *rest = density.dense.unflatten(position.theta)
    first = jnp.where(jnp.append(is_port, False), weights[:, None], first)

    others = jnp.where(old.is_used & ~is_port, data.columns[old.ports], -1)
    is_first = jnp.argmax(others == others[:, None], axis=1) == jnp.arange(len(others))
    log_opening = prior.log_opening_odds(
        jnp.sum(is_first & (others >= 0)),
        data.columns.max() + 1,
        jnp.sum(others == data.columns[column]),
        jnp.sum(data.columns == data.columns[column]),
    )
    log_opening += jnp.log(3 * scale_uniform**2)
    log_ratio = jnp.where(closes, -log_opening, log_opening)
    log_ratio += jnp.sum(faces * jnp.log(new.shares(data) / old.shares(data)), where=faces > 0)
    log_ratio += jnp.log(_chances(new, faces, data)[column] / chances[column])
    is_allowed = jnp.where(closes, opened > 1, opened < len(old.ports))
    return density.dense.flatten([first, *rest]), new, jnp.where(is_allowed, log_ratio, -jnp.inf)


def _chances(gates: Gates, faces: Array, data: HybridData) -> Array:
    """Most flips go to inputs that are open, or closed but used by corners."""
    weights = gates.by_input(jnp.ones(()), 1 / data.inputs + jnp.minimum(faces, 4), data)
    return weights / weights.sum()
