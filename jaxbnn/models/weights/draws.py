"""Sampled networks, and their values at new inputs."""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.row_blocks import over_row_blocks
from jaxbnn.models.atoms.draws import AtomDraws
from jaxbnn.models.hybrid.draws import HybridDraws

ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class WeightDraws:
    """Networks given by their weights: `theta` has shape (chains, draws, T)."""

    network: AnyNetwork
    theta: NDArray

    def evaluate(self, x: NDArray) -> NDArray:
        """The (chains, draws, rows) outputs at inputs in the network's units."""
        with jax.enable_x64(self.theta.dtype == np.float64):
            each_draw = partial(_apply_each, self.network)
            return over_row_blocks(each_draw, list(self.theta), x, ROWS_AT_ONCE)


Draws = WeightDraws | AtomDraws | HybridDraws


@partial(jax.jit, static_argnums=0)
def _apply_each(network: AnyNetwork, thetas: jax.Array, x: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):  # As a custom network was sampled.
        return jax.lax.map(lambda theta: network.apply(theta, x), thetas)
