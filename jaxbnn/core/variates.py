"""Random draws made from uniform numbers that were drawn in bulk.

Each use of `jax.random` adds to a fit's compile time: its gamma sampler alone adds two seconds.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, UInt32

from jaxbnn.core.arrays import Key
from jaxbnn.core.rows import LONG

LATTICE_POINTS = 32
# In the root of the rows. The noise starts far too high, and wide lattices let it fall quickly.
SPACINGS = 0.7, 5.6
GAMMA_TRIES = 8  # Each succeeds 95% of the time or more.


def random_words(rng_key: Key, *shapes: tuple[int, ...]) -> list[UInt32[Array, "..."]]:
    """Arrays of uint32, from one call. A long one gets its own, so that devices can split it."""
    sizes = [math.prod(shape) * (max(shape, default=0) <= LONG) for shape in shapes]
    parts = jax.lax.split(jax.random.bits(rng_key, (sum(sizes),), jnp.uint32), sizes)
    return [
        part.reshape(shape)
        if part.size == math.prod(shape)
        else jax.random.bits(jax.random.fold_in(rng_key, index), shape, jnp.uint32)
        for index, (part, shape) in enumerate(zip(parts, shapes, strict=True))
    ]


def uniform(words: Array) -> Array:
    """Strictly between 0 and 1."""
    shares = (words + 0.5) / 2.0**32
    return jnp.minimum(shares, 1 - jnp.finfo(shares.dtype).epsneg)


def normal(for_radius: Array, for_angle: Array) -> Array:
    """Box and Muller's transform."""
    return jnp.sqrt(-2 * jnp.log(for_radius)) * jnp.cos(2 * jnp.pi * for_angle)


def log_uniform(share: Array, low: Array | float, high: Array | float) -> Array:
    return low * jax.lax.exp(share * jnp.log(high / low))


def gamma(uniforms: Float[Array, "3 tries n"], shapes: Float[Array, " n"]) -> Float[Array, " n"]:
    """Marsaglia and Tsang's method, for shapes from 1."""
    normals, centre = normal(uniforms[0], uniforms[1]), shapes - 1 / 3
    cubes = (1 + normals / jnp.sqrt(9 * centre)) ** 3
    is_accepted = jnp.log(uniforms[2]) < 0.5 * normals**2 + centre * (1 - cubes + jnp.log(cubes))
    first = jnp.take_along_axis(cubes, jnp.argmax(is_accepted, axis=0)[None], axis=0)[0]
    return centre * jnp.abs(first)


def choose(weights: Array, share: Array) -> Array:
    """An index along the last axis, with probability in proportion to `weights`."""
    running = jnp.cumsum(weights, axis=-1)
    return jnp.sum(running[..., :-1] <= share[..., None] * running[..., -1:], axis=-1)


def choose_by_log(log_weights: Array, share: Array) -> Array:
    return choose(jnp.exp(log_weights - log_weights.max(axis=-1, keepdims=True)), share)


def lattice(points: int, uniform: Float[Array, "..."]) -> Float[Array, "... points"]:
    """A run of whole numbers, with 0 at a uniform place in it. They are listed from 0."""
    below = jnp.floor(points * uniform)[..., None]
    return (jnp.arange(points) + below) % points - below


def along_lattice(
    uniforms: Float[Array, "2 ..."],
    values: Float[Array, "..."],
    log_density: Callable[[Array], Array],
    spacings: Array | float,
) -> Float[Array, "..."]:
    """Redraw independent values, each among evenly spaced points that include it.

    The value's place among its points is uniform, so any of them would have given the same
    points with the same probability. `log_density` maps (..., points) to the same shape.
    """
    steps = jnp.asarray(spacings)[..., None] * lattice(LATTICE_POINTS, uniforms[0])
    chosen = choose_by_log(log_density(values[..., None] + steps), uniforms[1])
    return values + jnp.take_along_axis(steps, chosen[..., None], axis=-1)[..., 0]


def along_each(
    uniforms: Float[Array, "values 3"],
    values: Float[Array, " values"],
    log_density: Callable[[Array], Array],
    rows: Float[Array, " values"],
) -> Float[Array, " values"]:
    """Redraw dependent values in turn, on lattices that suit the `rows` which inform each."""
    spacings = SPACINGS[0] * (SPACINGS[1] / SPACINGS[0]) ** uniforms[:, 2] ** 2 / jnp.sqrt(rows + 1)

    def redraw(index: Array, values: Array) -> Array:
        is_own = jnp.arange(len(values)) == index
        at = jax.vmap(lambda point: log_density(jnp.where(is_own, point, values)))
        moved = along_lattice(uniforms[index, :2], values[index], at, spacings[index])
        return jnp.where(is_own, moved, values)

    return jax.lax.fori_loop(0, len(values), redraw, values)
