"""Independent draws from the hybrid prior."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.noise import NOISE_FLOOR
from jaxbnn.models.hybrid import corners, prior
from jaxbnn.models.hybrid.draws import HybridDraws
from jaxbnn.models.hybrid.state import Gates, HybridDensity
from jaxbnn.models.hybrid.trend import Basis
from jaxbnn.models.quantiles import Quantiles


def simulate(
    rng: np.random.Generator, density: HybridDensity, x: NDArray, count: int
) -> HybridDraws:
    """One chain of `count` draws, whose noise is that of targets with spread 1."""
    dense, columns = density.dense, x.shape[1]
    slots, faces = (count, density.slots), (count, density.slots, corners.FACES)

    def log_uniform(limits: tuple[float, float], size: int) -> Any:
        return rng.uniform(np.log(limits[0]), np.log(limits[1]), (count, size))

    def choose(weights: NDArray, shape: tuple[int, ...]) -> Any:
        running = np.cumsum(weights / weights.sum(axis=1, keepdims=True), axis=1)[:, None, :-1]
        uniforms = rng.uniform(size=shape).reshape(count, -1, 1)
        return np.sum(running < uniforms, axis=-1).reshape(shape)

    def of_learned_kind(kinds: int, shape: tuple[int, ...]) -> Any:
        return choose(rng.dirichlet(np.ones(kinds), count), shape)

    sizes = np.arange(min(columns, dense.ports))
    # Each input is a column here. There are (columns - m) / (m + 1) times more sets of m + 1.
    odds = np.exp(prior.log_opening_odds(sizes, columns, 0, 1)) * (columns - sizes) / (sizes + 1)
    opened = 1 + choose(np.tile(odds.cumprod(), (count, 1)), (count, 1))
    order = rng.uniform(size=(count, columns)).argsort(axis=1)
    places = np.arange(dense.ports)
    ports: Any = np.where(places < opened, order[:, places % columns], -1)
    is_open = order.argsort(axis=1) < opened
    rates, closed = is_open * rng.exponential(size=is_open.shape), prior.CLOSED_SHARE / columns
    left = 1 - closed * (columns - opened)
    shares = np.where(is_open, left * rates / rates.sum(axis=1, keepdims=True), closed)

    in_slab = rng.uniform(size=(count, dense.size)) < prior.SLAB_PROBABILITY
    relative: Any = np.where(
        density.is_bias, 1, prior.SLAB * np.where(in_slab, 1, prior.SPIKE_OVER_SLAB)
    )
    gates = Gates(ports, log_uniform(prior.PORT_SCALES, dense.ports), ports)
    scales = jax.vmap(density.weight_scales)(gates, log_uniform(prior.OUTPUT_SCALES, 2), relative)
    theta = np.float32(scales * rng.normal(size=scales.shape))

    is_filled = of_learned_kind(2, slots)
    weights = rng.normal(0, prior.WEIGHT_SCALES[of_learned_kind(len(prior.WEIGHT_SCALES), slots)])
    is_there = np.arange(corners.FACES) <= of_learned_kind(corners.FACES, slots)[..., None]
    centres: Any = rng.uniform(size=faces)
    marks = corners.Faces(
        choose(shares, faces),
        centres,
        (of_learned_kind(prior.WIDTH_BANDS, faces) + rng.uniform(size=faces)) / prior.WIDTH_BANDS,
        rng.choice([-1, 1], faces) * is_there * is_filled[..., None],
    )
    parameters: list[Any] = [
        *(theta, ports, NOISE_FLOOR + abs(rng.normal(size=count))),
        *(rng.normal(0, prior.CONSTANT_SCALE, count), is_filled * weights),
        *jax.jit(corners.place)(marks, Quantiles.of(x)),
    ]
    if density.pieces:
        basis = Basis.of(np.asarray(x, np.float32), density.pieces)
        weights = rng.normal(0, np.exp(log_uniform(density.trend_scales, 2))[:, basis.kinds])
        constant, trend = basis.written(weights)
        parameters[3] += constant
        parameters += trend
    return HybridDraws.of(columns, dense, [np.asarray(part)[None] for part in parameters])
