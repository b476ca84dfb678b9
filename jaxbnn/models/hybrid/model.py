"""The hybrid model, as other packages see it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.data import Data
from jaxbnn.core.draws import Draws
from jaxbnn.core.earlier import Earlier
from jaxbnn.core.model import Memory, Model, Settings
from jaxbnn.core.program import Program
from jaxbnn.mcmc.mixing import DIAGNOSED_ROWS
from jaxbnn.models.hybrid.continuation import origins
from jaxbnn.models.hybrid.draws import HybridDraws
from jaxbnn.models.hybrid.moves.dynamics import SCATTERED_READS
from jaxbnn.models.hybrid.prior import Hybrid
from jaxbnn.models.hybrid.sampler import Alternating
from jaxbnn.models.hybrid.state import HybridDensity
from jaxbnn.models.hybrid.trend import MOST_BENDS, MOST_SLOPES
from jaxbnn.models.void_draws import WithVoids
from jaxbnn.models.voids import with_voids

LEAST_BEND = 0.02  # Of y's spread. A curve that rises and falls by less needs no voids.


class HybridModel(Model):
    priors = (Hybrid,)
    samplers = (Alternating,)
    draws = HybridDraws

    def density(self, settings: Settings) -> HybridDensity:
        density = HybridDensity.of(settings.prior, settings.learns_noise)
        return replace(density, likelihood=settings.likelihood)

    def memory(self, settings: Settings) -> Memory:
        rows, density = settings.rows, self.density(settings)
        draw = 4.0 * density.dense.size + 80 * density.slots + 8 * DIAGNOSED_ROWS
        columns = max(settings.inputs, density.dense.ports)
        draw += 24 * columns * density.pieces + 4 * sum(settings.levels)
        terms = min(columns, MOST_SLOPES) + min(columns * density.pieces, MOST_BENDS)
        terms *= bool(density.pieces)
        table = rows * (8.0 * columns + 4 * terms + 16 + 12 * len(settings.levels))
        by_level = bool(settings.levels) * (16 + 12 * terms) * rows
        drawn = (settings.sampler.gradients + 1) * settings.batch_size
        laid_out = drawn if rows > SCATTERED_READS * drawn else rows
        return Memory(
            draw,
            table,
            (12.0 + 4 * bool(terms) + 16 * (settings.sampler.period > 1)) * rows,
            (56.0 + 8 * max(density.likelihood.row_variates, 3)) * rows
            + 4 * (density.dense.ports + 6) * laid_out
            + by_level,
            settings.sampler.most_rounds,
        )

    def collect(self, settings: Settings, parameters: Any) -> HybridDraws:
        effects = None
        if settings.levels:
            *parameters, padded = parameters
            effects = np.array(padded[..., : sum(settings.levels)], np.float32)
        own = HybridDraws.of(settings.inputs, self.density(settings).dense, parameters)
        return replace(own, effects=effects)

    def can_continue(self, settings: Settings, draws: Draws) -> bool:
        if not isinstance(draws, HybridDraws) or (draws.trend and not settings.prior.pieces):
            return False
        if draws.effects is not None and not settings.levels:
            return False
        sizes = settings.prior.depth, settings.prior.width
        return (draws.dense.depth, draws.dense.width) == sizes

    def continued(self, settings: Settings, earlier: Earlier, data: Data) -> tuple[Program, Any]:
        program = replace(self.program(settings), continues=True)  # type: ignore[type-var]
        return program, origins(self.density(settings), earlier, data)

    def beyond_rows(self, rng: np.random.Generator, draws: Draws, x: NDArray) -> Draws:
        """Slopes carry on by themselves. Those of correlated inputs may be huge, and cancel."""
        assert isinstance(draws, HybridDraws)
        bends = abs(draws.trend.rises.mean(axis=(0, 1))).sum(axis=-1) if draws.trend else 0
        widened = with_voids(rng, draws.without_slopes(), x, bends > LEAST_BEND)
        return replace(widened, inner=draws) if isinstance(widened, WithVoids) else draws

    def momenta(self, settings: Settings) -> int:
        return self.density(settings).dense.size

    def diagnose(self, statistics: dict[str, NDArray]) -> tuple[dict[str, float], list[str]]:
        share = statistics["ports_full"].mean()
        warning = (
            f"As many gates were open as the prior allows in {share:.0%} of the draws, so inputs "
            "may be missing. Raise most_inputs in jaxbnn.priors.Hybrid."
        )
        return {}, [warning] if share > 0.01 else []
