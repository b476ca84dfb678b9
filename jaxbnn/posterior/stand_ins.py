"""Predictions for cells that the fit has no input for: new gaps, and unseen categories.

Each draw puts a training value of its own in such a cell. An unseen category need not lie among the
seen ones, so the draw adds a random multiple of the difference between two more of them.
"""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core.draws import Draws, Outputs, evaluate_each
from jaxbnn.core.scaling import Scaling
from jaxbnn.tables.columns import Category
from jaxbnn.tables.encoding import Encoding


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WithStandIns:
    """One chain's draws, which take NaN for an unknown input."""

    inner: Any
    fills: NDArray  # (draws, 3, inputs). Only a category's differ from each other.
    stretches: NDArray  # (draws, inputs), 0 but for categories.

    @classmethod
    def of(cls, draws: Draws, encoding: Encoding, scaling: Scaling) -> list[Self]:
        rng, leading = np.random.default_rng(0), jax.tree.leaves(draws)[0].shape[:2]
        count = np.prod(leading)

        def even_shares() -> NDArray:
            return (rng.permutation(count) + 0.5) / count

        codes, stretches = [], []
        for column in encoding.used:
            values, is_category = (
                np.array(column.stand_ins or [np.nan]),
                isinstance(column, Category),
            )
            shares = [even_shares() for _ in range(3)] if is_category else [even_shares()] * 3
            codes.append(values[(np.transpose(shares) * len(values)).astype(int)].ravel())
            # With normal effects, 90% intervals then hold about 90% of new ones.
            spread = is_category * 2 / np.sqrt(max(len(values) - 1, 1))
            stretches += [spread * special.ndtri(even_shares())] * column.width
        fills = scaling.inputs(encoding.expand(np.transpose(codes))).reshape(*leading, 3, -1)
        by_input = np.transpose(stretches).reshape(*leading, -1)
        return list(map(cls, draws.by_chain, fills, by_input))

    def apply(self, x: jax.Array) -> Outputs:
        own = jax.lax.map(
            lambda fill: self.inner.apply(jnp.where(jnp.isnan(x), fill, x)), self.fills
        )
        stretches = jnp.isnan(x) * self.stretches
        stretch = jnp.take_along_axis(stretches, abs(stretches).argmax(axis=1)[:, None], 1)[:, 0]
        first = jax.tree.map(lambda part: part[0], own)
        return first._replace(f=own.f[0] + stretch * (own.f[1] - own.f[2]))


def evaluate(draws: Draws, encoding: Encoding, scaling: Scaling, codes: NDArray) -> Outputs:
    """(chains, draws, rows) outputs, in the network's units."""
    x, is_unknown = scaling.inputs(encoding.expand(codes)), encoding.unknown(codes)
    outputs, rows = draws.evaluate(x), is_unknown.any(axis=1)
    if rows.any():
        chains = WithStandIns.of(draws, encoding, scaling)
        filled = evaluate_each(chains, np.where(is_unknown, np.nan, x)[rows], draws.needs_float64)
        for whole, part in zip(jax.tree.leaves(outputs), jax.tree.leaves(filled), strict=True):
            whole[..., rows] = part
    return outputs
