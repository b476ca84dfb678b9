"""The training rows, in the network's units."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float


class Data(NamedTuple):
    """They are arguments of compiled code, so equal shapes share it."""

    x: Float[Array, "rows inputs"]
    y: Float[Array, " rows"]
    noise_scale: Array  # The noise if it is known, otherwise the scale of its prior.

    def take(self, rows: ArrayLike | slice) -> "Data":
        return self._replace(x=self.x[rows], y=self.y[rows])
