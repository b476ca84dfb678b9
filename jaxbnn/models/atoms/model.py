"""The atoms model, as other packages see it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.draws import Draws
from jaxbnn.core.model import Memory, Model, Settings
from jaxbnn.mcmc.mixing import DIAGNOSED_ROWS
from jaxbnn.models.atoms.draws import AtomDraws
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.atoms.sampler import ReversibleJump
from jaxbnn.models.atoms.state import AtomDensity
from jaxbnn.models.voids import with_voids


class AtomModel(Model):
    priors = (Atoms,)
    samplers = (ReversibleJump,)
    draws = AtomDraws

    def density(self, settings: Settings) -> AtomDensity:
        return AtomDensity(settings.prior, settings.learns_noise, settings.likelihood)

    def memory(self, settings: Settings) -> Memory:
        rows, inputs, sampler = settings.rows, settings.inputs, settings.sampler
        draw = 80.0 * sampler.capacity + 8 * DIAGNOSED_ROWS
        if inputs == 1:
            weighted = self.density(settings).weights_rows
            return Memory(
                draw,
                (160.0 + 320 * weighted) * rows,
                0,
                640.0 * weighted * rows,
                sampler.most_rounds,
            )
        footprints = 16.0 * rows * (sampler.capacity + sampler.candidates)
        return Memory(draw, 16.0 * rows * (inputs + 1), 0, footprints, sampler.most_rounds)

    def collect(self, settings: Settings, parameters: Any) -> AtomDraws:
        return AtomDraws.packed(settings.inputs, *parameters)

    def beyond_rows(self, rng: np.random.Generator, draws: Draws, x: NDArray) -> Draws:
        return with_voids(rng, draws, x)
