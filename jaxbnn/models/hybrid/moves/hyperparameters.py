"""Gibbs steps for the hybrid prior's indicators, scales, noise and rates."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core import noise as likelihood
from jaxbnn.core.variates import GAMMA_TRIES, along_lattice, gamma
from jaxbnn.models.hybrid import state as prior
from jaxbnn.models.hybrid.corners import FACES, Corners
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.state import Gates, HybridModel, Position, Tastes

SPACING = 0.7  # Of a lattice, over the root of the number of values that share the scale.


def draw_indicators(uniforms: Array, model: HybridModel, position: Position) -> Array:
    """Each dense weight's factor: that of the spike or of the slab, and 1 for a bias."""
    slab = model.weight_scales(position.gates, position.log_output_scales, prior.SLAB)
    squares = (position.theta / jnp.where(slab > 0, slab, 1)) ** 2
    log_odds = math.log(prior.SPIKE_OVER_SLAB / (1 / prior.SLAB_PROBABILITY - 1))
    in_slab = uniforms < jax.nn.sigmoid(log_odds + 0.5 * squares * (prior.SPIKE_OVER_SLAB**-2 - 1))
    factors = prior.SLAB * jnp.where(in_slab, 1, prior.SPIKE_OVER_SLAB)
    return jnp.where(model.is_bias, 1, factors).astype(jnp.float32)


def draw_scales(
    uniforms: Array, model: HybridModel, position: Position, relative: Array, data: HybridData
) -> Position:
    """Redraw the ports' scales, the two output scales and the noise. `uniforms` is (3, all)."""
    dense, gates = model.dense, position.gates
    first, *_, last = dense.unflatten((position.theta / relative) ** 2)
    errors = position.residuals(data) ** 2 @ jnp.exp(-2 * position.tilts)
    squares = jnp.concatenate([first[:, :-1].sum(axis=0), last[:, :-1].sum(axis=1), errors[None]])
    counts = jnp.append(jnp.full(dense.ports + 2, dense.width - 1), data.is_real.sum())
    ranges = [*[prior.PORT_SCALES] * dense.ports, *[prior.OUTPUT_SCALES] * 2]
    low, high = np.log(ranges).T[..., None]

    def log_density(points: Array) -> Array:
        scales, log_noise = points[:-1], points[-1:]
        log_prior = jnp.where((low <= scales) & (scales <= high), 0, -jnp.inf)
        log_prior = jnp.vstack([log_prior, likelihood.log_noise_prior(log_noise)])
        logs = jnp.vstack([scales, jnp.log(likelihood.noise_from_log(log_noise, data.noise_scale))])
        return log_prior - counts[:, None] * logs - 0.5 * squares[:, None] * jnp.exp(-2 * logs)

    old = jnp.concatenate([gates.log_scales, position.log_output_scales, position.log_noise[None]])
    # The noise starts far too high, and a wider lattice now and then lets it fall quickly.
    widths = jnp.append(jnp.ones(dense.ports + 2), 8 ** (uniforms[2, -1] ** 2))
    new = along_lattice(uniforms[:2], old, log_density, widths * SPACING / jnp.sqrt(counts + 1))
    return position._replace(
        gates=gates._replace(log_scales=new[: dense.ports]),
        log_output_scales=new[dense.ports : -1],
        log_noise=new[-1],
    )


def rate_dice(model: HybridModel) -> tuple[int, ...]:
    """The shape of the uniform numbers that `draw_rates` takes."""
    kinds = 2 + len(prior.WEIGHT_SCALES) + FACES + prior.WIDTH_BANDS
    return 3, GAMMA_TRIES, 1 + model.dense.ports + kinds


def draw_rates(uniforms: Array, corners: Corners, gates: Gates) -> tuple[Gates, Tastes]:
    """Redraw how often corners choose each open input, and each kind."""
    is_present, is_filled = corners.is_present, corners.band > 0

    def count(values: Array, kinds: Array, counted: Array) -> Array:
        return jnp.sum((values.ravel() == kinds[:, None]) & counted.ravel(), axis=1)

    width_bands = (corners.faces.width * prior.WIDTH_BANDS).astype(int)
    on_ports = count(corners.faces.input, gates.ports, is_present)
    shapes = [
        on_ports.sum()[None],
        1 + on_ports,
        1 + jnp.stack([jnp.sum(~is_filled), jnp.sum(is_filled)]),
        1 + count(corners.band, 1 + jnp.arange(len(prior.WEIGHT_SCALES)), is_filled),
        1 + count(is_present.sum(axis=1), 1 + jnp.arange(FACES), is_filled),
        1 + count(width_bands, jnp.arange(prior.WIDTH_BANDS), is_present),
    ]
    gammas = gamma(uniforms, jnp.maximum(jnp.concatenate(shapes), 1.0))
    exposure, rates, *tastes = jax.lax.split(gammas, [len(part) for part in shapes])
    # A gamma variable whose density holds total_rate**faces cancels the shares' denominator.
    exposure = on_ports.any() * exposure / gates.total_rate
    return (
        gates._replace(rates=rates / (1 + exposure)),
        Tastes(*(jnp.log(taste / taste.sum()) for taste in tastes)),
    )
