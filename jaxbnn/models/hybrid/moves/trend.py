"""A Gibbs step on the trend: its scales with the weights integrated out, and then the weights."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from jaxbnn.core.arrays import Rows
from jaxbnn.core.network import matmul
from jaxbnn.core.rows import inner_products, map_rows, sum_rows
from jaxbnn.core.variates import choose_by_log, lattice, log_uniform, normal
from jaxbnn.models.hybrid.moves import tether
from jaxbnn.models.hybrid.prior import CONSTANT_SCALE, TREND_SCALES
from jaxbnn.models.hybrid.state import Position
from jaxbnn.models.hybrid.trend import Basis, Terms

POINTS = 4  # Of a lattice through the present scales, in a random direction.
SPACINGS = 0.1, 1.5


def variates(basis: Basis) -> tuple[int, int]:
    return 2, 2 * len(basis.kinds) + 4


def step(
    uniforms: Float[Array, "2 variates"],
    position: Position,
    augmented: tuple[Rows, Rows],
    basis: Basis,
    limits: tuple[float, float] = TREND_SCALES,
    decorrelated: Callable[[Array], Array] | None = None,
) -> Position:
    """Given the rows' pseudo-targets and precisions. The constant is redrawn as one more term.

    `decorrelated` integrates a column's levels out: see `levels.integrating_out`.
    """
    own, (targets, precisions) = position.trend, augmented
    assert own is not None
    (for_angle, for_spacing), (for_place, for_choice) = uniforms[:, :2]
    for_tether, for_weights = normal(*uniforms[:, 2:]).reshape(2, -1)

    def fitted(weights: Array) -> Rows:
        return map_rows(lambda values: matmul(weights, values.astype(float)), basis.values)

    def stacked(values: Array, residuals: Rows) -> Array:
        return jnp.vstack([values, jnp.ones_like(residuals), residuals])

    def products(is_counted: Array, roots: Rows, *parts: Array) -> Array:
        rows = parts[0] if decorrelated else stacked(*parts)
        return inner_products(rows * (is_counted * roots))

    # Solving for the change in the weights keeps its digits where there is hardly any noise.
    parts = basis.values, targets - position.f + own.values - fitted(own.weights)
    whole = [decorrelated(stacked(*parts))] if decorrelated else parts
    gram = sum_rows(products, jnp.sqrt(precisions), *whole)
    held = tether.precision(math.sqrt(len(gram) / 4) * jnp.diagonal(gram)[:-1])
    gram, pulls = gram[:-1, :-1], gram[-1, :-1] + jnp.sqrt(held) * for_tether
    old = jnp.append(own.weights, position.corners.constant)

    def given(log_scales: Array) -> tuple[Array, Array, Array]:
        logs = jnp.append(log_scales[basis.kinds], math.log(CONSTANT_SCALE))
        prior = jnp.exp(-2 * logs)
        precision = gram + jnp.diag(prior + held)
        factor = jnp.linalg.cholesky(precision, symmetrize_input=False)
        whitened = solve_triangular(factor, pulls - prior * old, lower=True)
        terms = 0.5 * (whitened**2 - prior * old**2) - logs - jnp.log(jnp.diagonal(factor))
        low, high = np.log(limits)
        is_inside = jnp.all((low <= log_scales) & (log_scales <= high))
        return jnp.where(is_inside, terms.sum(), -jnp.inf), factor, whitened

    direction = jnp.cos(jnp.pi * (for_angle - np.array([0, 0.5])))
    steps = log_uniform(for_spacing, *SPACINGS) * lattice(POINTS, for_place)
    points = own.log_scales + steps[:, None] * direction
    # A batch of large factorisations waits for the CPU's threads, which all run chains: for ever.
    log_densities, factors, whitened = jax.lax.map(given, points)
    chosen = choose_by_log(log_densities, for_choice)
    shaken = whitened[chosen] + for_weights
    new = old + solve_triangular(factors[chosen], shaken, lower=True, trans=1)
    return position._replace(
        trend=Terms(new[:-1], points[chosen], fitted(new[:-1])),
        corners=position.corners._replace(constant=new[-1]),
        corner_values=position.corner_values + new[-1] - old[-1],
    )
