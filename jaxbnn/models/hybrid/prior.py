"""The default prior for tables: a trend, a dense network and corner atoms."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxbnn.core.arrays import Key
from jaxbnn.core.model import Prior
from jaxbnn.core.network import Network
from jaxbnn.core.rows import LONG
from jaxbnn.models.quantiles import without_data
from jaxbnn.support.checks import number_between
from jaxbnn.support.options import whole

SLOT_MULTIPLE = 16  # The sampler moves corners in blocks.
MOST_PORTS = 63

# One gate is always open, for the corners. `log_opening_odds` is the prior on the others.
ONE_MORE_GATE = 0.5

# The dense part. Each learned scale is log-uniform over its range.
PORT_SCALES = 0.002, 4.0
OUTPUT_SCALES = 0.001, 1.0
FIRST_BIAS, HIDDEN_BIAS, OUTPUT_BIAS = 1.0, 0.3, 1.0
HIDDEN_GAIN = 2.0  # A hidden weight's variance, times the width.
SLAB_PROBABILITY, SPIKE_OVER_SLAB = 0.3, 0.15
SLAB = (SLAB_PROBABILITY + (1 - SLAB_PROBABILITY) * SPIKE_OVER_SLAB**2) ** -0.5  # Variance 1.

# The trend.
TREND_SCALES = 0.002, 8.0
# For classes and counts. Rows that a plane parts would otherwise draw the slopes to their limit.
LINKED_TREND_SCALES = 0.002, 1.0
MOST_PIECES, MOST_RAMPS = 4, 512  # Along one input, and along all.

# The levels' effects, whose scales have the trend's range.
MOST_LEVELS = 2**14  # Of a column. Every draw holds them all.

# The corners.
WEIGHT_SCALES = np.geomspace(0.005, 2.0, 6)
CONSTANT_SCALE = 3.0
WIDTH_BANDS = 8
CLOSED_SHARE = 1e-3  # Of the faces, for a closed input, times the number of inputs.


def log_opening_odds(used: Any, columns: Any, opened: Any, width: Any) -> Array:
    """Of one more gate, in a column with `opened` of its `width`, while `used` columns have any.

    A column's odds of being used depend on neither its width nor its kind, and are below one half.
    Given that it is used, m + 1 open gates are half as likely as m.
    """
    first = (used + 1) / columns * (1 - ONE_MORE_GATE) / (1 - ONE_MORE_GATE**width)
    return jnp.log(ONE_MORE_GATE * jnp.where(opened, opened + 1, first) / (width - opened))


@dataclass(frozen=True)
class Hybrid(Prior):
    """f is an additive trend, a dense ReLU network under a shrinkage prior, and some corners.

    A gate for each input admits it to the last two. The prior is a practical one, with no theorem.

    Parameters
    ----------
    width, depth
        Of the dense part. The width follows from the number of rows by default.
    corners
        The most corners in a draw, rounded up to a multiple of 16. By default it follows from the
        number of rows.
    most_inputs
        The most gates open at once: by default all, up to 63.
    noise_variation
        A learned noise depends on x as far as the data call for it, by at most this factor up or
        down. 1 keeps it constant. The default is 7 up to 10,000 rows, and falls to 1.6 by 40,000.
    pieces
        Of the trend's curve along each input. 0 leaves the trend out. The default is 4, fewer
        beyond 128 inputs, and 0 beyond 512 inputs or 65,536 rows.
    levels
        The most additive effects of a column with over 32 categories, by default 16,384. The last
        is that of all rarer and unseen ones. With 0, only the commonest 31 are told apart.
    """

    width: Annotated[int, whole(2, 1024)] | None = None
    depth: Annotated[int, whole(2, 16)] = 3
    corners: Annotated[int, whole(1, 8192)] | None = None
    most_inputs: Annotated[int, whole(2, 1023)] | None = None
    noise_variation: float | None = None
    pieces: Annotated[int, whole(0, 16)] | None = None
    levels: Annotated[int, whole(0)] | None = None

    name = "hybrid"
    default_likelihood = "robust"
    unsaid = ("pieces", 0), ("levels", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (variation := self.noise_variation) is not None:
            if variation != 1:
                number_between("noise_variation, unless 1,", variation, 1, 1000)
            object.__setattr__(self, "noise_variation", float(variation))

    def complete(self, rows: int, inputs: int, network: Any) -> tuple[Self, None]:
        super().complete(rows, inputs, network)
        corners = self.corners or min(384, 4 * math.sqrt(128 * math.ceil(rows / 128)))
        pieces = min(MOST_PIECES, MOST_RAMPS // inputs) * (rows <= LONG)
        return replace(
            self,
            pieces=pieces if self.pieces is None else self.pieces,
            width=self.width or (32 if rows <= 4096 else 64),
            corners=SLOT_MULTIPLE * math.ceil(corners / SLOT_MULTIPLE),
            # With the constant unit, a multiple of eight suits vector units.
            most_inputs=self.most_inputs or min(MOST_PORTS, inputs | 7),
            # With more rows than weights, the network would give up on rows that it calls noisy.
            noise_variation=self.noise_variation or round(max(1.6, 7 ** min(1, 1e4 / rows)), 1),
        ), None

    def with_levels(self, counts: list[int]) -> tuple[Self, tuple[int, ...]]:
        most = MOST_LEVELS * any(counts) if self.levels is None else self.levels
        sizes = tuple(own and min(own + 1, most) for own in counts)
        return replace(self, levels=most), sizes if any(sizes) else ()

    def as_released(self, rows: int) -> Self:
        return replace(self, pieces=0, levels=0)

    def simulate(self, rng: np.random.Generator, x: NDArray) -> Any:
        """One draw for these training inputs, with the noise of targets whose spread is 1."""
        from jaxbnn.models.hybrid.simulation import simulate
        from jaxbnn.models.hybrid.state import HybridDensity

        density = HybridDensity.of(self.complete(len(x), x.shape[1], None)[0], learns_noise=True)
        return simulate(rng, density, x, 1)

    def sample(self, rng_key: Key, network: Network) -> Array:
        """Draw a `theta`, as for 1024 rows spread evenly over [0, 1]. This cannot be traced."""
        draws = self.simulate(*without_data(rng_key, network.inputs))
        if network.depth != self.depth or network.width < draws.network.width:
            raise ValueError(
                f"This draw needs a network of depth {self.depth} and width at least "
                f"{draws.network.width}, got depth {network.depth} and width {network.width}."
            )
        return jnp.asarray(draws.written((0, 0), network))
