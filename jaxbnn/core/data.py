"""The training rows, in the network's units."""

from typing import Any, NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float


class Data(NamedTuple):
    """They are arguments of compiled code, so equal shapes share it."""

    x: Float[Array, "rows inputs"]
    y: Float[Array, " rows"]
    noise_scale: Array  # The noise if it is known, otherwise the scale of its prior.
    is_usual: Any = None  # If the likelihood has gross errors: the rows that warm-up trusts.
    columns: Any = None  # For each input, which of the user's columns it encodes.
    weights: Any = None  # Powers on the rows' likelihoods, unless all are 1.

    def take(self, rows: ArrayLike | slice) -> "Data":
        is_usual, weights = (
            None if own is None else own[rows] for own in (self.is_usual, self.weights)
        )
        return self._replace(x=self.x[rows], y=self.y[rows], is_usual=is_usual, weights=weights)

    def bare(self) -> "Data":
        """Without what only warm-up and gates need, which minibatches would have to carry."""
        return self._replace(is_usual=None, columns=None)
