"""The likelihood's own move and that of the noise's tilt, after which the rows have weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxbnn.core.arrays import Scalar
from jaxbnn.core.augmentation import Augmented, Trial
from jaxbnn.core.likelihood import Fit
from jaxbnn.core.variates import log_uniform, normal
from jaxbnn.models.atoms import ramps, tilt
from jaxbnn.models.atoms.state import AtomData, AtomDensity, Position, Weights

LEAPS = 4
LEAP_LENGTHS = 0.05, 0.7  # Short ones get through where the noise is still far off.
TILT_VARIATES = 2, 2 + tilt.TERMS


class Variates(NamedTuple):
    parameters: Array
    rows: Array
    tilt: Array


def step(
    variates: Variates,
    density: AtomDensity,
    position: Position,
    weights: Weights,
    data: AtomData,
    trial: Trial,
) -> tuple[Position, AtomData]:
    """Given the weights, which the moves that follow integrate out again."""
    table = data.table
    assert table is not None
    placed = jax.vmap(ramps.place, (0, None))(position.marks, data.quantiles)
    constant = weights.slots[-1]
    f = constant + data.design.total(placed, weights.slots[:-1]) + table.terms @ weights.terms
    by_row = table.y, table.weights, table.is_usual, f, density.tilts(position, data)[table.bins]
    parameters = density.learns_noise, data.noise_scale, position.log_noise, position.shape
    fit = Fit(*by_row, constant, density.prior.largest_scale, *parameters)
    log_noise, shape, lift, form = density.likelihood.redraw(variates[:2], fit, trial)
    position = position._replace(log_noise=log_noise, shape=shape)
    rows = form.weighted(table.weights).as_normal(variates.rows, f + lift)
    noise = density.noise(position, data)
    if position.tilt is not None:
        moved = _move_tilt(
            variates.tilt, position.tilt, (rows.targets - f - lift) / noise, rows, data
        )
        position = position._replace(tilt=jnp.where(trial.trusts_rows, position.tilt, moved))
    factors = jnp.exp(density.tilts(position, data))[table.bins]
    targets = rows.targets - noise * factors * rows.shifts
    return position, data.weighted(targets, rows.precisions / factors**2)


def _move_tilt(
    uniforms: Float[Array, "2 coordinates+1"],
    old: tilt.Coordinates,
    errors: Array,
    rows: Augmented,
    data: AtomData,
) -> tilt.Coordinates:
    """Hamiltonian Monte Carlo. `errors` are in units of the untilted noise."""
    assert data.table is not None
    bins, weighted = data.table.noise_bins, rows.precisions * errors
    terms = jnp.column_stack([rows.precisions > 0, weighted * errors, weighted * rows.shifts])
    counts, squares, crossed = jnp.zeros((tilt.BINS, 3)).at[data.table.bins].add(terms).T

    @jax.value_and_grad
    def log_density(coordinates: Array) -> Scalar:
        tilts = bins.tilts(coordinates)
        shrinking = jnp.exp(-tilts)
        fits = (crossed - 0.5 * squares * shrinking) @ shrinking - counts @ tilts
        return bins.log_prior(coordinates) + fits

    length, first = log_uniform(uniforms[0, 0], *LEAP_LENGTHS), normal(*uniforms[:, 1:])

    def leap(carry: tuple[Array, Array], index: Array) -> tuple[tuple, tuple]:
        coordinates, behind = carry  # The momentum lags by half a step, except at first.
        value, slope = log_density(coordinates)
        momentum = behind + (index > 0) * length / 2 * slope
        ahead = momentum + length / 2 * slope
        energy = 0.5 * momentum @ momentum - value
        return (coordinates + length * ahead, ahead), (coordinates, energy)

    _, (path, energies) = jax.lax.scan(leap, (old, first), jnp.arange(LEAPS + 1))
    return jnp.where(jnp.log(uniforms[1, 0]) < energies[0] - energies[-1], path[-1], old)
