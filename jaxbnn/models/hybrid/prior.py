"""The default prior for tables: a dense network plus corner atoms."""

import math
from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core.network import Network
from jaxbnn.models.atoms.prior import PREDICTIVE_ROWS
from jaxbnn.models.atoms.ramps import Quantiles
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.simulation import simulate
from jaxbnn.models.hybrid.state import HybridModel
from jaxbnn.models.weights.prior.base import Prior
from jaxbnn.support.checks import number_between, whole_number

SLOT_MULTIPLE = 16  # The sampler moves corners in blocks.
MOST_PORTS = 63


@dataclass(frozen=True)
class Hybrid(Prior):
    """f is a dense ReLU network under a shrinkage prior, plus a learned number of corners.

    One gate for each input admits it to both. The prior is a practical one, with no theorem.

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
    """

    width: int | None = None
    depth: int = 3
    corners: int | None = None
    most_inputs: int | None = None
    noise_variation: float | None = None

    name = "hybrid"

    def __post_init__(self) -> None:
        limits = {
            "width": (2, 1024),
            "depth": (2, 16),
            "corners": (1, 8192),
            "most_inputs": (2, 1023),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None or name == "depth":
                object.__setattr__(self, name, whole_number(name, value, low, high))
        if (variation := self.noise_variation) is not None:
            if variation != 1:
                number_between("noise_variation, unless 1,", variation, 1, 1000)
            object.__setattr__(self, "noise_variation", float(variation))

    def complete(self, rows: int, inputs: int, network: Network | None) -> tuple[Self, None]:
        super().complete(rows, inputs, network)
        corners = self.corners or min(384, 4 * math.sqrt(128 * math.ceil(rows / 128)))
        return replace(
            self,
            width=self.width or (32 if rows <= 4096 else 64),
            corners=SLOT_MULTIPLE * math.ceil(corners / SLOT_MULTIPLE),
            # With the constant unit, a multiple of eight suits vector units.
            most_inputs=self.most_inputs or min(MOST_PORTS, inputs | 7),
            # With more rows than weights, the network would give up on rows that it calls noisy.
            noise_variation=self.noise_variation or round(max(1.6, 7 ** min(1, 1e4 / rows)), 1),
        ), None

    def model(self, learns_noise: bool) -> HybridModel:
        assert self.most_inputs and self.width and self.corners and self.noise_variation
        largest_tilt = math.log(self.noise_variation) * learns_noise
        dense = Dense(self.most_inputs, self.depth, self.width, largest_tilt)
        return HybridModel(dense, self.corners, learns_noise)

    def sample(self, rng_key: Array, network: Network) -> Array:
        """Draw a `theta`, as for 1024 rows spread evenly over [0, 1]. This cannot be traced."""
        rng = np.random.default_rng(np.asarray(jax.random.key_data(rng_key)))
        grid = np.tile(np.linspace(0, 1, PREDICTIVE_ROWS)[:, None], network.inputs)
        model = self.complete(len(grid), network.inputs, None)[0].model(learns_noise=False)
        draws = simulate(rng, model, Quantiles.of(grid), 1)
        if network.depth != self.depth or network.width < draws.network.width:
            raise ValueError(
                f"This draw needs a network of depth {self.depth} and width at least "
                f"{draws.network.width}, got depth {network.depth} and width {network.width}."
            )
        return jnp.asarray(draws.written((0, 0), network))
