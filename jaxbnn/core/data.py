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
    slots: Any = None  # (rows, columns) places of the levels' effects, if any column has those.
    owners: Any = None  # For each such place, its column among those.

    def take(self, rows: ArrayLike | slice) -> "Data":
        own = {name: getattr(self, name) for name in ("x", "y", "is_usual", "weights", "slots")}
        return self._replace(**{name: part[rows] for name, part in own.items() if part is not None})

    def bare(self) -> "Data":
        """Without what only warm-up and gates need, which minibatches would have to carry."""
        return self._replace(is_usual=None, columns=None)
