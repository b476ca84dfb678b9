"""An effect for each level of a column that has too many for an indicator each.

A column's effects are normal with one learned scale, so a rare level's is drawn towards 0.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxbnn.core.arrays import Rows, stored_as
from jaxbnn.core.data import Data

SLOT_MULTIPLE = 256  # Columns with a few more levels share their compiled code.


class Levels(NamedTuple):
    """The levels of all such columns lie in one run of slots."""

    slots: Int[Array, "columns rows"]
    owners: Int[Array, " slots"]  # Each one's column, or -1 for padding.
    order: Int[Array, "columns rows"]  # The rows by slot,
    places: Int[Array, "columns rows"]  # and how many before each are of its own slot.
    lasts: Int[Array, " slots"]  # In that order, or -1 for a slot without rows.

    @classmethod
    def of(cls, data: Data, padding: int) -> Self | None:
        if data.slots is None:
            return None
        owners = np.pad(data.owners, (0, -len(data.owners) % SLOT_MULTIPLE), constant_values=-1)
        slots, lasts = (
            np.pad(data.slots.T, ((0, 0), (0, padding)), "edge"),
            np.full_like(owners, -1),
        )
        order, rows = np.argsort(slots, kind="stable"), np.arange(slots.shape[1])
        ascending = np.take_along_axis(slots, order, axis=1)
        np.maximum.at(lasts, ascending, np.broadcast_to(rows, slots.shape))
        places = np.array([rows - np.searchsorted(own, own) for own in ascending])
        return cls(slots, owners, order, places, lasts)  # type: ignore[arg-type]

    def sums(self, column: Array, terms: Float[Array, "terms rows"]) -> Float[Array, "terms slots"]:
        """In pairs. A scatter would lose digits, and on a GPU add in no fixed order or slowly."""
        places = self.places[column]

        def doubled(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            reach, running = carry
            earlier = jnp.roll(running, reach, axis=1)
            return 2 * reach, running + jnp.where(places >= reach, earlier, 0)

        first = jnp.ones((), int), terms[:, self.order[column]]
        running = jax.lax.while_loop(lambda carry: carry[0] <= places.max(), doubled, first)[1]
        return jnp.where((self.owners == column) & (self.lasts >= 0), running[:, self.lasts], 0)

    def total(self, effects: Array) -> Rows:
        return effects[self.slots].sum(axis=0)


@stored_as("effects log_scales values")
class Effects(NamedTuple):
    """A chain's."""

    effects: Float[Array, " slots"]
    log_scales: Float[Array, " columns"]
    values: Rows
