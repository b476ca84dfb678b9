"""Draws of an earlier fit, and how its units relate to those of the fit that continues from it."""

from typing import NamedTuple

from numpy.typing import NDArray

from jaxbnn.core.draws import Draws


class Earlier(NamedTuple):
    """Its input j is offsets[j] + factors[j] · x[sources[j]], and f is lift + gain · its f.

    An input that has no counterpart has the source -1 and the factor 0.
    """

    draws: Draws  # One for each chain, with the leading axis (chains,) alone.
    sources: NDArray
    offsets: NDArray
    factors: NDArray
    lift: float
    gain: float
    slot_sources: NDArray  # For each level with an effect, the slot of its earlier one, or -1.
