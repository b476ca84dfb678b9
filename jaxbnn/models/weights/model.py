"""The model of weights on a fixed network, as other packages see it."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.model import Memory, Model, Settings
from jaxbnn.core.network import Network
from jaxbnn.mcmc.mixing import LARGEST_RHAT, rhat_and_ess
from jaxbnn.models.weights.draws import WeightDraws
from jaxbnn.models.weights.prior.adaptive import Adaptive
from jaxbnn.models.weights.prior.gaussian import Gaussian
from jaxbnn.models.weights.prior.horseshoe import Horseshoe
from jaxbnn.models.weights.prior.layered import Layered
from jaxbnn.models.weights.prior.shrinkage import Mixture, Relaxed
from jaxbnn.models.weights.prior.spike_slab import SpikeSlab
from jaxbnn.models.weights.sampler import (
    MAP,
    MCLMC,
    NUTS,
    SGHMC,
    SGLD,
    SVI,
    CoinSGHMC,
    LeastSquares,
    StochasticGradient,
)
from jaxbnn.models.weights.state import WeightDensity

LARGEST_ENERGY_ERROR = 100  # Kinks give rare large errors, so sound chains read well above 1.


class WeightModel(Model):
    priors = Gaussian, Mixture, Relaxed, SpikeSlab, Adaptive, Horseshoe, Layered
    samplers = CoinSGHMC, SGHMC, SGLD, MCLMC, NUTS, LeastSquares, MAP, SVI
    draws = WeightDraws

    def density(self, settings: Settings) -> WeightDensity:
        given = settings.network, settings.prior, settings.rows, settings.learns_noise
        return WeightDensity(*given, likelihood=settings.likelihood, weight=settings.weight or 1.0)

    def memory(self, settings: Settings) -> Memory:
        rows, network = settings.rows, settings.network
        word = 8.0 if self.program(settings).needs_float64 or jax.enable_x64.value else 4.0
        # A gradient keeps every layer's activations, and a forward pass those of two.
        width, depth = (network.width, network.depth) if isinstance(network, Network) else (32, 2)
        activations = 2.0 * width * max(depth * settings.batch_size, min(depth, 1) * rows)
        copies = 1 + isinstance(settings.sampler, StochasticGradient)
        return Memory(
            word * network.size,
            word * rows * (settings.inputs + 1) * copies,
            0,
            word * activations,
            getattr(settings.sampler, "most_rounds", None) or 1,
        )

    def collect(self, settings: Settings, parameters: Any) -> WeightDraws:
        return WeightDraws(settings.network, parameters)

    def momenta(self, settings: Settings) -> int:
        return settings.prior.moving_weights(settings.network)

    def diagnose(self, statistics: dict[str, NDArray]) -> tuple[dict[str, float], list[str]]:
        figures = {}
        if "N" in statistics:
            sizes, counts = np.unique(statistics["N"], return_counts=True)
            figures = {
                f"P(N={n})": float(c / counts.sum()) for n, c in zip(sizes, counts, strict=True)
            }
        if "global_scale" in statistics:  # It mixes far more slowly than f.
            figures["global_scale_rhat"] = float(
                rhat_and_ess(statistics["global_scale"][..., None])[0][0]
            )
        means = {name: float(np.mean(value, dtype=float)) for name, value in statistics.items()}
        return figures, list(_warnings(means | figures))


def _warnings(means: dict[str, float]) -> Iterator[str]:
    if means.get("mask_turnover") == 0:
        yield (
            "No weight crossed between spike and slab, so the draws keep the sparsity pattern of "
            "their start. Widen the spike, or use sampler='auto'."
        )
    if means.get("unit_acceptance", 1) < 0.05:
        yield (
            f"Only {means['unit_acceptance']:.1%} of the unit moves stood, so the draws may keep "
            "the units of their start. With next to no noise, narrow the prior's spike."
        )
    if means.get("N_turnover", 1) < 0.05:
        yield (
            f"N changed at only {means['N_turnover']:.1%} of the draws, so its probabilities are "
            "rough. Raise chains."
        )
    if means.get("global_scale_rhat", 1) > LARGEST_RHAT:
        yield (
            f"The horseshoe's global scale has not mixed (R-hat {means['global_scale_rhat']:.2f}), "
            "so read it and the learned sparsity as orders of magnitude. Raise warmup and draws."
        )
    if means.get("at_capacity", 0) > 0.01:
        yield (
            f"N was at its largest allowed value in {means['at_capacity']:.0%} of the draws, so "
            "the posterior is cut short. Raise the prior's capacity."
        )
    if means.get("energy_error", 0) > LARGEST_ENERGY_ERROR:
        yield (
            f"MCLMC's energy varied {means['energy_error']:.0f} times as much as it was tuned "
            "for, which can bias the draws. Use sampler='auto', or lower step_scale."
        )
    if means.get("divergences", 0) > 0.01:
        yield (
            f"{means['divergences']:.0%} of NUTS trajectories diverged, which can bias the "
            "draws. Raise target_acceptance, or widen the prior's spike."
        )
