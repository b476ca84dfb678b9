"""Predictions for cells that the fit has no input for: new gaps, and unseen categories.

Each draw puts a training value of its own in such a cell. An unseen category need not lie among the
seen ones, so the draw adds a random multiple of the difference between two more of them.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core.draws import Draws, Outputs
from jaxbnn.core.scaling import Scaling
from jaxbnn.tables.columns import Category
from jaxbnn.tables.encoding import Encoding


class StandIns(NamedTuple):
    """What each draw takes for an unknown input."""

    fills: NDArray  # (chains, draws, 3, inputs). Only a category's differ from each other.
    stretches: NDArray  # (chains, draws, inputs), 0 but for categories.

    @classmethod
    def of(cls, leading: tuple[int, ...], encoding: Encoding, scaling: Scaling) -> Self:
        rng = np.random.default_rng(0)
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
        return cls(fills, np.transpose(stretches).reshape(*leading, -1))


def evaluate(draws: Draws, encoding: Encoding, scaling: Scaling, codes: NDArray) -> Outputs:
    """(chains, draws, rows) outputs, in the network's units."""
    x, is_unknown = scaling.inputs(encoding.expand(codes)), encoding.unknown(codes)
    outputs, rows = draws.evaluate(x), is_unknown.any(axis=1)
    if rows.any():
        own = StandIns.of(draws.groups.leading, encoding, scaling)
        filled = draws.groups.at_rows(_apply_filled, np.where(is_unknown, np.nan, x)[rows], own)
        for whole, part in zip(jax.tree.leaves(outputs), jax.tree.leaves(filled), strict=True):
            whole[..., rows] = part
    return outputs._replace(f=encoding.plus_effects(outputs.f, draws.level_effects, codes))


def _apply_filled(draw: Draws, stand_ins: StandIns, x: jax.Array) -> Outputs:
    own = jax.lax.map(lambda fill: draw.apply(jnp.where(jnp.isnan(x), fill, x)), stand_ins.fills)
    stretches = jnp.isnan(x) * stand_ins.stretches
    stretch = jnp.take_along_axis(stretches, abs(stretches).argmax(axis=1)[:, None], 1)[:, 0]
    first = jax.tree.map(lambda part: part[0], own)
    return first._replace(f=own.f[0] + stretch * (own.f[1] - own.f[2]))
