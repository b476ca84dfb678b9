"""Gibbs steps for the hybrid prior's indicators, scales, noise and rates."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxbnn.core.arrays import Theta
from jaxbnn.core.augmentation import RowForm, Trial
from jaxbnn.core.likelihood import Fit
from jaxbnn.core.variates import GAMMA_TRIES, along_lattice, gamma
from jaxbnn.models.hybrid import prior
from jaxbnn.models.hybrid.corners import FACES
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.state import Frequencies, HybridDensity, Position

SPACING = 0.7  # Of a lattice, over the root of the number of values that share the scale.


def draw_indicators(uniforms: Theta, density: HybridDensity, position: Position) -> Theta:
    """Each dense weight's factor: that of the spike or of the slab, and 1 for a bias."""
    slab = density.weight_scales(position.gates, position.log_output_scales, prior.SLAB)
    squares = (position.theta / jnp.where(slab > 0, slab, 1)) ** 2
    log_odds = math.log(prior.SPIKE_OVER_SLAB / (1 / prior.SLAB_PROBABILITY - 1))
    in_slab = uniforms < jax.nn.sigmoid(log_odds + 0.5 * squares * (prior.SPIKE_OVER_SLAB**-2 - 1))
    factors = prior.SLAB * jnp.where(in_slab, 1, prior.SPIKE_OVER_SLAB)
    return jnp.where(density.is_bias, 1, factors).astype(jnp.float32)


def draw_scales(
    uniforms: Float[Array, "2 scales"],
    density: HybridDensity,
    position: Position,
    relative: Theta,
    is_free: Bool[Array, "2"],
) -> Position:
    """Redraw the ports' scales and that of f's output, and that of the tilt, if they are free."""
    dense, gates = density.dense, position.gates
    first, *_, last = dense.unflatten((position.theta / relative) ** 2)
    squares = jnp.append(first[:, :-1].sum(axis=0), last[:, :-1].sum(axis=1))[:, None]
    ranges = [*[prior.PORT_SCALES] * dense.ports, *[prior.OUTPUT_SCALES] * 2]
    low, high = np.log(ranges).T[..., None]

    def log_density(logs: Array) -> Array:
        value = -(dense.width - 1) * logs - 0.5 * squares * jnp.exp(-2 * logs)
        return jnp.where((low <= logs) & (logs <= high), value, -jnp.inf)

    old = jnp.append(gates.log_scales, position.log_output_scales)
    new = along_lattice(uniforms, old, log_density, SPACING / math.sqrt(dense.width))
    new = jnp.where(jnp.repeat(is_free, np.array([dense.ports + 1, 1])), new, old)
    return position._replace(gates=gates._replace(log_scales=new[:-2]), log_output_scales=new[-2:])


def draw_noise(
    uniforms: tuple[Array, Array],
    density: HybridDensity,
    position: Position,
    data: HybridData,
    trial: Trial,
) -> tuple[Position, RowForm]:
    """The likelihood's own move. The rest of the sweep sees the rows that it returns."""
    own = position.corners
    rows = data.y, data.weights, data.is_usual, position.f, position.tilts
    noise = density.learns_noise, data.noise_scale, position.log_noise, position.shape
    fit = Fit(*rows, own.constant, prior.CONSTANT_SCALE, *noise)
    log_noise, shape, lift, augmented = density.likelihood.redraw(uniforms, fit, trial)
    moved = position._replace(
        log_noise=log_noise,
        shape=shape,
        corners=own._replace(constant=own.constant + lift),
        corner_values=position.corner_values + lift,
    )
    return moved, augmented.weighted(data.weights)


def rate_variates(density: HybridDensity) -> tuple[int, ...]:
    """The shape of the uniform numbers that `draw_rates` takes."""
    kinds = 2 + len(prior.WEIGHT_SCALES) + FACES + prior.WIDTH_BANDS
    return 3, GAMMA_TRIES, 1 + density.dense.ports + kinds


def draw_rates(
    uniforms: Float[Array, "3 tries kinds"], position: Position
) -> tuple[Position, Frequencies]:
    """Redraw how often corners choose each open input, and each kind."""
    corners, gates = position.corners, position.gates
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
    exposure, rates, *frequencies = jax.lax.split(gammas, [len(part) for part in shapes])
    # A gamma variable whose density holds total_rate**faces cancels the shares' denominator.
    exposure = on_ports.any() * exposure / gates.total_rate
    return (
        position._replace(gates=gates._replace(rates=rates / (1 + exposure))),
        Frequencies(*(jnp.log(own / own.sum()) for own in frequencies)),
    )
